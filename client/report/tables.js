// Sortable tables of totals, and top-down bars.
"use strict";

const ROWS_AT_FIRST = 25, COLUMNS_AT_FIRST = 9;

// Without a parent, own use would repeat the CPU time.
const hasOwnUse = sheet => Boolean(sheet.ownColumn()) && sheet.targets.some(({name}) => parents.has(name));

const isOfTasks = sheet => sheet === commands || sheet === processes;

// A task's cgroup goes by its path if another cgroup has the same caption.
const tasks = [...commands.targets, ...processes.targets], cgroupsByCaption = new Map();
for (const {caption, cgroup} of tasks)
    cgroupsByCaption.set(caption, (cgroupsByCaption.get(caption) ?? new Set()).add(cgroup));
for (const task of tasks.filter(({caption}) => cgroupsByCaption.get(caption).size > 1))
    task.caption = task.cgroup;

function taskColumns(measured) {
    return measured.filter(column => "title" in column && !isZero(column) && !is(column, "utilization") &&
                                     !is(column, "own_use")).slice(0, COLUMNS_AT_FIRST);
}

// Each is [title, the member of a target that it shows].
function textColumns(sheet) {
    const ofProcess = sheet === processes ? [["PID", "pid"], ["User", "user"], ["Ended", "end"]] : [];
    return isOfTasks(sheet) ? [...ofProcess, ["Cgroup", "caption"]] : [];
}

// A column of a table is {title, name, unit, value(record)}.
const tableColumn = (sheet, column) => ({
    title: titleOf(column),
    name: column.name,
    unit: isShare(column) || column.unit in SECONDS_IN || ["B", "%"].includes(column.unit) ? "" : column.unit,
    value: record => (isShare(column) ? sheet.rate(column, record) : sheet.value(column, record)),
});

function tableColumns(sheet, all) {
    const measured = inOrder(sheet.columns.filter(column => column.values || column.quality.includes("u")));
    const chosen = measured.filter(column => report.named || !isTopdown(column.name) && !isZero(column))
        .filter(column => report.named || !is(column, "own_use") || hasOwnUse(sheet));
    const prominent = chosen.filter(isProminent), few = report.named ? prominent : prominent.slice(0, COLUMNS_AT_FIRST);
    const usual = isOfTasks(sheet) ? taskColumns(measured) : few.length >= 3 ? few : chosen;
    return (all ? measured : usual).map(column => tableColumn(sheet, column));
}

// Parents would lead a ranking by CPU time, so they count for their own tasks alone.
function cpuTimeColumn(sheet) {
    const [clock, own] = [sheet.clock ?? sheet.own_time, sheet.own_time].map(name => sheet.column(name));
    const isParent = record => sheet === table && parents.has(sheet.targets[sheet.target[record]].name);
    if (own && sheet.target.some((_, record) => isParent(record)))
        return {title: "Own CPU time", name: own.name, otherName: clock.name,
                value: record => sheet.value(isParent(record) ? own : clock, record)};
    return {...tableColumn(sheet, isOfTasks(sheet) && own || clock), title: "CPU time"};
}

// The column by which a table is ordered at first, or null if that is by name or by time.
function firstOrder(sheet) {
    const chosen = sheet === table && (report.selection.sort || report.named);
    if (!chosen && sheet.runs_tasks && (sheet.clock || sheet.own_time))
        return cpuTimeColumn(sheet);
    const {sort} = sheet, isRanked = sheet.runs_tasks || sheet === table && report.selection.top;
    const column = sheet.column(sort) ?? sheet.columns.find(({name}) => name.startsWith(`${sort}:`)) ??
                   (sort ? sheet.columns.at(-1) : isRanked && sheet.columns[0]);
    return column?.values ? tableColumn(sheet, column) : null;
}

// The tables of commands and processes, by their sheets.
const taskTables = new Map();

// A link that narrows a table of commands or processes to these. There is none if it would be empty.
function taskLink(sheet, description, test) {
    const title = sheet === commands ? "commands" : "processes";
    const onclick = () => {
        taskTables.get(sheet).narrow({description, test});
        document.getElementById(sheet.scope).scrollIntoView();
    };
    return sheet.targets.some(test) && element("button.link", {onclick}, title);
}

