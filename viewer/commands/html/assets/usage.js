// GPU use over the whole run: a strip for each GPU, which also moves the timeline's view.

const USAGES = [
    { key: "compute", label: "Compute", colour: "compute" },
    { key: "communication", label: "Exposed communication", colour: "communication" },
    { key: "copy", label: "Copies", colour: "copy" },
];

// A function from a stretch of time to the share of it that one usage took.
function shareFinder(bins, { start, bin_ns: binNs }) {
    const before = [0];
    bins.forEach((ns, i) => before.push(before[i] + ns));
    const until = (time) => {
        const at = clamp((time - start) / binNs, 0, bins.length);
        return before[Math.floor(at)] + (at % 1) * (bins[Math.floor(at)] ?? 0);
    };
    return (from, to) => (until(to) - until(from)) / (to - from);
}

function usageStrip(device, utilisation, view) {
    const COLUMN = 2;
    const canvas = element("canvas", {
        role: "img",
        "aria-label": `Use of ${device.label} over time`,
    });
    const shares = USAGES.map(({ key }) => shareFinder(device[key], utilisation));
    const timeOf = (x) => timeAt(view.whole, canvas, x);
    const sharesAt = (x) => shares.map((share) => share(timeOf(x), timeOf(x + COLUMN)) || 0);

    const redraw = painter(canvas, (context, width, height) => {
        const colours = USAGES.map(({ colour }) => themeValue(colour));
        const scale = width / (view.whole.to - view.whole.from);
        for (let x = 0; x < width; x += COLUMN) {
            let top = height;
            sharesAt(x).forEach((share, usage) => {
                const tall = share * (height - 5);
                context.fillStyle = colours[usage];
                context.fillRect(x, (top -= tall), COLUMN, tall);
            });
        }
        if (view.span * scale > width - 1) return;
        const [left, wide] = [
            (view.from - view.whole.from) * scale,
            Math.max(view.span * scale, 1),
        ];
        context.fillStyle = `${themeValue("page")}70`;
        context.fillRect(0, 0, left, height);
        context.fillRect(left + wide, 0, width, height);
        context.strokeStyle = themeValue("accent");
        context.lineWidth = 1.5;
        context.strokeRect(left, 1, wide, height - 2);
    });
    view.addEventListener("change", redraw);

    onDrag(canvas, {
        begin: (from) => ({
            move: (to) => view.show(timeOf(Math.min(from, to)), timeOf(Math.max(from, to))),
        }),
        click: (event) => view.pan(timeOf(pointerX(canvas, event)) - (view.from + view.to) / 2),
        hover(event) {
            const x = pointerX(canvas, event);
            const line = (share, i) =>
                share > 0 && element("div", {}, `${USAGES[i].label} ${formatPercent(100 * share)}`);
            const idle = Math.max(1 - sum(sharesAt(x)), 0);
            showTooltip(
                event,
                element("strong", {}, formatTime(timeOf(x), timeOf(1) - timeOf(0))),
                sharesAt(x).map(line),
                element("div", { class: "muted" }, `Idle ${formatPercent(100 * idle)}`),
            );
        },
    });

    const busy = `${formatPercent(percentOf(device.busy_ns, device.span_ns))} busy`;
    const label = element(
        "div",
        { title: device.name },
        element("strong", {}, `${device.label} · ${busy}`),
        element("span", { class: "muted" }, device.name),
    );
    return element("div", { class: "strip" }, label, canvas);
}

function showUsage({ utilisation }, view) {
    const occurs = ({ key }) => utilisation.devices.some((device) => device[key].some((ns) => ns));
    fillLegend("usage-legend", USAGES.filter(occurs));
    fill(
        byId("usage"),
        utilisation.devices.map((device) => usageStrip(device, utilisation, view)),
    );
}
