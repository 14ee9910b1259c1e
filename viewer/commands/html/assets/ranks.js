// Ranks side by side: where each one's GPU time went, and the figures of `cutrace report ranks`.

const RANK_PARTS = [
    { key: "compute_ns", label: "Compute", colour: "compute" },
    { key: "exposed_ns", label: "Exposed collectives", colour: "communication" },
    { key: "copy_ns", label: "Copies", colour: "copy" },
    { key: "idle_ns", label: "Idle", colour: "idle" },
];

function rankBars(report, sheet) {
    const ranks = sheet.rows.map((row) =>
        Object.fromEntries(sheet.columns.map(({ key }, i) => [key, row[i]])),
    );
    const timed = ranks.filter((rank) => rank.span_ns);
    const longest = Math.max(...timed.map((rank) => rank.span_ns));
    const bar = (rank) => {
        rank.copy_ns = rank.span_ns - rank.compute_ns - rank.exposed_ns - rank.idle_ns;
        const part = ({ key, label, colour }) => [
            percentOf(rank[key], longest),
            colour,
            `${label}: ${formatDuration(rank[key])}`,
        ];
        return [
            element("strong", {}, report.texts[rank.process[0]]),
            meter(RANK_PARTS.map(part)),
            element("span", { class: "muted" }, formatDuration(rank.span_ns)),
        ];
    };
    return timed.length && element("div", { class: "rank-bars" }, timed.map(bar));
}

function showRanks(report, links) {
    const { ranks } = report.reports;
    if (!ranks) return;
    const sheets = sheetsOf(report, "ranks");
    fillLegend("ranks-legend", RANK_PARTS);
    fill(
        byId("rank-comparison"),
        element("p", {}, ranks.verdict),
        rankBars(report, sheets[0]),
        new Table(report, sheets[0], links).element,
    );
    showSection("ranks");
}
