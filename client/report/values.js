// Values, times and elements. Text from a recording reaches the page only through element(), as text nodes.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const since = report.since_ns / 1e6, until = report.until_ns / 1e6;
const interval = report.interval_ns / 1e6;

const QUALITIES = {
    e: {mark: "", name: "exact"},
    s: {mark: "~", name: "scaled", meaning: "an estimate, since the counter was shared"},
    p: {mark: "*", name: "partial", meaning: "some of it was not measured"},
    u: {mark: "?", name: "unknown", meaning: "it never got a counter, or a metric divides by zero"},
    n: {mark: "n/a", name: "unsupported", meaning: "this machine cannot count it here"},
};
const SECONDS_IN = {ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1};
const TIMES = [["ns", 1e-9], ["µs", 1e-6], ["ms", 1e-3], ["s", 1]];
const LONG_TIMES = [["s", 1], ["m", 60], ["h", 3600], ["d", 86400]];
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((symbol, power) => [symbol, 1024 ** power]);
const MULTIPLES = ["", "k", "M", "G", "T", "P", "E"].map((symbol, power) => [symbol, 1000 ** power]);

function printable(text) {
    return String(text).replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, character => {
        const code = character.charCodeAt(0).toString(16);
        return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    });
}

// element("td.number", {title: "..."}, "text", child). Children that are false or null are left out.
function element(selector, ...children) {
    const [tag, ...classes] = selector.split(".");
    const node = document.createElement(tag);
    node.classList.add(...classes);
    for (const child of children.flat(Infinity)) {
        if (child?.constructor === Object)
            Object.assign(node, child, child.title ? {title: printable(child.title)} : {});
        else if (child || child === 0)
            node.append(child instanceof Node ? child : printable(child));
    }
    return node;
}

const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const highest = (items, size) => items.reduce((best, item) => (size(item) > size(best) ? item : best), items[0]);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const capitalized = text => text[0].toUpperCase() + text.slice(1);
const someOf = (names, most) =>
    names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

function rounded(number) {
    const size = Math.abs(number);
    if (size > 0 && size < 0.001)
        return number > 0 ? "<0.001" : ">-0.001";
    return String(size >= 100 ? Math.round(number) : Number(number.toFixed(size >= 10 ? 1 : size >= 1 ? 2 : 3)));
}

// In the largest of the units, each [symbol, size], of which it has at least one.
function scaledText(number, units, space) {
    const [symbol, size] = units.findLast(unit => Math.abs(number) >= 0.9995 * unit[1]) ?? units[0];
    return rounded(number / size) + space + symbol;
}

// From a minute on it is in two units, as in 3m05s. The smaller is left out if it is 0.
function secondsText(seconds) {
    if (seconds < 59.95)
        return scaledText(seconds, TIMES, " ");
    const place = LONG_TIMES.findLastIndex(([, size], index) => seconds >= size - LONG_TIMES[index - 1]?.[1] / 2);
    const [[minor, minorSize], [major, majorSize]] = LONG_TIMES.slice(place - 1);
    const count = Math.round(seconds / minorSize), inMajor = majorSize / minorSize, rest = count % inMajor;
    return `${Math.floor(count / inMajor)}${major}${rest > 0 ? String(rest).padStart(2, "0") + minor : ""}`;
}

const lengthText = milliseconds => secondsText(milliseconds / 1000);

// With `bare`, a unit that does not change with the number's size is left to a heading.
function numberText(number, unit, bare = false) {
    if (unit === "%")
        return `${rounded(number)}%`;
    if (number === 0 && (bare || unit in SECONDS_IN))
        return "0";
    if (unit in SECONDS_IN)
        return secondsText(number * SECONDS_IN[unit]);
    if (unit === "B" || unit === "B/s")
        return scaledText(number, SIZES, " ") + unit.slice(1);
    if (unit === "MB/s" && !bare && number >= 999.5)
        return `${rounded(number / 1000)} GB/s`;
    return scaledText(number, MULTIPLES, "") + (bare || !unit ? "" : unit.startsWith("/") ? unit : ` ${unit}`);
}

