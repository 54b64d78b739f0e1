// The page's sections, in order. Each is left out if the recording has nothing for it.
"use strict";

const MAX_TILES = 6, MIN_OPEN_CHARTS = 4, MAX_OPEN_CHARTS = 8;
const {session, layout} = report;

function addSection(id, title, lead) {
    document.getElementById("links").append(element("a", {href: `#${id}`}, title));
    return document.querySelector("main").appendChild(
        element("section", {id}, element("h2", title, lead && element("small", lead))));
}

const facts = pairs => element("dl", pairs.filter(([, text]) => text)
    .map(([name, text]) => [element("dt", name), element("dd", text)]));

const sources = lines.targets.map((target, index) => ({
    name: targetName(target, lines.scope), path: target.name, sheet: lines, target: index,
    colour: COLOURS[index % COLOURS.length], own: report.own_lines?.includes(target.name),
}));
for (const source of sources.filter(one => sources.some(other => other !== one && other.name === one.name)))
    source.name = source.path;
for (const source of sources.filter(one => one.own))
    source.name += " (own)";
if (timeline.targets.length > 0 && (report.whole_machine || table.targets.length !== 1 || sources.length === 0))
    sources.unshift({name: report.whole_machine ? "machine" : "total", sheet: timeline, target: 0, colour: INK});

// It names a date or a zone again where the range ends in another.
function rangeText() {
    const [first, last] = [since, until].map(zoneOf);
    return `${timeText(since, 1000, true)}${first === last ? "" : ` ${first}`} to ${timeText(until)} ${last}`;
}

function addHeader() {
    const host = layout?.machine?.hostname;
    const hasOwnZone = [since, until].some(time => new Date(time).getTimezoneOffset());
    document.title = printable(`${session.name}${host ? ` on ${host}` : ""} · pmud`);
    document.querySelector("header").append(
        element("h1", session.name, host && element("span", ` on ${host}`)),
        element("p", zoned(rangeText), ` · ${lengthText(until - since)} · `, report.targets,
            hasOwnZone && element("span.control", " · ", element("button.link", {id: "zone", onclick: toggleUtc},
                zoned(() => (inUtc ? "show local times" : "show UTC"))))));

    const shown = element("span"), reset = element("button", {id: "reset", hidden: true}, shown, "reset zoom");
    reset.onclick = () => zoomTo(since, until);
    document.querySelector("nav").append(reset);
    document.addEventListener("zoomed", () => {
        reset.hidden = view.end - view.start >= until - since - 0.01;
        shown.textContent = `${spanText(view)} · `;
    });
}

function tile(column) {
    const peak = peakOf(timeline.segments(column.name, 0));
    const over = peak && timeline.step_ms > 0 && ` over ${lengthText(peak.end - peak.start)}`;
    const isTotal = column.kind === "count" && !isShare(column);
    return element("div.card.tile", {title: definitions.get(column.name)?.description ?? ""},
        element("span.name", titleOf(column)),
        element("b", valueElement(isTotal ? total.value(column, 0) : total.rate(column, 0))),
        element("small", peak ? ["peak ", valueElement(peak), over] : isTotal ? "in all" : "overall"));
}

function findingElement({kind, heading, text, evidence = []}) {
    return element("li", element(`span.kind.${kind}`, kind), element("div",
        element("p", element("b", heading), " ", text), evidence.map(line => element("p.evidence", line))));
}

function addSummary() {
    const section = addSection("summary", "Summary", session.command && "Counts are means per run of the command.");
    const columns = inOrder(total.columns.filter(column => column.values && (report.named || !isTopdown(column.name))));
    const nonZeroFirst = [...columns.filter(column => !isZero(column)), ...columns.filter(isZero)];
    const isEmpty = sheet => !sheet.columns.some(column => column.quality);
    if ([total, table].every(isEmpty) && !isEmpty(whole))
        section.append(element("p.card.notice", "Nothing is stored for this selection. ",
            report.notes.map(note => `${capitalized(note)}. `)));
    section.append(element("div.tiles", total.target.length > 0 && nonZeroFirst.slice(0, MAX_TILES).map(tile)),
        element("ul.card.findings", findings.map(findingElement)));
}

function toggle(source) {
    return element("button.source", {
        title: source.path ?? source.name, ariaPressed: "true",
        onclick({currentTarget}) {
            source.hidden = !source.hidden;
            currentTarget.ariaPressed = String(!source.hidden);
            redraw();
        },
    }, swatch(source.colour), source.name);
}

function legend() {
    const key = (look, text) => element("span", element(`i.${look}`), text);
    return element("div.legend", element("div", sources.map(toggle)), element("div.key", key("solid", "exact"),
        key("dashed", "~ scaled"), key("dotted", "* partial"), key("ticks", "? unknown"), key("gap", "not recorded")));
}

const namesOf = columns => columns.map(column => column.name);

