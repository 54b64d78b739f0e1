// Charts over time. dygraphs gives each its axes and its zoom; the values are painted here, by their quality.
"use strict";

const DASHES = {e: [], s: [6, 3], p: [1.5, 3]};
const MIN_WINDOW_MS = 5;

const charts = [];
const view = {start: since, end: Math.max(until, since + MIN_WINDOW_MS), changing: false, chosen: null};
const inView = span => span.end > view.start && span.start < view.end;
const segmentAt = (segments, time) => segments.find(segment => segment.start <= time && time < segment.end);

const currentOptions = chart => ({
    dateWindow: [view.start, view.end], valueRange: chart.range(), labelsUTC: inUtc,
    axisLineColor: themed("var(--axis)"), gridLineColor: themed("var(--line)"),
});

function zoomTo(start, end) {
    const length = Math.max(Math.min(end - start, until - since), MIN_WINDOW_MS);
    view.start = Math.max(Math.min(start, until - length), since);
    view.end = view.start + length;
    view.changing = true;
    for (const chart of charts)
        chart.graph.updateOptions(currentOptions(chart));
    view.changing = false;
    document.dispatchEvent(new Event("zoomed"));
}

const redraw = () => zoomTo(view.start, view.end);

document.addEventListener("restyled", () => {
    charts.forEach(chart => chart.graph.resize());
    redraw();
});

// Zooms to a finding's time, and marks it. The margins are at most half of the rest, so that it always zooms.
function showSpan(span) {
    const length = span.end - span.start, wanted = Math.max(length / 4, 5 * (timeline.step_ms || interval));
    const margin = Math.max(Math.min(wanted, (until - since - length) / 4), 0);
    view.chosen = span;
    zoomTo(Math.max(span.start - margin, since), Math.min(span.end + margin, until));
    document.getElementById("timeline")?.scrollIntoView();
}

// What a painter draws with: x() and y() give pixels.
function surfaceOf(graph, pen, area) {
    const x = time => graph.toDomXCoord(time), y = number => graph.toDomYCoord(number);
    const fill = (style, span, top = area.y, height = area.h) => {
        const left = Math.round(x(Math.max(span.start, view.start)));
        pen.fillStyle = style;
        pen.fillRect(left, top, Math.max(Math.round(x(Math.min(span.end, view.end))) - left, 1), height);
    };
    return {pen, area, x, y, fill};
}

function paintBackground({fill}) {
    for (const [index, span] of phaseSpans.entries())
        if (inView(span))
            fill(themed(index % 2 ? "var(--band-odd)" : "var(--band-even)"), span);
    for (const span of [...incidents, view.chosen].filter(each => each && inView(each)))
        fill(themed("var(--incident)"), span);
    for (const gap of gaps.filter(inView))
        fill(hatching("var(--axis)"), gap);
}

function paintMarks({area, x, pen}) {
    const edges = view.chosen ? [view.chosen.start, view.chosen.end].map(time => ({kind: "warning-ink", time})) : [];
    for (const {kind, time} of [...edges, ...moments]) {
        pen.fillStyle = themed(`var(--${kind})`);
        pen.fillRect(Math.round(x(time)), area.y, 1, area.h);
    }
}

// The names of incidents, phases, marks and OOM kills, above the plot. One that would run into the next is cut short.
function labelEvents(strip, {area, x}) {
    const rows = Object.entries({incident: incidents, phase: phaseSpans, mark: marks, oom: oomKills});
    strip.replaceChildren(...rows.filter(([, all]) => all.length > 0).map(([kind, all]) => {
        const events = all.map(event => ({start: event.time, end: event.time, ...event})).filter(inView);
        return element("div.labels", events.map((event, index) => {
            const isSpan = !("time" in event), left = Math.max(x(event.start), area.x);
            const right = x(Math.min(isSpan ? event.end : events[index + 1]?.start ?? view.end, view.end));
            const width = Math.max(right - left - 1, kind === "incident" ? 4 : 0);
            const {label = event.text, text = label} = event;
            return (width > 7 || kind === "incident") &&
                element(`span.${kind}`, {title: text, style: `left:${left}px;width:${width}px`}, label);
        }));
    }));
}

const swatch = colour => element("i.swatch", {style: `background:${colour}`});

