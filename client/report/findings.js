// What the summary says in words. A finding is {kind, heading, text, evidence, span}.
"use strict";

const NOTABLE_PRESSURE = 10, NOTABLE_THROTTLING = 5, NOTABLE_IMBALANCE = 50, MAX_OOM_FINDINGS = 3;
const RESOURCES = {cpu: "CPU", cache: "the last-level cache", memory: "memory", io: "I/O"};

const VICTIM_KINDS = {throttled: "throttling", crowded: "contention"};

// The words are blame's own, so that the two never disagree.
function victimFinding(victim) {
    const finding = {kind: VICTIM_KINDS[victim.cause] ?? "pressure", heading: victim.headline,
                     span: {start: victim.since_ns / 1e6, end: victim.until_ns / 1e6}};
    if (victim.method === "measured")
        return {...finding, evidence: victim.details.length > 1 ? victim.details.map(line => line.trim()) : []};
    const suspects = (victim.suspects ?? []).map(path => report.blame.suspects.find(
        suspect => suspect.target === path && suspect.resource === victim.resource)).filter(Boolean);
    return {...finding, correlated: suspects.length > 0,
            evidence: [victim.summary, ...suspects.slice(0, 2).map(suspect => suspect.summary)]};
}

function blameFindings() {
    const {blame} = report;
    if (!blame?.judged)
        return [];
    if (blame.victims.length === 0)
        return [{kind: "neighbours", heading: "No noisy neighbour stands out.", evidence: blame.notes,
                 text: blame.calm ?? "Those that pmuctl blame finds do not concern this selection."}];
    const found = blame.victims.map(victimFinding);
    found.findLast(finding => finding.correlated)?.evidence.push(blame.caveat);
    if (blame.left_out > 0)
        found.at(-1).evidence.push(`pmuctl blame lists ${counted(blame.left_out, "more victim")}.`);
    return found;
}

// Without the scheduler hook only their number is known.
function oomFindings() {
    const found = oomKills.slice(0, MAX_OOM_FINDINGS).map(({time, text}) => ({
        kind: "memory", heading: "A process was killed for lack of memory.", evidence: [text],
        span: {start: time, end: time}}));
    const column = total.columns.find(each => is(each, "oom_kills"));
    const further = Math.max(report.oom_kill_count, column?.values?.[0] ?? 0) - found.length;
    if (further > 0 && found.length > 0)
        found.at(-1).evidence.push(`The range has ${counted(further, "more OOM kill")}.`);
    else if (further > 0)
        found.push({kind: "memory", heading: `The range has ${counted(further, "OOM kill")}.`,
                    text: "The session did not record the victims.", span: peakOf(timeline.segments(column.name, 0))});
    return found;
}

function pressureFindings() {
    return inOrder(timeline.columns.filter(column => column.resource)).flatMap(column => {
        const {name, resource} = column, peak = peakOf(timeline.segments(name, 0));
        if (!(peak?.number >= NOTABLE_PRESSURE) || report.blame?.victims.some(victim => victim.resource === resource))
            return [];
        return {kind: "pressure", heading: `${titleOf(column)} peaked at ${valueText(peak)}.`, span: peak,
                text: `Overall, some task waited for ${RESOURCES[resource]} for ` +
                      `${valueText(total.rate(total.column(name), 0))} of the time.`};
    });
}

// The cgroups or processes that have no child in the table, with their values of a column, highest first.
function ranked(column, valueOf) {
    return table.target.map((target, record) => ({target: table.targets[target], ...valueOf(column, record)}))
        .filter(({target, number}) => number > 0 && !parents.has(target.name))
        .sort((a, b) => b.number - a.number)
        .map(entry => ({...entry, name: targetName(entry.target, table.scope)}));
}

// Blame sees only a rise, and a quota may have held a cgroup back all along.
function throttlingFindings() {
    const column = table.column(table.throttling);
    return (column ? ranked(column, table.rate.bind(table)) : [])
        .filter(({number, target}) => number >= NOTABLE_THROTTLING &&
                                      !report.blame?.victims.some(victim => victim.target === target.name))
        .slice(0, 3).map(entry => ({kind: "throttling", heading: `${entry.name} was held back by a CPU quota.`,
                                    text: `It was throttled for ${valueText(entry)} of the time.`}));
}

