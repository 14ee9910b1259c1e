// The timeline's behaviour: zooming, picking and searching, by pointer and by keyboard.

const trackLabel = (track) =>
    TRACK_KINDS[track.kind].label ??
    (track.process === null ? "Streams" : `Stream ${track.number}`);

class Timeline {
    constructor(report) {
        this.report = report;
        this.tracks = new Tracks(report.timeline);
        this.view = new View(...this.period());
        this.box = byId("tracks");
        this.canvas = byId("track-canvas");
        this.matches = [];
        this.wanted = this.brush = null;

        const paint = new TrackPaint(report, this.tracks);
        const redrawRuler = painter(byId("ruler"), (...frame) => paintRuler(...frame, this.view));
        this.redraw = painter(this.canvas, (...frame) =>
            paint.paint(...frame, { ...this, scroll: this.box.scrollTop }),
        );
        this.box.addEventListener("scroll", this.redraw);
        this.view.addEventListener("change", () => {
            const { from, span } = this.view;
            byId("timeline-span").value =
                `${formatDuration(span)} from ${formatTime(from, span / 100)}`;
            redrawRuler();
            this.redraw();
        });

        this.listenToPointer();
        this.listenToRuler();
        this.listenToKeys();
        this.listenToSearch();
        this.offerPath(report.critical_path);
        this.layOut();
        this.pick(null);
        if (report.judged === "steady")
            this.view.show(report.steps.steady_start_ns, report.steps.steady_end_ns);
        else this.view.showAll();
    }

    offerPath({ stretches, step_count: steps, is_inferred: isInferred }) {
        const button = byId("show-path");
        const subject = steps ? counted(steps, "steady step") : "the run";
        this.tracks.markPath(stretches);
        this.showsPath = true;
        button.hidden = !stretches.length;
        button.title = `Underline what ${subject} waited for${isInferred ? ", partly inferred" : ""}`;
        button.onclick = () => {
            this.showsPath = !this.showsPath;
            button.setAttribute("aria-pressed", this.showsPath);
            this.redraw();
        };
    }

    // A range that reaches far outside --from and --to must not stretch the view.
    period() {
        const { from, to } = this.tracks.extent;
        const { filtered, start_ns: start, duration_ns: duration } = this.report;
        return filtered ? [Math.max(from, start), Math.min(to, start + duration)] : [from, to];
    }

    layOut() {
        const labels = byId("track-labels");
        const focused = [...labels.children].find(
            (label) => label === document.activeElement,
        )?.folds;
        const label = (part, text, height, folds, kind) => {
            const attributes = { class: kind, title: text, style: { height: `${height}px` } };
            const onclick = () => {
                part.open = !part.open;
                this.layOut();
            };
            if (!folds) return element("div", attributes, text);
            const button = element(
                "button",
                { ...attributes, type: "button", "aria-expanded": String(part.open), onclick },
                text,
            );
            return Object.assign(button, { folds: part });
        };
        const ofTrack = (track) => {
            const folds = track.rows.length > FOLDED_ROWS;
            return label(
                track,
                trackLabel(track) + (folds ? ` (${track.rows.length} deep)` : ""),
                track.height,
                folds,
            );
        };

        this.tracks.layOut();
        fill(
            labels,
            this.tracks.groups.map((group) => [
                label(group, group.label, GROUP_HEIGHT, true, "group"),
                group.open && group.tracks.map(ofTrack),
            ]),
        );
        if (focused) [...labels.children].find(({ folds }) => folds === focused).focus();
        this.canvas.style.height = `${this.tracks.height}px`;
        this.redraw();
    }

    pick(slice) {
        this.picked = slice;
        this.partners = slice ? this.tracks.partnersOf(slice) : [];
        showPicked(this.report, this);
        this.redraw();
    }

