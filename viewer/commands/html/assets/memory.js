// Memory over time: a chart for each process, device and allocator.

const MEMORY_LEVELS = [
    { field: 2, label: "Reserved by the framework", colour: "reserved" },
    { field: 1, label: "Allocated", colour: "accent" },
];

function paintMemory(context, width, height, account, period) {
    const [TOP, AXIS] = [20, 20];
    const highest = Math.max(account.peak, account.peak_reserved, 1);
    const x = (time) => ((time - period.from) * width) / (period.to - period.from);
    const y = (bytes) => height - AXIS - (Math.max(bytes, 0) / highest) * (height - AXIS - TOP);

    for (const { field, colour } of MEMORY_LEVELS) {
        const outline = new Path2D();
        account.series.forEach((point, i) => {
            outline.lineTo(x(point[0]), y(point[field]));
            outline.lineTo(x(account.series[i + 1]?.[0] ?? point[0]), y(point[field]));
        });
        context.fillStyle = context.strokeStyle = themeValue(colour);
        context.stroke(outline);
        outline.lineTo(x(account.series.at(-1)[0]), y(0));
        outline.lineTo(x(account.series[0][0]), y(0));
        context.globalAlpha = 0.45;
        context.fill(outline);
        context.globalAlpha = 1;
    }

    const [peakX, peakY] = [x(account.peak_time), y(account.peak)];
    context.fillStyle = themeValue("ink");
    context.beginPath();
    context.arc(peakX, peakY, 3, 0, 2 * Math.PI);
    context.fill();
    context.textAlign = peakX > width / 2 ? "right" : "left";
    context.fillText(
        `peak ${formatBytes(account.peak)}`,
        peakX + (peakX > width / 2 ? -6 : 6),
        peakY - 9,
    );
    context.textAlign = "left";
    context.translate(0, height - AXIS);
    paintRuler(context, width, AXIS, period);
}

function memoryStrip(account, period) {
    const atLeast = account.is_lower_bound ? "at least " : "";
    const peak = `Peak ${atLeast}${formatBytes(account.peak)}`;
    const canvas = element("canvas", {
        role: "img",
        "aria-label": `Memory on ${account.device} over time. ${peak}`,
    });
    painter(canvas, (...frame) => paintMemory(...frame, account, period));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("pointermove", (event) => {
        const time = timeAt(period, canvas, pointerX(canvas, event));
        const point = account.series.findLast(([from]) => from <= time) ?? account.series[0];
        const level = ({ field, label }) =>
            point[field] >= 0 &&
            element("div", {}, `${label}: ${atLeast}${formatBytes(point[field])}`);
        showTooltip(
            event,
            element("strong", {}, formatTime(time, (period.to - period.from) / 1000)),
            MEMORY_LEVELS.map(level),
        );
    });

    const remarks = [
        account.process,
        account.of_framework ? "The framework's allocator" : "CUDA's allocator",
        peak,
        account.peak_reserved >= 0 && `Reserved up to ${formatBytes(account.peak_reserved)}`,
    ];
    const label = element(
        "div",
        {},
        element("strong", {}, account.device),
        remarks.map((text) => text && element("span", { class: "muted" }, text)),
    );
    return element("div", { class: "strip" }, label, canvas);
}

function showMemory({ memory: { accounts, count } }) {
    if (!accounts.length) return;
    const from = Math.min(...accounts.map(({ series }) => series[0][0]));
    const period = {
        from,
        to: Math.max(from + 1, ...accounts.map(({ series }) => series.at(-1)[0])),
    };
    const isKnown = ({ field }) =>
        accounts.some(({ series }) => series.some((point) => point[field] >= 0));
    fillLegend("memory-legend", MEMORY_LEVELS.filter(isKnown));
    fill(
        byId("memory-charts"),
        accounts.map((account) => memoryStrip(account, period)),
        count > accounts.length &&
            element(
                "p",
                { class: "muted" },
                `… and ${count - accounts.length} more: choose them with --rank.`,
            ),
    );
    showSection("memory");
}
