// Sortable, searchable tables, from the same sheets that the terminal shows.

// A cell is null, a number, or [the index of a text].
const COLUMN_FORMATS = {
    id: String,
    count: formatCount,
    real: (value) => value.toFixed(2),
    duration: formatDuration,
    time: (ns) => formatTime(ns, 1000),
    bytes: formatBytes,
    rate: (rate) => `${formatBytes(rate)}/s`,
    percent: formatPercent,
};
const ROWS_AT_FIRST = 100;
const textOrder = new Intl.Collator("en", { numeric: true });

class Table {
    // `links` lead to the timeline: has(name), reveal(name) and showPeriod(start, duration).
    constructor(report, sheet, links, caption) {
        Object.assign(this, {
            report,
            sheet,
            links,
            order: null,
            wanted: null,
            limit: ROWS_AT_FIRST,
        });
        this.headings = sheet.columns.map((column, i) =>
            element(
                "th",
                { scope: "col", class: column.type in COLUMN_FORMATS && "number" },
                element("button", { type: "button", onclick: () => this.sortBy(i) }, column.title),
            ),
        );
        this.body = element("tbody");
        this.foot = element("p", { class: "muted" });
        this.element = element(
            "div",
            { class: "table" },
            element(
                "table",
                {},
                caption && element("caption", {}, caption),
                element("thead", {}, element("tr", {}, this.headings)),
                this.body,
            ),
            this.foot,
        );
        this.update();
    }

    // Amounts go largest first, the rest smallest first, and a second press turns them round.
    sortBy(column) {
        const isAmount = !["text", "symbol", "id", "time"].includes(
            this.sheet.columns[column].type,
        );
        const descending = this.order?.column === column ? !this.order.descending : isAmount;
        this.order = { column, descending };
        this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
        this.headings[column].setAttribute("aria-sort", descending ? "descending" : "ascending");
        this.update();
    }

    filter(wanted) {
        this.wanted = wanted;
        this.update();
    }

    // Whichever way they go, numbers come first, then texts, then blanks.
    compare(a, b) {
        const turn = (cell) => (cell === null ? 2 : Number(Array.isArray(cell)));
        if (turn(a) !== turn(b) || a === null) return turn(a) - turn(b);
        const order = Array.isArray(a)
            ? textOrder.compare(this.report.short(a[0]), this.report.short(b[0]))
            : a - b;
        return this.order.descending ? -order : order;
    }

    cell(row, column) {
        const [value, { type, key }] = [row[column], this.sheet.columns[column]];
        if (value === null) return element("td");
        if (!Array.isArray(value)) {
            const text = (COLUMN_FORMATS[type] ?? String)(value);
            const show = () => this.links.showPeriod(value, row[column + 1]);
            const startsPeriod =
                key === "start_ns" && this.sheet.columns[column + 1]?.type === "duration";
            return element(
                "td",
                { class: "number", title: formatCount(value) },
                startsPeriod ? linkButton(text, show) : text,
                type === "percent" && meter([[value, "accent"]]),
            );
        }
        const [name] = value;
        const text = this.report.short(name);
        const kind = type === "symbol" ? "text code" : type === "text" ? "text" : "number";
        return element(
            "td",
            { class: kind, title: this.report.texts[name] },
            this.links.has(name) ? linkButton(text, () => this.links.reveal(name)) : text,
        );
    }

    update() {
        const { sheet, wanted, order } = this;
        const rows = sheet.rows.filter(
            (row) => !wanted || row.some((cell) => Array.isArray(cell) && wanted[cell[0]]),
        );
        const showAll = () => {
            this.limit = Infinity;
            this.update();
        };
        if (order) rows.sort((a, b) => this.compare(a[order.column], b[order.column]));
        fill(
            this.body,
            rows.slice(0, this.limit).map((row) =>
                element(
                    "tr",
                    {},
                    row.map((_, i) => this.cell(row, i)),
                ),
            ),
        );
        fill(
            this.foot,
            !rows.length && "No row matches. ",
            rows.length > this.limit && [
                linkButton(`Show all ${formatCount(rows.length)} rows`, showAll),
                " ",
            ],
            sheet.has_more && [
                `The page holds the first ${formatCount(sheet.rows.length)} rows. For all of them, run `,
                element("code", {}, `cutrace ${sheet.command} --format csv`),
                ".",
            ],
        );
        this.foot.hidden = !this.foot.firstChild;
        this.rowCount = rows.length;
    }
}

// The file has a sheet by column, among the other keys of its report.
function sheetsOf(report, name) {
    const command = name === "summary" ? name : `report ${name}`;
    const rowsOf = ({ columns }) =>
        columns[0].cells.map((_, i) => columns.map(({ cells }) => cells[i]));
    return Object.entries(report.reports[name])
        .filter(([, value]) => value?.columns)
        .map(([key, sheet]) => ({ ...sheet, key, command, rows: rowsOf(sheet) }));
}

// A tab for each of the summary's sheets, and one for each other report.
function tabsOf(report) {
    const tabsFor = (name) => {
        const sheets = sheetsOf(report, name);
        if (name === "summary")
            return sheets.map((sheet) => ({ title: capitalised(sheet.key), sheets: [sheet] }));
        return sheets.length ? [{ title: capitalised(name), sheets }] : [];
    };
    return Object.keys(report.reports).flatMap(tabsFor);
}

// The filter applies to whichever tab is open.
function showTables(report, links) {
    const tabs = tabsOf(report);
    const search = byId("table-search");
    let tables = [];
    if (!tabs.length) return;

    const filter = () => {
        const wanted = search.value && report.matching(search.value);
        tables.forEach((table) => table.filter(wanted));
        byId("table-count").value = counted(sum(tables.map((table) => table.rowCount)), "row");
    };
    const open = (chosen) => {
        const { title, sheets } = tabs[chosen];
        buttons.forEach((button, i) => {
            button.setAttribute("aria-selected", i === chosen);
            button.tabIndex = i === chosen ? 0 : -1;
        });
        tables = sheets.map(
            (sheet) =>
                new Table(
                    report,
                    sheet,
                    links,
                    sheet.title?.toLowerCase() !== title.toLowerCase() && sheet.title,
                ),
        );
        fill(
            byId("table-panel"),
            tables.map((table) => table.element),
        ).setAttribute("aria-label", title);
        filter();
    };
    const buttons = tabs.map(({ title }, i) => {
        const onkeydown = ({ key }) => {
            const next = (i + { ArrowLeft: -1, ArrowRight: 1 }[key] + tabs.length) % tabs.length;
            if (Number.isNaN(next)) return;
            open(next);
            buttons[next].focus();
        };
        return element(
            "button",
            { type: "button", role: "tab", onclick: () => open(i), onkeydown },
            title,
        );
    });

    fill(byId("table-tabs"), buttons);
    search.addEventListener("input", filter);
    open(0);
    showSection("tables");
}