function addTimeline() {
    // Unless a parent has its whole line, a chart of own use would repeat that of CPU time.
    const hasParent = sources.some(source => !source.own && parents.has(source.path));
    const isWanted = column => report.named || !is(column, "vital") && (!is(column, "own_use") || hasParent);
    const hasLine = (source, column) => segmentsOf(source, column).some(segment => segment.quality !== "n");
    const drawable = sources.flatMap(source => source.sheet.columns.filter(column => hasLine(source, column)))
        .filter(column => isWanted(column) && (report.named || !isTopdown(column.name)));
    const distinct = columns => inOrder([...new Map(columns.map(column => [column.name, column])).values()]);
    const columns = distinct(drawable.filter(column => report.named || !isZero(column)));
    const zero = distinct(drawable).filter(({name}) => !columns.some(column => column.name === name));
    if (drawable.length === 0)
        return;
    const step = timeline.step_ms || lines.step_ms;
    const section = addSection("timeline", "Timeline", [`${step ? `Steps of ${lengthText(step)}` : "Every interval"}. `,
        element("span.for-mouse", "Drag to zoom, shift-drag to pan, double-click to reset."),
        element("span.for-touch", "Tap for values, drag sideways to zoom.")]);
    const prominent = Math.max(columns.filter(isProminent).length, MIN_OPEN_CHARTS);
    const open = Math.min(prominent + prominent % 2, MAX_OPEN_CHARTS * (report.named ? 4 : 1));
    const rest = columns.slice(open);
    const [grid, further] = [element("div.grid"), element("div.grid")];
    const fill = (parent, chosen) => chosen.forEach(column => addLineChart(parent, column, sources));
    section.append(legend(), grid);
    fill(grid, columns.slice(0, open));
    if (rest.length > 0)
        section.append(element("details", {ontoggle: () => further.childElementCount || fill(further, rest)},
            element("summary", `${counted(rest.length, "more chart")}: ${someOf(namesOf(rest), 12)}`), further));
    if (zero.length > 0)
        section.append(element("p.aside", `Zero wherever measured: ${someOf(namesOf(zero), 24)}.`));
}

// A chart for each column that is not always 0.
function addCharts(section, columns, ofSources) {
    const grid = section.appendChild(element("div.grid")), zero = columns.filter(isZero);
    for (const column of inOrder(columns.filter(each => !isZero(each))))
        addLineChart(grid, column, ofSources);
    return zero.length > 0 && element("p.aside", `Zero wherever measured: ${someOf(namesOf(zero), 24)}.`);
}

function addVitals() {
    const columns = timeline.columns.filter(column => is(column, "vital") && column.values);
    if (columns.length === 0 || report.named)
        return;
    const section = addSection("vitals", "Vitals", "The machine's memory, and CPU time that its programs did not get.");
    section.append(addCharts(section, columns, [{name: "machine", sheet: timeline, target: 0, colour: INK}]) || "");
}

function addTopdown() {
    if (total.target.length === 0)
        return;
    if (topdownKinds(total).length === 0) {
        const reason = definitions.get("retiring")?.unsupported, asked = total.column("retiring");
        if (asked || !report.named)
            addSection("topdown", "Top-down", reason ? `Not measured: ${reason}.` : asked ? "Unknown for this time."
                : "Not recorded. On a machine with hardware counters, start the session with -M topdown.");
        return;
    }
    const section = addSection("topdown", "Top-down", "Where the pipeline's issue slots went.");
    section.append(topdownSummary());
    if (topdownKinds(timeline).length > 0)
        addTopdownChart(section, topdownKinds(timeline));
}

function addCpus() {
    const options = inOrder(cpus.columns.filter(column => column.values))
        .map(column => element("option", {value: column.name}, titleOf(column)));
    if (options.length > 0)
        addHeatMap(addSection("cpus", "CPUs", "Hatched cells are estimates, and grey ones unknown."),
            element("select", {ariaLabel: "What the heat map shows"}, options));
}

function tableTitle(sheet) {
    const noun = scopeNoun(sheet.scope);
    return capitalized(noun) + (noun.endsWith("s") ? "es" : "s");
}

// Of tasks, pmuctl asks for no more rows than it needs, so it does not know how many others there are.
function leftOutText({targets, left_out, runs_tasks, other}) {
    if (!(left_out > 0))
        return null;
    if (!runs_tasks)
        return `The first ${targets.length}; ${left_out} more are left out.`;
    return `The first ${targets.length}; ${other ? "the rest is the row (other)" : "there are more"}.`;
}

function addDevices() {
    for (const sheet of report.devices.map(data => new Sheet(data))) {
        const section = addSection(sheet.scope, tableTitle(sheet), leftOutText(sheet) ?? "Over the whole range.");
        const overTime = new Sheet(report[`${sheet.scope}_lines`]);
        const devices = overTime.targets
            .map(({name}, target) => ({name, sheet: overTime, target, colour: COLOURS[target]}));
        const columns = overTime.columns.filter(column => column.values);
        if (!columns.every(isZero))
            section.append(element("div.legend", element("div", devices.map(toggle))));
        const aside = columns.length > 0 && addCharts(section, columns, devices);
        section.append(new SortableTable(sheet).node, aside || "");
    }
}

