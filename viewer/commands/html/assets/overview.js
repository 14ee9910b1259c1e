// The top of the page: what ran, its totals, and what is missing from the trace.

function describeProcesses({ processes, first_process: first }) {
    const hosts = [...new Set(processes.map(({ host }) => host))];
    const where =
        hosts.length > 1 ? ` on ${hosts.length} hosts` : hosts[0] ? ` on ${hosts[0]}` : "";
    return (
        (processes.length > 1 ? counted(processes.length, "process", "processes") : first) + where
    );
}

function tile(label, value, remark) {
    return element(
        "div",
        { class: "card" },
        element("dt", {}, label),
        element("dd", {}, value, element("div", { class: "muted", title: remark }, remark)),
    );
}

function tiles({ totals, devices, duration_ns: duration, filtered }) {
    const [busy, span] = ["busy_ns", "span_ns"].map((key) =>
        sum(devices.map((device) => device[key])),
    );
    const over =
        devices.length > 1
            ? `mean of ${devices.length} GPUs`
            : `${formatDuration(busy)} of ${formatDuration(span)}`;
    const failed = totals.failed_count ? `, ${formatCount(totals.failed_count)} failed` : "";
    return [
        tile("Duration", formatDuration(duration), filtered ? "filtered" : "the whole run"),
        devices.length
            ? tile("GPU busy", formatPercent(percentOf(busy, span)), over)
            : tile("GPU busy", "–", "no GPU times"),
        totals.kernel_count &&
            tile(
                "Kernels",
                formatCount(totals.kernel_count),
                formatDuration(totals.kernel_total_ns),
            ),
        totals.memcpy_count &&
            tile(
                "Copies",
                formatCount(totals.memcpy_count),
                `${formatBytes(totals.memcpy_bytes)} in ${formatDuration(totals.memcpy_total_ns)}`,
            ),
        tile(
            "CUDA calls",
            formatCount(totals.cuda_api_count),
            formatDuration(totals.cuda_api_total_ns) + failed,
        ),
        totals.range_count &&
            tile(
                "Ranges",
                formatCount(totals.range_count),
                totals.mark_count ? counted(totals.mark_count, "mark") : "",
            ),
    ];
}

function showOverview(report) {
    const name = report.run.replace(/\/+$/, "").replace(/^[^ ,]*\//, "");
    const remarks = [...report.warnings, ...report.notes];
    document.title = `${name} · cutrace`;
    fill(
        byId("title"),
        name,
        element("span", { class: "muted" }, describeProcesses(report)),
    ).title = report.run;
    fill(byId("tiles"), tiles(report));
    fill(
        byId("warnings"),
        !report.complete && element("p", {}, element("strong", {}, "This trace is incomplete.")),
        remarks.map((text) => element("p", {}, text)),
    ).hidden = report.complete && !remarks.length;
    showSection("overview");
}