function busiestFindings() {
    const uses = table.runs_tasks ? table.target.map((target, record) => {
        const use = useOf(record);
        return {...use, name: targetName(table.targets[target], table.scope) + (use.own ? " (own)" : "")};
    }) : [];
    const [first, ...next] = uses.filter(use => use.number > 0).sort((a, b) => b.number - a.number).slice(0, 3);
    if (next.length === 0)
        return [];
    const others = next.map(entry => `${entry.name} (${valueText(entry)})`).join(" and ");
    return [{kind: "load", heading: `${first.name} used the most CPU time:`,
             text: `${valueText(first)}, ahead of ${others}.`}];
}

function commandFindings() {
    const column = commands.column(commands.own_time ?? commands.clock);
    const [first, ...next] = commands.target.slice(0, 3).map((target, record) =>
        ({...commands.targets[target], ...column && commands.value(column, record)})).filter(use => use.number > 0);
    if (next.length === 0)
        return [];
    const nameOf = ({command, caption}) => `${command} in ${caption}`;
    const others = next.map(use => `${nameOf(use)} (${valueText(use)})`).join(" and ");
    return [{kind: "load", heading: `The busiest command was ${nameOf(first)}:`,
             text: `${valueText(first)}, ahead of ${others}.`}];
}

function imbalanceFindings() {
    const means = cpus.targets.map((target, index) => {
        const segments = cpus.segments(cpus.utilization, index).filter(segment => segment.number !== null);
        const measured = sum(segments.map(segment => segment.measured));
        const number = sum(segments.map(segment => segment.number * segment.measured)) / measured;
        const quality = [..."pse"].find(letter => segments.some(segment => segment.quality === letter));
        return {name: targetName(target, "cpu"), number, quality, unit: "%"};
    }).filter(mean => mean.quality).sort((a, b) => b.number - a.number);
    const median = means[Math.floor(means.length / 2)];
    if (!(means[0]?.number - median?.number >= NOTABLE_IMBALANCE))
        return [];
    return [{kind: "load", heading: "The load is uneven.",
             text: `${means[0].name} was ${valueText(means[0])} busy, and the median CPU ${valueText(median)}.`}];
}

function topdownFindings() {
    const valueOf = name => ({name, ...total.value(total.column(name), 0)});
    const losses = topdownKinds(total).filter(kind => kind.name !== "retiring")
        .map(kind => ({...kind, ...valueOf(kind.name)}));
    if (losses.length < 3)
        return [];
    const worst = highest(losses, loss => loss.number), parts = worst.parts.filter(name => total.measured(name));
    const part = parts.length === worst.parts.length && highest(parts.map(valueOf), each => each.number);
    return [{kind: "top-down", heading: `${worst.title} is the largest loss:`,
             text: `${valueText(worst)} of the pipeline's slots` +
                   (part ? `, led by ${part.name.replace("_", " ")} (${valueText(part)}).` : ".")}];
}

function dataFindings() {
    const columns = inOrder([total, timeline, table, lines, cpus, commands, processes].flatMap(sheet => sheet.columns));
    if (!columns.some(column => column.quality))
        return [{kind: "data", heading: "Nothing is stored for this selection.", evidence: report.notes}];
    const having = test => [...new Set(columns.filter(test).map(column => column.name))];
    const list = (lead, names) => names.length > 0 && `${lead}: ${someOf(names, 4)}.`;
    const marked = letter => having(column => column.quality.includes(letter));
    const measured = new Set(having(column => column.values));
    const sentences = [
        gaps.length > 0 && `Nothing is stored for ${lengthText(sum(gaps.map(gap => gap.end - gap.start)))}, in ` +
                           `${counted(gaps.length, "gap")}.`,
        list("Estimated, since counters were shared", marked("s")),
        list("Measured only in part", marked("p")),
        list("Unknown at times", marked("u")),
        list("This machine cannot measure", having(column => /n/.test(column.quality) && !measured.has(column.name))),
    ].filter(Boolean);
    if (report.damage.length > 0)
        return [{kind: "data", heading: "Part of this time is lost to damage in the store.",
                 evidence: [...report.damage.map(note => `${capitalized(note)}.`), ...sentences]}];
    if (gaps.length > 0 || columns.some(column => /[spu]/.test(column.quality)))
        return [{kind: "data", heading: "Not everything is known exactly.", evidence: sentences}];
    return [{kind: "data", heading: "Every value was counted exactly.", text: sentences.join(" ")}];
}

const findings = () => [oomFindings, blameFindings, throttlingFindings, pressureFindings, topdownFindings,
                        busiestFindings, commandFindings, imbalanceFindings, dataFindings].flatMap(find => find());