    // Picks a slice, and unfolds, scrolls and pans as far as it takes to see it.
    goTo(slice) {
        const { row, index } = slice;
        const { view, box } = this;
        if (row.top === null) {
            row.track.parent.open = true;
            row.track.open ||= row.depth >= FOLDED_ROWS;
            this.layOut();
        }
        box.scrollTop = clamp(
            box.scrollTop,
            row.top + 2 * ROW_HEIGHT - box.clientHeight,
            row.top - GROUP_HEIGHT - TRACK_PADDING,
        );
        if (row.end[index] <= view.from || row.start[index] >= view.to)
            view.pan(row.start[index] - view.from - view.span / 2);
        this.pick(slice);
    }

    // Zooms so that a slice takes `share` of the width.
    fit({ row, index }, share = 0.7) {
        const margin = (row.duration[index] * (1 / share - 1)) / 2;
        if (margin) this.view.show(row.start[index] - margin, row.end[index] + margin);
        else this.view.zoom(0.1, row.start[index]);
    }

    followLaunch() {
        if (this.partners.length) this.goTo(this.partners[0]);
        this.box.focus({ preventScroll: true });
    }

    // Moves the pick along its row, or to the row above or below. Without one, it starts in view.
    step(along, across) {
        const { shown } = this.tracks;
        if (!shown.length) return;
        if (!this.picked || this.picked.row.top === null)
            return this.goTo(nearestSlice(shown[0], this.view.from));
        const { row, index } = this.picked;
        const middle = clamp((row.start[index] + row.end[index]) / 2, this.view.from, this.view.to);
        if (across)
            this.goTo(
                nearestSlice(
                    shown[clamp(shown.indexOf(row) + across, 0, shown.length - 1)],
                    middle,
                ),
            );
        else this.goTo({ row, index: clamp(index + along, 0, row.length - 1) });
    }

    listenToPointer() {
        const { canvas, view, box } = this;
        const perPixel = () => view.span / canvas.clientWidth;
        const timeOf = (event) => timeAt(view, canvas, pointerX(canvas, event));
        const sliceUnder = (event) =>
            this.tracks.sliceAt(
                event.clientY - canvas.getBoundingClientRect().top + box.scrollTop,
                timeOf(event),
                3 * perPixel(),
            );

        onDrag(canvas, {
            begin: (last) => ({
                move(x) {
                    view.pan((last - x) * perPixel());
                    last = x;
                },
            }),
            click: (event) => this.pick(sliceUnder(event)),
            hover: (event) => {
                const slice = sliceUnder(event);
                canvas.style.cursor = slice ? "pointer" : "";
                if (slice) showTooltip(event, sliceTooltip(this.report, slice));
                else hideTooltip();
            },
        });
        canvas.addEventListener("dblclick", (event) =>
            this.picked ? this.fit(this.picked) : view.zoom(0.4, timeOf(event)),
        );

        // A plain wheel is left to scroll the tracks and the page. A pinch comes as Ctrl + wheel.
        canvas.addEventListener(
            "wheel",
            (event) => {
                const [dx, dy] = [event.deltaX, event.deltaY].map((delta) =>
                    event.deltaMode ? 30 * delta : delta,
                );
                if (event.ctrlKey || event.metaKey)
                    view.zoom(Math.exp(clamp(dy, -40, 40) / 90), timeOf(event));
                else if (event.shiftKey || Math.abs(dx) > Math.abs(dy))
                    view.pan((dx || dy) * perPixel());
                else return;
                event.preventDefault();
                hideTooltip();
            },
            { passive: false },
        );

        byId("zoom-in").addEventListener("click", () => this.zoom(0.5));
        byId("zoom-out").addEventListener("click", () => this.zoom(2));
        byId("zoom-all").addEventListener("click", () => view.showAll());
    }

    // About the picked slice, while that is in view.
    zoom(factor) {
        const { picked, view } = this;
        const middle =
            picked && picked.row.start[picked.index] + picked.row.duration[picked.index] / 2;
        view.zoom(factor, picked && middle >= view.from && middle <= view.to ? middle : undefined);
    }