function linksOf(sheet, target) {
    if (sheet === commands)
        return taskLink(processes, `${target.command} in ${target.cgroup}`,
            ({cgroup, command}) => cgroup === target.cgroup && command === target.command);
    const below = target.name.replace(/\/?$/, "/"), isWithin = ({cgroup}) => `${cgroup}/`.startsWith(below);
    return [commands, processes].map(each => taskLink(each, target.name, isWithin));
}

function nameCell(sheet, record, colours) {
    const target = sheet.targets[sheet.target[record]];
    const key = colours.size > 0 && swatch(colours.get(target.name) ?? "none");
    if (isOfTasks(sheet))
        return element("th.target.task", {title: target.executable || target.name}, target.command);
    if (sheet.scope !== "cgroup")
        return element("th.target", key, targetName(target, sheet.scope));
    const cut = target.name.lastIndexOf("/") + 1;
    return element("th.target", {title: target.name}, key,
        element("span.parent", target.name.slice(0, cut)), target.name.slice(cut),
        target.label && !`/${target.name}`.endsWith(`/${target.label}`) && element("small", target.label));
}

// Rows with no number go last, whichever way it sorts.
function sortRecords(records, key, descending) {
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", {numeric: true}) : a - b);
    const sign = descending ? -1 : 1;
    return records.map(record => [key(record), record])
        .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b)))
        .map(([, record]) => record);
}

// Without own use the root's clock may include idle time, so the root comes last by it.
function firstRecords(sheet, order) {
    const records = sheet.target.map((_, record) => record);
    const isIdleRoot = record => sheet.targets[sheet.target[record]].name === "/" && !sheet.own_time &&
                                 !sheet.own_use && is(sheet.column(order.name), "cpu_use");
    const key = record => (isIdleRoot(record) ? null : order.value(record).number);
    return order ? sortRecords(records, key, true) : records;
}

class SortableTable {
    // `colours` are those of the targets that the charts show.
    constructor(sheet, colours = new Map()) {
        const order = firstOrder(sheet);
        Object.assign(this, {sheet, colours, order, sorted: order?.name, descending: true, whole: false,
                             narrowing: null});
        this.records = firstRecords(sheet, order);
        this.filter = element("input", {type: "search", placeholder: "Filter by name", ariaLabel: "Filter by name",
                                        oninput: () => this.draw()});
        this.allColumns = element("input", {type: "checkbox", onchange: () => this.draw()});
        this.body = element("div.scroller", {tabIndex: -1});
        this.more = element("button", {onclick: () => this.showAll()});
        this.narrowed = element("span.narrowed");
        this.node = element("div.card", element("div.controls", this.records.length > 8 && this.filter, this.narrowed,
            element("label", this.allColumns, "All columns")), this.body, this.more);
        this.draw();
        document.addEventListener("restyled", () => this.fitPaper());
        for (const type of ["scroll", "resize"])
            addEventListener(type, () => this.pinHeadings());
    }

    // CSS cannot pin to the window what is inside a box that scrolls sideways, so a wide table's headings are moved.
    pinHeadings() {
        const {tHead, offsetWidth, offsetHeight} = this.body.firstChild, fits = offsetWidth <= this.body.clientWidth;
        const hidden = document.querySelector("nav").offsetHeight - this.body.getBoundingClientRect().top;
        this.body.classList.toggle("fits", fits && offsetWidth > 0);
        tHead.style.translate = `0 ${fits ? 0 : Math.max(Math.min(hidden, offsetHeight - tHead.offsetHeight), 0)}px`;
    }

    // Paper does not scroll.
    fitPaper() {
        const {style, offsetWidth} = Object.assign(this.body.firstChild, {style: ""});
        if (document.documentElement.classList.contains("printing"))
            style.zoom = Math.min((this.body.clientWidth - 2) / offsetWidth, 1);
    }

    showAll() {
        this.whole = true;
        this.draw();
        this.body.focus({preventScroll: true});
    }

    // The columns by which it was ordered, at first and last, are always among them.
    columns() {
        const {sheet, order} = this, length = record => ({number: sheet.seconds[record], quality: "e", unit: "s"});
        const usual = tableColumns(sheet, this.allColumns.checked);
        const sorted = tableColumns(sheet, true)
            .filter(({name}) => name === this.sorted && !usual.some(column => column.name === name));
        return [...order ? [order] : [], ...[...usual, ...sorted].filter(({name}) => name !== order?.name),
                ...isOfTasks(sheet) ? [] : [{title: "Measured for", name: "seconds", value: length}]];
    }

