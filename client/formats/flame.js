"use strict";
(() => {
    const SLACK = 1e-5; // Positions are rounded percentages.
    const MIN_LABEL_PX = 24;
    const LINE_PX = 18, CONTROLS_PX = 32, MIN_CONTROLS_WIDTH_PX = 380;

    const graph = document.querySelector("svg.flame");
    const area = graph.querySelector(".flame-calls");
    const [input, matched, reset, details] =
        ["input", "output", "button", ".flame-details"].map((selector) => graph.querySelector(selector));
    const [hint, controls] = [details.textContent, graph.querySelector("foreignObject")];
    const [heading, ...notes] = [...graph.children].filter((child) => child.matches("text:not(.flame-details)"));
    // Each call comes before those that it makes, and from left to right.
    const calls = [...area.children].map((element) => ({
        element,
        label: element.classList.contains("flame-other") ? null : element.querySelector("text").textContent,
        x: parseFloat(element.getAttribute("x")),
        y: parseFloat(element.getAttribute("y")),
        width: parseFloat(element.getAttribute("width")),
    }));
    let focus = calls[0];

    const spans = (outer, inner) =>
        inner.x >= outer.x - SLACK && inner.x + inner.width <= outer.x + outer.width + SLACK;

    function zoom(target) {
        focus = target;
        const pixels = graph.getBoundingClientRect().width;
        for (const call of calls) {
            const isCaller = call.y > focus.y && spans(call, focus);
            const isInside = call.y <= focus.y && spans(focus, call);
            const share = isCaller ? 1 : call.width / focus.width;
            call.element.setAttribute("x", `${isCaller ? 0 : (100 * (call.x - focus.x)) / focus.width}%`);
            call.element.setAttribute("width", `${100 * share}%`);
            call.element.classList.toggle("flame-caller", isCaller);
            call.element.classList.toggle("flame-hidden", !isCaller && !isInside);
            call.element.classList.toggle("flame-narrow", share * pixels < MIN_LABEL_PX);
        }
        reset.disabled = focus === calls[0];
    }

    // SVG does not wrap text. This cuts it into lines that fit, at a space if there is one, and returns their height.
    function wrap(text, top, width) {
        let rest = text.textContent, y = top;
        text.replaceChildren();
        while (rest) {
            const line = text.appendChild(document.createElementNS(graph.namespaceURI, "tspan"));
            line.setAttribute("x", "1%");
            line.setAttribute("y", (y += LINE_PX));
            line.textContent = rest;
            while (line.textContent.length > 1 && line.getComputedTextLength() > width) {
                const share = width / line.getComputedTextLength();
                const fitting = rest.slice(0, Math.max(share * line.textContent.length, 1));
                line.textContent = fitting.slice(0, fitting.lastIndexOf(" ") + 1) || fitting;
            }
            rest = rest.slice(line.textContent.length);
        }
        return y - top;
    }

    // On a narrow screen the controls get a row of their own. A page that has the graph in a frame is told its height.
    let footerHeight = 0;
    function layOut() {
        const width = 0.98 * graph.getBoundingClientRect().width;
        if (width === 0)
            return;
        let y = 4 + wrap(heading, 4, width);
        const beside = width / 2 >= Math.max(heading.getComputedTextLength(), MIN_CONTROLS_WIDTH_PX);
        const place = beside ? {x: "50%", y: 4, width: "49%"} : {x: "1%", y: y + 6, width: "98%"};
        for (const [name, value] of Object.entries(place))
            controls.setAttribute(name, value);
        y += beside ? 2 : CONTROLS_PX;
        for (const note of notes)
            y += wrap(note, y, width);
        area.setAttribute("y", (y += 14));
        y += area.height.baseVal.value;
        // It never shrinks, so that the page does not jump as the mouse moves.
        footerHeight = Math.max(footerHeight, wrap(details, y, width));
        const height = y + footerHeight + 10;
        if (height !== graph.height.baseVal.value) {
            graph.setAttribute("height", height);
            parent.postMessage({height}, "*");
        }
    }

    function describe(call) {
        details.textContent = call ? call.element.querySelector("title").textContent : hint;
        layOut();
    }

    // It has every call, also those that are too narrow to draw. flame_index.h describes it.
    let index = null;
    async function readIndex() {
        const bytes = Uint8Array.from(atob(graph.querySelector("metadata").textContent), (c) => c.charCodeAt(0));
        index = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
        search();
    }

    function asPattern(text) {
        try {
            return new RegExp(text);
        } catch {
            return /$./;
        }
    }

    // For each name, whether it is wanted: as a whole name, else as a part of one, else by a regular expression.
    function matchNames(wanted) {
        const quoted = /^".+"$/.test(wanted);
        const pattern = asPattern(wanted);
        const ways = quoted ? [(name) => name === wanted.slice(1, -1)] : [
            (name) => name === wanted,
            (name) => name.toLowerCase().includes(wanted.toLowerCase()),
            (name) => pattern.test(name),
        ];
        const results = wanted ? ways.map((way) => index.names.map((names) => names.some(way))) : [];
        return results.find((result) => result.includes(true)) ?? [];
    }

    // Of the weight on a CPU, the share in stacks that have a match.
    function shareOf(matches, weights) {
        let [covered, whole, matchDepth] = [0, 0, Infinity];
        weights.forEach((weight, i) => {
            if (index.depth[i] <= matchDepth)
                matchDepth = matches[index.name[i]] ? index.depth[i] : Infinity;
            covered += matchDepth < Infinity ? weight : 0;
            whole += weight;
        });
        const percent = whole > 0 ? (100 * covered) / whole : 0;
        return `${(percent % 1 === 0.25 ? percent - 0.01 : percent).toFixed(1)}%`; // A tie goes to even, as in pmuctl.
    }

    function search() {
        if (!index)
            return;
        const matches = matchNames(input.value.trim());
        const labels = new Set(index.names.filter((_, i) => matches[i]).map(([label]) => label));
        for (const call of calls)
            call.element.classList.toggle("flame-match", labels.has(call.label));
        const before = index.before.length > 0 ? `, ${shareOf(matches, index.before)} before` : "";
        matched.textContent = input.value.trim() ? `${shareOf(matches, index.now)} match${before}` : "";
    }

    const describeFocus = () => describe(focus === calls[0] ? null : focus);

    function choose(call) {
        zoom(call);
        describeFocus();
    }

    for (const call of calls) {
        call.element.addEventListener("click", () => {
            zoom(call);
            describe(call);
        });
        call.element.addEventListener("pointerenter", (event) => event.pointerType !== "touch" && describe(call));
    }
    area.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && describeFocus());
    input.addEventListener("input", search);
    reset.addEventListener("click", () => choose(calls[0]));
    document.addEventListener("keydown", (event) => event.key === "Escape" && choose(calls[0]));
    // A frame may have no width when its script runs, and gets no resize event for the first one.
    let knownWidth = 0;
    new ResizeObserver(() => {
        const {width} = graph.getBoundingClientRect();
        if (width !== knownWidth)
            choose(focus);
        knownWidth = width;
    }).observe(graph);
    matchMedia("print").addEventListener("change", () => choose(focus));
    choose(focus);
    readIndex();
})();
