// Colours for canvases. page.css has them all, for each theme; the scripts name them as "var(--name)".
"use strict";

const COLOURS = [1, 2, 3, 4, 5, 6, 7, 8].map(number => `var(--series-${number})`), INK = "var(--total)";

const resolvedStyles = new Map();

function remembered(key, make) {
    if (!resolvedStyles.has(key))
        resolvedStyles.set(key, make());
    return resolvedStyles.get(key);
}

const themed = variable => remembered(variable,
    () => getComputedStyle(document.documentElement).getPropertyValue(variable.slice(4, -1)).trim());

const hatching = variable => remembered(`hatched ${variable}`, () => {
    const tile = element("canvas", {width: 6, height: 6}), pen = tile.getContext("2d");
    pen.fillStyle = themed(variable);
    for (let i = 0; i < 6; i++)
        pen.fillRect(i, 5 - i, 1.4, 1.4);
    return pen.createPattern(tile, "repeat");
});

// From near the background to far from it, and through none of the greys that mean no value.
function heat(unbounded) {
    const share = Math.min(Math.max(unbounded, 0), 1);
    const [hue, saturation, lightness] = remembered("heat", () => {
        const [low, high] = ["low", "high"].map(end => themed(`var(--heat-${end})`).split(" ").map(Number));
        return low.map((from, index) => [from, high[index]]);
    }).map(([from, to]) => from + share * (to - from));
    return `hsl(${hue} ${saturation}% ${lightness}%)`;
}

function restyle() {
    resolvedStyles.clear();
    document.dispatchEvent(new Event("restyled"));
}

// A browser lays a page out for paper without letting scripts redraw it, so the page takes that form beforehand.
function setPrinting(printing) {
    document.documentElement.classList.toggle("printing", printing);
    restyle();
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", restyle);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