    target(record) {
        return this.sheet.targets[this.sheet.target[record]];
    }

    // `narrowing` is {description, test}, or null for all rows.
    narrow(narrowing) {
        this.narrowing = narrowing;
        this.filter.value = "";
        this.narrowed.replaceChildren(element("span", narrowing &&
            ["Only ", element("b", narrowing.description), " ",
             element("button.link", {onclick: () => this.narrow(null)}, "show all")]));
        this.draw();
    }

    heading(id, key, ...content) {
        const isText = id === "" || textColumns(this.sheet).some(([, member]) => member === id);
        const sort = () => {
            this.descending = this.sorted === id ? !this.descending : !isText;
            this.sorted = id;
            this.records = sortRecords(this.records, key, this.descending);
            this.draw();
            this.body.querySelector("[aria-sort$=ending] button").focus({preventScroll: true});
        };
        const ariaSort = this.sorted !== id ? "none" : this.descending ? "descending" : "ascending";
        return element(id && isText ? "th.text" : "th", {ariaSort},
            element("button", {onclick: sort, title: id}, content));
    }

    draw() {
        const {sheet} = this, wanted = this.filter.value.trim().toLowerCase();
        const columns = this.columns(), texts = textColumns(sheet);
        const matches = target => (this.narrowing?.test(target) ?? true) &&
            [target.name, target.label, target.user, target.end].join(" ").toLowerCase().includes(wanted);
        const matching = this.records.filter(record => matches(this.target(record)));
        const nameOf = record => this.target(record).command ?? this.target(record).name;
        const textCell = (target, member) =>
            element("td.text", member === "caption" && {title: target.cgroup}, target[member] || null);
        const shown = this.whole ? matching : matching.slice(0, ROWS_AT_FIRST);
        const withLinks = sheet === commands || sheet.scope === "cgroup" && commands.targets.length > 0;
        const withBars = topdownKinds(sheet).length > 0;
        this.body.replaceChildren(element("table",
            element("thead", element("tr", this.heading("", nameOf, scopeNoun(sheet.scope)),
                withLinks && element("th"),
                texts.map(([title, member]) => this.heading(member, each => this.target(each)[member] || null, title)),
                columns.map(column => this.heading(column.name, record => column.value(record).number, column.title,
                    column.unit && !column.title.includes(column.unit) && element("small", column.unit))),
                withBars && element("th", "Top-down"))),
            element("tbody", shown.map(record => element("tr", nameCell(sheet, record, this.colours),
                withLinks && element("td.text", linksOf(sheet, this.target(record))),
                texts.map(([, member]) => textCell(this.target(record), member)),
                columns.map(column => element("td", valueElement(column.value(record), true))),
                withBars && element("td", topdownBar(sheet, record))))),
            sheet.other && element("tfoot", element("tr", element("th", "(other)"), withLinks && element("td"),
                columns.map(column => column.otherName ?? column.name).map(name =>
                    element("td", Object.hasOwn(sheet.other, name) && valueElement(sheet.other[name], true)))))),
            element("p.aside", {hidden: matching.length > 0}, "No row matches."));
        this.pinHeadings();
        this.more.hidden = shown.length === matching.length;
        this.more.textContent = `Show all ${matching.length}`;
    }
}

// What no known part accounts for stays grey.
function topdownBar(sheet, record) {
    const parts = topdownKinds(sheet).map(kind => ({...kind, value: sheet.value(sheet.column(kind.name), record)}))
        .filter(part => part.value.number !== null);
    if (parts.length === 0)
        return valueElement(sheet.value(sheet.column(topdownKinds(sheet)[0].name), record));
    return element("div.bar", parts.map(({title, colour, value}) => element(value.quality === "e" ? "i" : "i.estimate",
        {title: `${title} ${valueText(value)}`, style: `width:${value.number}%;background-color:${colour}`})));
}

function topdownSummary() {
    const row = (selector, name, ...heading) => total.column(name) && element(selector,
        {title: definitions.get(name)?.description ?? ""}, heading, valueElement(total.value(total.column(name), 0)));
    return element("div.card.topdown", topdownBar(total, 0), element("div.parts", topdownKinds(total).map(kind =>
        element("div", row("p.reading.main", kind.name, swatch(kind.colour), element("span.name", kind.title)),
            kind.parts.filter(part => total.measured(part))
                .map(part => row("p.reading", part, element("span.name", part.replace("_", " "))))))));
}
