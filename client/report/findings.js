// What the summary says in words. A finding is {kind, heading, text, evidence, incident}. It reads only what pmuctl
// gathered for the findings, and never the sheets of the charts and tables, which change with the options.
"use strict";

const NOTABLE_PRESSURE = 10, NOTABLE_IMBALANCE = 50, MAX_OOM_FINDINGS = 3;
const RESOURCES = {cpu: "CPU", cache: "the last-level cache", memory: "memory", io: "I/O"};
const VICTIM_KINDS = {throttled: "throttling", crowded: "contention"};

const found = report.findings, whole = new Sheet(found.total);
const spanOf = ({since_ns, until_ns}) => ({start: since_ns / 1e6, end: until_ns / 1e6});

function spanLink(span, between) {
    const text = zoned(() => spanText(span, between));
    const hasCharts = timeline.target.length + lines.target.length > 0;
    return hasCharts ? element("button.link", {onclick: () => showSpan(span)}, text) : text;
}

// Blame's sentences have the times of the machine that wrote the report. This puts the page's in their place.
function withPageTimes(sentence, victim) {
    const replacements = [
        [victim.span_words, () => ["between ", spanLink(spanOf(victim), " and ")]],
        ...Object.entries({[victim.end_words]: victim.until_ns, ...report.oom_kill_times})
            .map(([words, time]) => [` at ${words}`, () => [" at ", zoned(() => timeText(time / 1e6))]])];
    const replace = (part, words, make) => (typeof part !== "string" ? [part]
        : part.split(words).flatMap((text, index) => [...index > 0 ? make() : [], text]));
    return replacements.reduce((parts, [words, make]) => parts.flatMap(part => replace(part, words, make)), [sentence]);
}

// The words are blame's own, so that the two never disagree.
function victimFinding(victim) {
    const finding = {kind: VICTIM_KINDS[victim.cause] ?? "pressure", heading: withPageTimes(victim.headline, victim),
                     text: !victim.headline.includes(victim.span_words) && spanLink(spanOf(victim)),
                     incident: spanOf(victim)};
    if (victim.method === "measured")
        return {...finding, evidence: victim.details.length > 1 ? victim.details.map(line => line.trim()) : []};
    const suspects = (victim.suspects ?? []).map(path => report.blame.suspects.find(
        suspect => suspect.target === path && suspect.resource === victim.resource)).filter(Boolean);
    return {...finding, correlated: suspects.length > 0,
            evidence: [withPageTimes(victim.summary, victim), ...suspects.slice(0, 2).map(suspect => suspect.summary)]};
}

function blameFindings() {
    const {blame} = report;
    if (!blame?.judged)
        return [];
    if (blame.found === 0)
        return [{kind: "neighbours", heading: "No noisy neighbour stands out.", text: blame.calm,
                 evidence: blame.notes}];
    if (blame.victims.length === 0)
        return [{kind: "neighbours", heading: "The selected cgroups are neither victims nor suspects.",
                 text: `pmuctl blame lists ${counted(blame.found, "victim")} among the others.`}];
    const victims = blame.victims.map(victimFinding);
    victims.findLast(finding => finding.correlated)?.evidence.push(blame.caveat);
    if (blame.left_out > 0)
        victims.at(-1).evidence.push(`pmuctl blame lists ${counted(blame.left_out, "more victim")}.`);
    return victims;
}

// Without the scheduler hook only their number is known.
function oomFindings() {
    const kills = oomKills.slice(0, MAX_OOM_FINDINGS).map(({time, text}) => ({
        kind: "memory", heading: "A process was killed for lack of memory.", evidence: [text],
        text: spanLink({start: time, end: time})}));
    const further = Math.max(report.oom_kill_count, found.oom_kill_count) - kills.length;
    const peak = !report.selection.cgroups && found.peaks[whole.columns.find(each => is(each, "oom_kills"))?.name];
    if (further > 0 && kills.length > 0)
        kills.at(-1).evidence.push(`The range has ${counted(further, "more OOM kill")}.`);
    else if (further > 0)
        kills.push({kind: "memory", heading: `The range has ${counted(further, "OOM kill")}.`,
                    text: ["The session did not record the victims. ", peak && spanLink(spanOf(peak))]});
    return kills;
}

function pressureFindings() {
    return inOrder(whole.columns.filter(column => column.resource)).flatMap(column => {
        const peak = found.peaks[column.name];
        const title = titleOf(column).replace(/^[A-Z][a-z]/, start => start.toLowerCase());
        if (!(peak?.number >= NOTABLE_PRESSURE))
            return [];
        return {kind: "pressure",
                heading: [`The machine's ${title} peaked at ${valueText(peak)} between `,
                          spanLink(spanOf(peak), " and "), "."],
                text: `Overall, some task waited for ${RESOURCES[column.resource]} for ` +
                      `${valueText(whole.rate(column, 0))} of the time.`};
    });
}