function valueText({number, quality, unit}, bare = false) {
    return (QUALITIES[quality]?.mark ?? "") + (number === null ? "" : numberText(number, unit, bare));
}

function valueElement(value, bare = false) {
    const {name, meaning} = QUALITIES[value.quality] ?? {name: "absent"};
    return element(`span.${name}`, meaning && {title: `${name}: ${meaning}`}, valueText(value, bare));
}

// pmuctl says what each column means: its traits, and for a well-known one its title and rank.
const is = (column, trait) => Boolean(column?.traits.includes(trait));

// A count over a step is drawn as a rate, so that steps of any length compare. Returns its unit and factor.
function rateOf(column) {
    if (column.kind !== "count")
        return null;
    if (!(column.unit in SECONDS_IN))
        return {unit: `${column.unit}/s`, factor: 1};
    const inCpus = is(column, "cpu_time");
    return {unit: inCpus ? "CPUs" : "%", factor: SECONDS_IN[column.unit] * (inCpus ? 1 : 100)};
}

// Times that are shares of the wall clock read better as such; other counts are shown as totals.
const isShare = column => is(column, "share") && column.kind === "count";

// The records of one query.
class Sheet {
    constructor(data) {
        Object.assign(this, {columns: [], targets: [], target: []}, data);
        this.recordsOf = this.targets.map(() => []);
        this.target.forEach((target, record) => this.recordsOf[target].push(record));
    }

    column(name) {
        return this.columns.find(column => column.name === name);
    }

    // The column, if it has a number somewhere.
    measured(name) {
        return this.columns.find(column => column.name === name && column.values);
    }

    value(column, record) {
        return {number: column.values?.[record] ?? null, quality: column.quality[record], unit: column.unit};
    }

    rate(column, record) {
        const value = this.value(column, record), rate = rateOf(column);
        if (!rate)
            return value;
        // Older recordings have stalls that were booked late, and throttling that was summed over CPUs.
        const most = isShare(column) ? 100 : Infinity;
        const number = value.number === null ? null : Math.min(value.number * rate.factor / this.seconds[record], most);
        return {...value, number, unit: rate.unit};
    }

    // A step that was measured only in part is `short`.
    span(record) {
        const measured = this.seconds[record] * 1000, last = since + this.ends_us[this.end[record]] / 1000;
        if (!this.step_ms || measured > 1.5 * this.step_ms)
            return {start: last - measured, end: last, measured};
        const start = Math.max(last - this.step_ms, since), end = Math.max(Math.min(last, until), start);
        const slack = Math.max(1.5 * interval, 0.01 * this.step_ms);
        return {start, end, measured, short: measured < end - start - slack};
    }

    // A cgroup's own CPU time, without its children's.
    ownColumn() {
        return this.column(this.own_use);
    }

    // One target's own use, in the unit of a column of CPU time. Other columns do not have it.
    ownSegments(name, target) {
        const column = this.measured(name), inPercent = is(column, "utilization");
        const factor = inPercent ? 100 / report.layout?.machine?.cpus?.length : Number(is(column, "cpu_use"));
        const unit = inPercent ? "%" : "CPUs";
        return (factor > 0 ? this.segments(this.own_use, target) : [])
            .map(segment => ({...segment, unit, number: segment.number === null ? null : segment.number * factor}));
    }

    // One target's values of one column, in order of time.
    segments(name, target) {
        const column = this.column(name);
        return (column && this.recordsOf[target] || [])
            .filter(record => column.quality[record] in QUALITIES)
            .map(record => ({...this.span(record), ...this.rate(column, record)}))
            .map(segment => (segment.short && segment.number !== null ? {...segment, quality: "p"} : segment))
            .sort((a, b) => a.start - b.start);
    }
}

const [total, timeline, table, lines, cpus, phases, commands, processes] =
    ["total", "timeline", "table", "lines", "cpus", "phases", "commands", "processes"]
        .map(name => new Sheet(report[name]));