function addTasks() {
    for (const sheet of [commands, processes].filter(each => each.targets.length > 0)) {
        const lead = [sheet.left_out > 0 && `The ${sheet.targets.length} that used the most CPU time.`,
                      "Over the whole range; memory is the mean of its readings.",
                      sheet === processes && "Brief ones are in (other)."];
        taskTables.set(sheet, new SortableTable(sheet));
        addSection(sheet.scope, tableTitle(sheet), lead.filter(Boolean).join(" ")).append(taskTables.get(sheet).node);
    }
}

function addTable() {
    if (table.targets.length === 0 || table.scope === "phase")
        return;
    const lead = [leftOutText(table),
                  session.command && table.scope !== "repeat" ? "Means per run." : "Over the whole range.",
                  table.scope === "cgroup" && "A cgroup includes its descendants.",
                  hasOwnUse(table) && "The columns of own use leave them out.",
                  table.targets.some(target => target.name === "/") && !table.ownColumn() &&
                      "The root's clock may include idle time."];
    const colours = new Map(sources.map(source => [source.path, source.colour]));
    addSection("table", table.scope === "cpu" ? "CPU totals" : tableTitle(table), lead.filter(Boolean).join(" "))
        .append(new SortableTable(table, colours).node);
}

function addPhasesAndMarks() {
    if (phases.targets.some(target => target.name !== "-"))
        addSection("phases", "Phases", phases.left_out > 0 && `${phases.left_out} more are left out.`)
            .append(new SortableTable(phases).node);
    if (oomKills.length > 0)
        addSection("oom-kills", "OOM kills").append(element("div.card.marks",
            facts(oomKills.map(kill => [zoned(() => timeText(kill.time)), kill.text]))));
    if (marks.length > 0)
        addSection("marks", "Marks").append(element("div.card.marks",
            facts(marks.map(mark => [zoned(() => timeText(mark.time)), mark.text]))));
}

// A figure is a document of its own, such as an SVG with a script. It cannot reach the page, but tells its height.
function addFigures() {
    for (const {id, title, caption, document: srcdoc, height} of report.figures) {
        const frame = element("iframe.card", {sandbox: "allow-scripts", srcdoc, height, title});
        addEventListener("message", ({source, data}) => {
            if (source === frame.contentWindow && Number.isFinite(data?.height))
                frame.height = data.height + 2;
        });
        addSection(id, title, caption).append(frame);
    }
}

function machineFacts({hostname, kernel, model, cpuid, sockets, nodes, cores, cpus: list, smt, virtual, pmus, tsc_hz}) {
    const topology = [counted(sockets, "socket"), counted(nodes, "node"), counted(cores, "core"),
                      counted(list.length, "CPU"), smt && "SMT", virtual && "virtual"];
    return facts([["Host", hostname], ["Kernel", kernel], ["Processor", model && `${model} (${cpuid})`],
                  ["Topology", topology.filter(Boolean).join(", ")],
                  ["TSC", tsc_hz && `${(tsc_hz / 1e9).toFixed(2)} GHz`],
                  ["PMUs", [...new Set(pmus?.map(name => name.replace(/_\d+$/, "")))].join(", ")]]);
}

function addMachine() {
    const selection = Object.entries(report.selection).filter(([name]) => name !== "since" && name !== "until")
        .map(([name, value]) => `${name} ${[value].flat().join(", ")}`);
    const blameNotes = report.blame?.victims.length > 0 ? report.blame.notes : []; // Otherwise the summary has them.
    addSection("machine", "Machine").append(element("div.grid",
        layout?.machine?.kernel && element("div.card", machineFacts(layout.machine)),
        element("div.card", facts([
            ["Session", `${session.name}, ${session.state}${session.reason ? `: ${session.reason}` : ""}`],
            ["Command", session.command?.join(" ")], ["Targets", report.targets],
            ["Interval", session.interval_ns && lengthText(interval)], ["Backend", session.backend],
            ["Selection", selection.join("; ")],
            ...[...new Set([...session.notes ?? [], ...report.notes, ...blameNotes])].map(note => ["Note", note])]))));
    const meanings = [..."spun"].map(letter => QUALITIES[letter]).map(q => `${q.mark} ${q.name}: ${q.meaning}.`);
    document.querySelector("footer").append(element("p", meanings.join(" ")), element("details",
        element("summary", `Written by pmuctl ${report.version}. Charts use dygraphs, under the MIT licence.`),
        element("pre", {textContent: report.licence})));
}

for (const add of [addHeader, addSummary, addTimeline, addVitals, addTopdown, addCpus, addFigures, addTable, addTasks,
                   addDevices, addPhasesAndMarks, addMachine])
    add();
// A scroll bar may have narrowed the page since the first chart was sized.
charts.forEach(chart => chart.graph.resize());
