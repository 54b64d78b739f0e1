// Times of day, in the reader's zone or in UTC. The page changes between the two without being loaded again.
"use strict";

let inUtc = new URLSearchParams(location.search).has("utc");

// 2026-03-01 03:10:01.250
function fullTime(time) {
    const shift = inUtc ? 0 : new Date(time).getTimezoneOffset() * 60e3;
    return new Date(Math.round(time - shift)).toISOString().replace("T", " ");
}

const toSecond = time => Math.round(time / 1000) * 1000;
const dateOf = time => fullTime(toSecond(time)).slice(0, 10);
const zoneOf = time =>
    (inUtc ? "UTC" : new Date(time).toLocaleTimeString("en", {timeZoneName: "short"}).split(" ").pop());

// Rounded to what tells times `resolution` milliseconds apart. It has the date if the report has more than one.
function timeText(time, resolution = 1000, withDate = dateOf(since) !== dateOf(until)) {
    const text = fullTime(resolution >= 990 ? toSecond(time) : time);
    const onMinute = resolution >= 60e3 && text.slice(17, 19) === "00";
    return text.slice(withDate ? 0 : 11, onMinute ? 16 : resolution >= 990 ? 19 : 23);
}

function spanText({start, end}, between = " – ", step = 0) {
    if (end <= start)
        return timeText(start);
    const resolution = Math.min(end - start, Math.max(step, 1000));
    const from = timeText(start, resolution), to = timeText(end, resolution);
    return from + between + (from.includes(" ") && to.startsWith(from.slice(0, 11)) ? to.slice(11) : to);
}

const zonedTexts = [];

// A text node that `write` fills anew when the zone changes.
function zoned(write) {
    const node = new Text(write());
    zonedTexts.push({node, write});
    return node;
}

// The address follows, so that a reload or a link to the page keeps the choice.
function toggleUtc() {
    inUtc = !inUtc;
    const others = location.search.slice(1).split("&").filter(part => part && !/^utc(=|$)/.test(part));
    const address = new URL(location);
    address.search = [...others, ...inUtc ? ["utc"] : []].join("&");
    for (const {node, write} of zonedTexts)
        node.data = write();
    document.dispatchEvent(new Event("restyled"));
    try {
        history.replaceState(history.state, "", address);
    } catch {
        // A viewer that shows the page in a sandbox forbids it.
    }
}