    listenToRuler() {
        const ruler = byId("ruler");
        const setBrush = (brush) => {
            this.brush = brush;
            this.redraw();
        };
        onDrag(ruler, {
            begin: (from) => ({
                move: (to) => setBrush({ from, to }),
                end: (to) => {
                    setBrush(null);
                    this.view.show(
                        timeAt(this.view, ruler, Math.min(from, to)),
                        timeAt(this.view, ruler, Math.max(from, to)),
                    );
                },
            }),
        });
    }

    listenToKeys() {
        const { view } = this;
        const actions = new Map(
            Object.entries({
                w: () => this.zoom(2 / 3),
                s: () => this.zoom(3 / 2),
                a: () => view.pan(-view.span / 6),
                d: () => view.pan(view.span / 6),
                0: () => view.showAll(),
                f: () => this.picked && this.fit(this.picked),
                l: () => this.followLaunch(),
                "/": () => byId("timeline-search").select(),
                arrowleft: () => this.step(-1, 0),
                arrowright: () => this.step(1, 0),
                arrowup: () => this.step(0, -1),
                arrowdown: () => this.step(0, 1),
                escape: () => this.pick(null),
            }),
        );
        actions.set("+", actions.get("w")).set("=", actions.get("w")).set("-", actions.get("s"));
        this.box.addEventListener("keydown", (event) => {
            const action = actions.get(event.key.toLowerCase());
            if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
            event.preventDefault();
            hideTooltip();
            action();
        });
    }

    listenToSearch() {
        const input = byId("timeline-search");
        input.addEventListener("input", () =>
            this.search(input.value && this.report.matching(input.value)),
        );
        input.addEventListener("keydown", (event) => {
            if (event.key === "Enter") this.nextMatch(event.shiftKey ? -1 : 1);
            if (event.key === "Escape") this.box.focus();
        });
    }

    // Dims all but the slices with the names that `wanted` flags; nothing, if there is no `wanted`.
    search(wanted) {
        this.wanted = wanted;
        this.matches = wanted ? this.tracks.named(wanted) : [];
        this.matchNumber = null;

        // A merged slice goes by its longest event, so with any of them the figures are only a part.
        const single = this.matches.filter(({ row, index }) => sliceCount(row, index) === 1);
        const total = formatDuration(sum(single.map(({ row, index }) => row.duration[index])));
        const found = `${counted(single.length, "match", "matches")}, ${total}`;
        byId("timeline-matches").value = !wanted
            ? ""
            : this.report.isReduced
              ? `${found}, among unmerged events`
              : found;
        this.redraw();
    }

    nextMatch(direction) {
        const { length } = this.matches;
        if (!length) return;
        this.matchNumber =
            ((this.matchNumber ?? Math.min(-direction, 0)) + direction + length) % length;
        this.showClosely(this.matches[this.matchNumber]);
    }

    showClosely(slice) {
        const SHARE = 0.04;
        if (slice.row.duration[slice.index] < (this.view.span * SHARE) / 4) this.fit(slice, SHARE);
        this.goTo(slice);
    }

    // Highlights one name, and picks its longest instance. For links from the rest of the page.
    reveal(name) {
        const length = ({ row, index }) => (sliceCount(row, index) > 1 ? -1 : row.duration[index]);
        byId("timeline-search").value = this.report.short(name);
        this.search(this.report.texts.map((_, text) => text === name));
        if (this.matches.length)
            this.showClosely(this.matches.reduce((a, b) => (length(b) > length(a) ? b : a)));
        this.takeFocus();
    }

    showPeriod(start, duration) {
        this.view.show(start, start + duration);
        this.takeFocus();
    }

    takeFocus() {
        byId("timeline").scrollIntoView();
        this.box.focus({ preventScroll: true });
    }
}

function showTimeline(report) {
    if (!report.timeline.tracks.length) return null;
    showSection("timeline");
    const timeline = new Timeline(report);
    showUsage(report, timeline.view);
    if (report.isReduced) showReduction(report, timeline.view);
    return timeline;
}
