// What a mouse or a finger does on a chart: it reads the values, and selects a time to zoom to.
"use strict";

const MIN_DRAG_PX = 16;

const tooltip = document.body.appendChild(element("div.tooltip", {hidden: true}));

// `rows` are {name, colour, segment}.
function fillTooltip(time, rows) {
    const span = rows.find(row => row.segment)?.segment, near = (view.end - view.start) / 100;
    tooltip.replaceChildren(element("div",
        element("b", span ? spanText(span, undefined, timeline.step_ms) : timeText(time)),
        phaseSpans.filter(phase => segmentAt([phase], time)).map(phase => element("p.phase", "Phase ", phase.label)),
        moments.filter(moment => Math.abs(moment.time - time) < near).slice(0, 5)
            .map(({kind, text}) => element(`p.${kind}`, text)),
        !span && element("p", "Not recorded"),
        rows.filter(row => row.segment).map(({name, colour, segment}) => element("p.reading", swatch(colour),
            element("span.name", name), segment.short && element("small", `over ${lengthText(segment.measured)}`),
            valueElement(segment)))));
}

// Beside a mouse; and clear of the plot for a finger, as a phone has no room beside it.
function placeTooltip({clientX, clientY, pointerType}, plotBox) {
    Object.assign(tooltip, {hidden: false}).style.left = 0;
    const {offsetWidth: width, offsetHeight: height} = tooltip, room = document.documentElement.clientWidth;
    let [left, top] = [clientX + 16 + width < room - 8 ? clientX + 16 : clientX - 16 - width, clientY + 12];
    if (pointerType === "touch")
        [left, top] = [clientX - width / 2, plotBox.top - height > 48 ? plotBox.top - height : plotBox.bottom];
    tooltip.style.left = `${Math.max(Math.min(left, room - width - 8), 8)}px`;
    tooltip.style.top = `${Math.max(Math.min(top, innerHeight - height - 8), 0)}px`;
}

function moveCursors(time) {
    for (const {graph, cursor} of charts) {
        cursor.hidden = time === null;
        cursor.style.left = `${graph.toDomXCoord(time)}px`;
    }
}

function hideReading() {
    tooltip.hidden = true;
    moveCursors(null);
}

function showReading(chart, plot, event) {
    const box = plot.getBoundingClientRect();
    const [time, height] = chart.graph.toDataCoords(event.clientX - box.left, event.clientY - box.top);
    if (time < view.start || time > view.end)
        return hideReading();
    moveCursors(time);
    fillTooltip(time, chart.readings(time, height));
    placeTooltip(event, box);
}

// A tap reads, and a sideways drag zooms. The browser keeps the other gestures, and cancels the pointer for them.
function followFinger(chart, plot) {
    const selection = plot.appendChild(element("div.selection", {hidden: true}));
    const across = event => Math.min(Math.max(event.clientX - plot.getBoundingClientRect().left, 0), plot.clientWidth);
    const on = (type, act) => plot.addEventListener(type, event => event.pointerType === "touch" && act(event));
    let from = null, fromY = 0;
    const finish = () => {
        from = null;
        selection.hidden = true;
    };
    on("pointerdown", event => ([from, fromY] = [event.isPrimary ? across(event) : null, event.screenY]));
    on("pointercancel", finish);
    on("pointermove", event => {
        const width = Math.abs(across(event) - from);
        selection.hidden = from === null || width < MIN_DRAG_PX;
        Object.assign(selection.style, {left: `${Math.min(across(event), from)}px`, width: `${width}px`});
    });
    on("pointerup", event => {
        const [right, down] = [across(event) - from, event.screenY - fromY].map(Math.abs);
        if (from !== null && right >= Math.max(down, MIN_DRAG_PX)) {
            const [start, end] = [from, across(event)].sort((a, b) => a - b).map(x => chart.graph.toDataXCoord(x));
            zoomTo(Math.max(start, view.start), Math.min(end, view.end));
        } else if (from !== null && down < MIN_DRAG_PX) {
            showReading(chart, plot, event);
        }
        finish();
    });
}

function followPointer(chart, plot) {
    plot.onpointerleave = event => event.pointerType !== "touch" && hideReading();
    plot.onpointermove = event => event.pointerType !== "touch" && showReading(chart, plot, event);
    followFinger(chart, plot);
}

// The library would take every touch for itself, so that the page could not be scrolled.
const MOUSE_ONLY = Object.fromEntries(
    Object.entries(Dygraph.defaultInteractionModel).filter(([name]) => !name.startsWith("touch")));

addEventListener("pointerdown", event => event.pointerType === "touch" && hideReading());
addEventListener("wheel", hideReading, {passive: true});
document.addEventListener("restyled", hideReading);