// `chart` has range(), paint(surface), readings(time, height) and the options of its y axis. `parent` is on the page.
function addChart(parent, heading, height, chart) {
    const strip = element("div"), plot = element("div.plot", {style: `height:${height}px`});
    parent.append(element("figure.card", element("figcaption", heading), strip, plot));
    chart.graph = new Dygraph(plot, [[new Date(since), 0], [new Date(until), 0]], {
        ...currentOptions(chart), labels: ["time", "value"], legend: "never", showLabelsOnHighlight: false,
        highlightCircleSize: 0, rightGap: 8, gridLineWidth: 0.5, axisLabelFontSize: 11, interactionModel: MOUSE_ONLY,
        axes: {x: {drawGrid: false, pixelsPerLabel: 70}, y: {axisLabelWidth: 52, pixelsPerLabel: 28, ...chart.axis}},
        underlayCallback: (pen, area, graph) => paintBackground(surfaceOf(graph, pen, area)),
        plotter: ({dygraph, drawingContext, plotArea}) => {
            const surface = surfaceOf(dygraph, drawingContext, plotArea);
            chart.paint(surface);
            paintMarks(surface);
            labelEvents(strip, surface);
        },
        // A drag, a pan and a double click all end here.
        drawCallback: (graph, first) => {
            const [start, end] = graph.xAxisRange();
            if (!first && !view.changing && (start !== view.start || end !== view.end))
                zoomTo(start, end);
        },
        zoomCallback: redraw,
    });
    chart.cursor = plot.appendChild(element("div.cursor", {hidden: true}));
    followPointer(chart, plot);
    charts.push(chart);
}

// Splits segments wherever time is missing or the quality changes.
function runsOf(segments) {
    const runs = [];
    segments.forEach((segment, index) => {
        const before = segments[index - 1], joined = before && adjoin(before, segment);
        if (!joined || before.quality !== segment.quality)
            runs.push({quality: segment.quality, from: joined ? before.number : null, segments: []});
        runs.at(-1).segments.push(segment);
    });
    return runs;
}

// A value is level over its step. An unknown one is a tick along the top, where no number could be.
function paintLine({pen, area, x, y, fill}, line, place) {
    const unknown = hatching(line.colour);
    pen.strokeStyle = themed(line.colour);
    pen.lineWidth = 1.5;
    pen.lineJoin = "round";
    for (const {quality, from, segments} of runsOf(line.segments.filter(inView))) {
        if (quality === "u")
            fill(unknown, {start: segments[0].start, end: segments.at(-1).end}, area.y + 4 * place, 4);
        if (segments[0].number === null)
            continue;
        pen.setLineDash(DASHES[quality]);
        pen.beginPath();
        pen.moveTo(x(segments[0].start), y(from ?? segments[0].number) - 1);
        for (const {start, end, number} of segments) {
            pen.lineTo(x(start), y(number) - 1);
            pen.lineTo(Math.max(x(end), x(start) + 1), y(number) - 1);
        }
        pen.stroke();
    }
    pen.setLineDash([]);
}

function qualityBadges(segments) {
    const present = new Set(segments.map(segment => segment.quality));
    return [..."spu"].filter(letter => present.has(letter)).map(letter => QUALITIES[letter])
        .map(({mark, name, meaning}) => element("span.badge", {title: meaning}, `${mark} ${name}`));
}

// `sources` are {name, colour, sheet, target, hidden}.
const segmentsOf = ({sheet, own, target}, {name}) =>
    (own ? sheet.ownSegments(name, target) : sheet.segments(name, target));

function addLineChart(parent, column, sources) {
    const all = sources.map(source => ({...source, source, segments: segmentsOf(source, column)}))
        .filter(line => !line.own || line.segments.length > 0);
    const shown = () => all.filter(line => !line.source.hidden), unit = rateOf(column)?.unit ?? column.unit;
    const title = titleOf(column), description = definitions.get(column.name)?.description ?? "";
    const detail = [title !== column.name && column.name, unit].filter(Boolean).join(", ");
    const heading = [element("b", {title: description}, title), element("small", detail),
                     qualityBadges(all.flatMap(line => line.segments))];
    addChart(parent, heading, 140, {
        axis: {axisLabelFormatter: number => numberText(number, unit, true), labelsKMG2: /^B(\/s)?$/.test(unit)},
        range() {
            const visible = shown().flatMap(line => line.segments.filter(inView));
            const numbers = [0, ...visible.map(segment => segment.number ?? 0)];
            const headroom = visible.some(segment => segment.quality === "u") ? 1.2 + 0.05 * all.length : 1.1;
            return [highest(numbers, number => -number) * 1.1, highest(numbers, number => number) * headroom || 1];
        },
        paint: surface => shown().forEach((line, place) => paintLine(surface, line, place)),
        readings: time => shown().map(line => ({...line, segment: segmentAt(line.segments, time)}))
            .sort((a, b) => (b.segment?.number ?? -1) - (a.segment?.number ?? -1)),
    });
}