// The table's cgroups that have a descendant in it. The root is always one.
const parents = new Set(table.scope !== "cgroup" ? [] : ["/", ...table.targets.flatMap(({name}) =>
    [...name.matchAll(/\//g)].map(slash => name.slice(0, slash.index)))]);

const SCOPE_NOUNS = {cpu: "CPU", pid: "process"};
const scopeNoun = scope => SCOPE_NOUNS[scope] ?? scope;

function targetName({name, label}, scope) {
    if (scope === "cgroup" && label && !name.includes(label))
        return label;
    if (scope === "cgroup")
        return /\/\d*$/.test(name) ? name : name.split("/").pop();
    if (scope === "phase")
        return name === "-" ? "outside any phase" : name;
    return `${scope === "pid" ? scope : scopeNoun(scope)} ${name}${label ? ` (${label})` : ""}`;
}

// A phase or a stop can cut an interval very short, and its rate is then mostly noise.
function peakOf(segments) {
    const whole = segments.filter(segment => segment.number !== null && segment.measured >= interval / 2);
    return whole.length > 1 ? highest(whole, segment => segment.number) : null;
}

// Whether one segment follows another with no time between them, but for rounding and the clock's jitter.
function adjoin(before, after) {
    return Math.abs(after.start - before.end) <= Math.max(0.05 * (after.end - after.start), 2);
}

// The times for which the charts have no record at all.
const gaps = (() => {
    const sheet = timeline.target.length > 0 ? timeline : lines, found = [];
    const spans = sheet.target.map((_, record) => sheet.span(record)).sort((a, b) => a.start - b.start);
    const edge = Math.max(2 * interval, 0.01 * (until - since));
    let covered = since + edge;
    spans.forEach((span, index) => {
        if (span.start > covered && !adjoin({end: covered}, span))
            found.push({start: index ? covered : since, end: span.start});
        covered = index ? Math.max(covered, span.end) : span.end;
    });
    return spans.length > 0 && covered < until - edge ? [...found, {start: covered, end: until}] : found;
})();

const marks = report.marks.map(mark => ({time: mark.time_ns / 1e6, text: mark.text}));
const oomKills = report.oom_kills
    .map(({time_ns, text, command}) => ({time: time_ns / 1e6, text, label: `OOM: ${command}`}));
// What is drawn as a line across every chart.
const moments = [...marks.map(mark => ({...mark, kind: "mark"})), ...oomKills.map(kill => ({...kill, kind: "oom"}))];
const phaseSpans = (report.phase_spans ?? [])
    .map(span => ({label: span.label, start: span.start_ns / 1e6, end: span.end_ns / 1e6}));

const TOPDOWN = [
    {name: "retiring", title: "Retiring", parts: ["light_operations", "heavy_operations"]},
    {name: "bad_speculation", title: "Bad speculation", parts: ["branch_mispredicts", "machine_clears"]},
    {name: "frontend_bound", title: "Front-end bound", parts: ["fetch_latency", "fetch_bandwidth"]},
    {name: "backend_bound", title: "Back-end bound", parts: ["memory_bound", "core_bound"]},
    {name: "smt_contention", title: "Other thread", parts: []},
].map(kind => ({...kind, colour: `var(--${kind.name})`}));
const topdownKinds = sheet => TOPDOWN.filter(kind => sheet.measured(kind.name));
const isTopdown = name => TOPDOWN.some(kind => kind.name === name || kind.parts.includes(name));

const definitions = new Map([...report.layout?.columns ?? [], ...report.layout?.metrics ?? []]
    .map(entry => [entry.name, entry]));

// The well-known ones first, then other metrics, then other events.
function inOrder(columns) {
    const last = Number.MAX_SAFE_INTEGER, rank = column => column.rank ?? last - (column.kind === "metric");
    return [...columns].sort((a, b) => rank(a) - rank(b));
}

const isProminent = column => report.named || column.kind === "metric" || "title" in column;
const titleOf = column => column.title ?? column.name;
const isZero = column => !/[spu]/.test(column.quality) && !column.values?.some(Boolean);
