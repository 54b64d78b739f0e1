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
        name: element.querySelector("text").textContent.toLowerCase(),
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

    function search() {
        const wanted = input.value.toLowerCase();
        let covered = 0;
        let coveredUntil = 0;
        for (const call of calls) {
            const matches = wanted !== "" && call.name.includes(wanted);
            call.element.classList.toggle("flame-match", matches);
            if (matches && call.x >= coveredUntil - SLACK) {
                covered += call.width;
                coveredUntil = call.x + call.width;
            }
        }
        matched.textContent = wanted ? `${covered.toFixed(1)}% match` : "";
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
})();