// Cgroups and commands come with a title that no other has.
const nameInFinding = entry => (entry.title ?? targetName(entry, entry.scope)) + (entry.own ? " (own)" : "");
const subjectOf = entry => (entry.name === "/" ? capitalized(nameInFinding(entry)) : nameInFinding(entry));

const throttlingFindings = () => found.throttled.map(entry => ({
    kind: "throttling", heading: `${subjectOf(entry)} was held back by a CPU quota.`,
    text: `It was throttled for ${valueText(entry)} of the time.`}));

function rankingFindings([first, ...next], heading) {
    const others = next.map(entry => `${nameInFinding(entry)} (${valueText(entry)})`).join(" and ");
    return others ? [{kind: "load", heading: heading(first), text: `${valueText(first)}, ahead of ${others}.`}] : [];
}

const loadFindings = () => [
    ...rankingFindings(found.busiest, first => `${subjectOf(first)} used the most CPU time:`),
    ...rankingFindings(found.commands, first => `The busiest command was ${first.title}:`)];

function imbalanceFindings() {
    const means = [...found.cpus].sort((a, b) => b.number - a.number), median = means[Math.floor(means.length / 2)];
    if (!(means[0]?.number - median?.number >= NOTABLE_IMBALANCE))
        return [];
    return [{kind: "load", heading: "The load is uneven.",
             text: `CPU ${means[0].name} was ${valueText(means[0])} busy, and the median CPU ${valueText(median)}.`}];
}

function topdownFindings() {
    const valueOf = name => ({name, ...whole.value(whole.column(name), 0)});
    const losses = topdownKinds(whole).filter(kind => kind.name !== "retiring")
        .map(kind => ({...kind, ...valueOf(kind.name)}));
    if (losses.length < 3)
        return [];
    const worst = highest(losses, loss => loss.number), parts = worst.parts.filter(name => whole.measured(name));
    const part = parts.length === worst.parts.length && highest(parts.map(valueOf), each => each.number);
    return [{kind: "top-down", heading: `${worst.title} is the largest loss:`,
             text: `${valueText(worst)} of the ${found.of_machine ? "machine's" : "session's"} pipeline slots` +
                   (part ? `, led by ${part.name.replace("_", " ")} (${valueText(part)}).` : ".")}];
}

// Within a step, several gaps look like one, and their place is not known.
function gapSentence({count, missing_ns, in_steps, ...longest}) {
    const number = `${in_steps ? "at least " : ""}${counted(count, "gap")}`;
    return [`Nothing is stored for ${lengthText(missing_ns / 1e6)}, in ${number}`,
            `${count > 1 ? "; the longest is" : ""} between `, spanLink(spanOf(longest), " and "), "."];
}

function dataFindings() {
    const columns = inOrder(found.columns), damage = found.damage.map(note => `${capitalized(note)}.`);
    if (!columns.some(column => column.quality) && damage.length === 0)
        return [{kind: "data", heading: "Nothing is stored for this time."}];
    const having = letters => [...new Set(columns.filter(each => letters.test(each.quality)).map(each => each.name))];
    const list = (lead, names) => names.length > 0 && `${lead}: ${someOf(names, 4)}.`;
    const counts = new Set(having(/[espu]/)), absent = having(/n/).filter(name => !counts.has(name));
    const isUnsupported = name => definitions.get(name)?.unsupported;
    const doubts = [found.gaps && gapSentence(found.gaps), list("Estimated, since counters were shared", having(/s/)),
                    list("Measured only in part", having(/p/)), list("Unknown at times", having(/u/))].filter(Boolean);
    const lacks = [list("This machine cannot measure", absent.filter(isUnsupported)),
                   list("Not available for this session's targets", absent.filter(name => !isUnsupported(name)))]
        .filter(Boolean);
    if (damage.length > 0)
        return [{kind: "data", heading: "Part of this time is lost to damage in the store.",
                 evidence: [...damage, ...doubts, ...lacks]}];
    if (doubts.length > 0)
        return [{kind: "data", heading: "Not everything is known exactly.", evidence: [...doubts, ...lacks]}];
    return [{kind: "data", heading: "Every value was counted exactly.", text: lacks.join(" ")}];
}

const findings = [oomFindings, blameFindings, throttlingFindings, pressureFindings, topdownFindings, loadFindings,
                  imbalanceFindings, dataFindings].flatMap(find => find());

// The victims' times, for the charts. Those that overlap are one, with the kinds of them all.
const incidents = [], victimFindings = findings.filter(each => each.incident);
for (const {kind, incident} of victimFindings.sort((a, b) => a.incident.start - b.incident.start)) {
    if (!(incident.start < incidents.at(-1)?.end))
        incidents.push({...incident, kinds: new Set()});
    const last = incidents.at(-1);
    Object.assign(last, {end: Math.max(last.end, incident.end), label: [...last.kinds.add(kind)].join(", ")});
}