function addTopdownChart(parent, kinds) {
    const layers = kinds.map(kind => ({...kind, name: kind.title, segments: timeline.segments(kind.name, 0)}));
    const heading = [element("b", "Pipeline slots over time"), qualityBadges(layers.flatMap(layer => layer.segments))];
    addChart(parent, heading, 170, {
        axis: {axisLabelFormatter: number => numberText(number, "%")},
        range: () => [0, 100],
        paint({y, fill}) {
            const filled = new Map();
            for (const {colour, segments} of layers) {
                for (const segment of segments.filter(each => inView(each) && each.number !== null)) {
                    const bottom = filled.get(segment.end) ?? 0, top = bottom + segment.number;
                    filled.set(segment.end, top);
                    fill(themed(colour), segment, y(top), y(bottom) - y(top));
                    if (segment.quality !== "e")
                        fill(hatching("var(--estimate)"), segment, y(top), y(bottom) - y(top));
                }
            }
            // The slots that no known part accounts for.
            for (const segment of layers.flatMap(layer => layer.segments).filter(each => each.quality === "u"))
                if (inView(segment))
                    fill(themed("var(--unknown)"), segment, y(100), y(filled.get(segment.end) ?? 0) - y(100));
        },
        readings: time => layers.map(layer => ({...layer, segment: segmentAt(layer.segments, time)})).reverse(),
    });
}

// `choice` is a select element of column names.
function addHeatMap(parent, choice) {
    const count = cpus.targets.length, scale = element("span.scale"), ramp = element("i");
    const order = cpus.targets.map((_, index) => index).sort((a, b) => cpus.targets[a].name - cpus.targets[b].name);
    let rows, top;
    const load = () => {
        const column = cpus.column(choice.value), unit = rateOf(column)?.unit ?? column.unit;
        rows = order.map(target => cpus.segments(column.name, target));
        const peak = peakOf(rows.flat()) ?? highest(rows.flat(), segment => segment.number ?? 0);
        top = unit === "%" ? 100 : Math.max(peak?.number ?? 0, 0) || 1;
        scale.replaceChildren(...qualityBadges(rows.flat()), "0", ramp, printable(numberText(top, unit)));
    };
    const paintRamp = () => (ramp.style.background = `linear-gradient(90deg,${[0, 0.25, 0.5, 0.75, 1].map(heat)})`);
    document.addEventListener("restyled", paintRamp);
    paintRamp();
    load();
    choice.onchange = () => {
        load();
        redraw();
    };
    const rowHeight = Math.max(Math.min(Math.floor(420 / count), 26), 2), every = Math.ceil(14 / rowHeight);
    const colourOf = segment => (segment.number === null ? themed("var(--unknown)") : heat(segment.number / top));
    const nameOf = row => `CPU ${Number(cpus.targets[order[row]].name)}`;
    addChart(parent, [choice, scale], count * rowHeight + 20, {
        axis: {drawGrid: false, ticker: () => order.map((_, row) => ({v: count - row - 0.5, label: nameOf(row)}))
            .filter((_, row) => row % every === 0)},
        range: () => [0, count],
        paint: ({y, fill}) => rows.forEach((segments, row) => {
            const upper = Math.round(y(count - row)), height = Math.round(y(count - row - 1)) - upper - (rowHeight > 8);
            for (const segment of segments.filter(inView)) {
                fill(colourOf(segment), segment, upper, height);
                if ("sp".includes(segment.quality))
                    fill(hatching("var(--estimate)"), segment, upper, height);
            }
        }),
        readings(time, height) {
            const row = Math.min(Math.max(Math.floor(count - height), 0), count - 1);
            const segment = segmentAt(rows[row], time);
            return [{name: nameOf(row), colour: segment && colourOf(segment), segment}];
        },
    });
}
