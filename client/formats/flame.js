"use strict";
(() => {
    const SLACK = 1e-5; // Positions are rounded percentages.
    const MIN_LABEL_PX = 24;

    const graph = document.querySelector("svg.flame");
    const area = graph.querySelector(".flame-calls");
    const [input, matched, reset, details] =
        ["input", "output", "button", ".flame-details"].map((selector) => graph.querySelector(selector));
    const hint = details.textContent;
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
        const matches = matchNames(input.value);
        const labels = new Set(index.names.filter((_, i) => matches[i]).map(([label]) => label));
        for (const call of calls)
            call.element.classList.toggle("flame-match", labels.has(call.label));
        const before = index.before.length > 0 ? `, ${shareOf(matches, index.before)} before` : "";
        matched.textContent = input.value ? `${shareOf(matches, index.now)} match${before}` : "";
    }

    for (const call of calls) {
        call.element.addEventListener("click", () => zoom(call));
        call.element.addEventListener("mouseover", () => {
            details.textContent = call.element.querySelector("title").textContent;
        });
    }
    area.addEventListener("mouseleave", () => (details.textContent = hint));
    input.addEventListener("input", search);
    reset.addEventListener("click", () => zoom(calls[0]));
    document.addEventListener("keydown", (event) => event.key === "Escape" && zoom(calls[0]));
    new ResizeObserver(() => zoom(focus)).observe(graph);
    zoom(focus);
    readIndex();
})();
