// Draws the timeline's tracks. It fills about one rectangle a pixel, however many slices there are.

// Colours in OKLCH: the middle of a family's hues, how far they spread, and their chroma.
// GPU work and failures go by the event's class, and the rest by the kind of track.
const CLASS_HUES = [null, [158, 30, 0.115], [298, 8, 0.14], [66, 8, 0.14], [25, 0, 0.2]];
const TRACK_HUES = {
    calls: [255, 22, 0.1],
    operators: [230, 50, 0.045],
    python: [92, 18, 0.075],
    samples: [150, 60, 0.06],
    overhead: [0, 0, 0],
};
const RANGE_HUES = [340, 100, 0.075];

// What a label loses first for lack of room: namespaces, and what all calls or copies begin with.
const LEAST_TELLING = /^(\w+::|\(anonymous namespace\)::)+|^cuda(?=[A-Z])|^\[CUDA (memcpy )?/;

// From -1 to 1, and the same for a name wherever it occurs. Counters don't change it.
function nameShade(name) {
    let hash = 0;
    for (const character of name.slice(0, 200).replace(/\d+$/, ""))
        hash = Math.imul(hash ^ character.codePointAt(0), 0x9e3779b1);
    return hash / 2 ** 31;
}

class TrackPaint {
    constructor(report, tracks) {
        Object.assign(this, { report, tracks });
        this.readTheme();
        addEventListener("themechange", () => this.readTheme());
    }

    readTheme() {
        const names = [
            "shade",
            "line",
            "grid",
            "ink",
            "accent",
            "brush",
            "failed",
            "slice-ink",
            "slice-lightness",
            "host-lightness",
        ];
        this.theme = Object.fromEntries(names.map((name) => [name, themeValue(name)]));
        this.colours = {};
    }

    colourOf(kind, event) {
        const { events } = this.tracks;
        const known = (this.colours[kind] ??= new Map());
        if (!known.has(event)) {
            const [hue, spread, chroma] =
                CLASS_HUES[events.class[event]] ?? TRACK_HUES[kind] ?? RANGE_HUES;
            const lightness =
                this.theme[events.class[event] ? "slice-lightness" : "host-lightness"];
            const shade = nameShade(this.report.short(events.name[event]));
            known.set(event, `oklch(${lightness} ${chroma} ${hue + spread * shade})`);
        }
        return known.get(event);
    }

    // `scene` has the view, the scroll, the picked slice with its partners, and the names searched for.
    paint(context, width, height, scene) {
        const { view, scroll } = scene;
        const inView = (top, tall) => top + tall > scroll && top < scroll + height;
        const frame = {
            context,
            width,
            scene,
            x: (time) => ((time - view.from) * width) / view.span,
        };

        context.fillStyle = this.theme.grid;
        for (const { x } of timeTicks(view, width)) context.fillRect(x, 0, 1, height);
        context.translate(0, -scroll);
        context.fillStyle = this.theme.shade;
        for (const { top } of this.tracks.groups)
            if (inView(top, GROUP_HEIGHT)) context.fillRect(0, top, width, GROUP_HEIGHT);
        for (const row of this.tracks.shown)
            if (inView(row.top, ROW_HEIGHT)) this.paintRow(frame, row);
        context.globalAlpha = 1;
        for (const { track, depth } of scene.showsPath ? this.tracks.shown : [])
            if (track.path && !depth && inView(track.top, track.height)) this.paintPath(frame, track);
        if (scene.picked) this.paintPicked(frame);
        if (scene.brush) {
            context.fillStyle = this.theme.brush;
            context.fillRect(scene.brush.from, scroll, scene.brush.to - scene.brush.from, height);
        }
    }

    paintRow(frame, row) {
        const { context, width, scene, x } = frame;
        const { view, wanted } = scene;
        const { name: names } = this.tracks.events;
        const isWanted = (index) => !wanted || wanted[names[row.event[index]]];
        const perPixel = view.span / width;
        const draw = (index, left, wide, density) => {
            context.globalAlpha = isWanted(index)
                ? Math.min((wanted ? 1 : 0.45) + 0.7 * density, 1)
                : 0.16;
            context.fillStyle = this.colourOf(row.track.kind, row.event[index]);
            context.fillRect(left, row.top, wide, ROW_HEIGHT - 1);
        };

        for (let i = firstEndingFrom(row, view.from); i < row.length && row.start[i] <= view.to; ) {
            const left = Math.max(x(row.start[i]), -1);
            if (row.duration[i] >= perPixel) {
                const wide = Math.min(x(row.end[i]), width + 1) - left;
                draw(i, left, wide > 4 ? wide - 0.6 : wide, sliceTotal(row, i) / row.duration[i]);
                if (wide > 28) this.paintLabel(context, row, i, left, wide, isWanted(i));
                i++;
                continue;
            }

            // Of the slivers that start in one pixel, draw the longest, or the longest match.
            const edge = view.from + (Math.floor(left) + 1) * perPixel;
            let [best, covered] = [i, 0];
            do {
                covered += sliceTotal(row, i);
                if ((isWanted(i) - isWanted(best) || row.duration[i] - row.duration[best]) > 0)
                    best = i;
            } while (++i < row.length && row.start[i] < edge && row.duration[i] < perPixel);
            draw(best, Math.floor(left), 1, covered / perPixel);
        }
    }

    // Underlines a track wherever the critical path runs along it.
    paintPath({ context, width, scene: { view }, x }, { path, top, height }) {
        const perPixel = view.span / width;
        context.fillStyle = this.theme.failed;
        for (let i = firstEndingFrom(path, view.from); i < path.length && path.start[i] <= view.to; ) {
            const left = Math.max(x(path.start[i]), -1);
            const wide = Math.max(Math.min(x(path.end[i]), width + 1) - left, 1);
            context.fillRect(left, top + height - 3, wide, 3);
            i = Math.max(i + 1, firstEndingFrom(path, path.start[i] + perPixel));
        }
    }

    paintLabel(context, row, index, left, wide, isWanted) {
        const count = sliceCount(row, index);
        const name = this.report.short(this.tracks.events.name[row.event[index]]);
        const label = count > 1 ? counted(count, TRACK_KINDS[row.track.kind].one) : name;
        const room = wide - 8;
        const isCramped = count === 1 && label.length * 6 > room;
        let text = (isCramped ? label.replace(LEAST_TELLING, "") : label).slice(
            0,
            Math.ceil(room / 4),
        );
        for (let width; (width = context.measureText(text).width) > room && text.length > 2; ) {
            text = `${text.slice(0, Math.min(Math.floor((text.length * room) / width), text.length - 1) - 1)}…`;
        }
        context.globalAlpha = isWanted ? 1 : 0.35;
        context.fillStyle = this.theme["slice-ink"];
        context.fillText(text, left + 4, row.top + ROW_HEIGHT / 2);
    }

    // Outlines the picked slice and its partners, and draws a line from each launch to its work.
    paintPicked({ context, width, scene, x }) {
        const MOST_LINES = 200;
        const { picked, partners } = scene;
        const edge = (time) => clamp(x(time), -4 * width, 5 * width);
        const outline = ({ row, index }) => {
            const left = edge(row.start[index]);
            context.strokeRect(
                left,
                row.top,
                Math.max(edge(row.end[index]) - left, 1),
                ROW_HEIGHT - 1,
            );
        };
        const anchor = ({ row, index }) => [edge(row.start[index]), row.top + ROW_HEIGHT / 2];
        if (picked.row.top === null) return;

        context.strokeStyle = this.theme.accent;
        context.lineWidth = 1.25;
        for (const partner of partners.filter(({ row }) => row.top !== null).slice(0, MOST_LINES)) {
            const [[x0, y0], [x1, y1]] = [anchor(partner), anchor(picked)];
            outline(partner);
            context.beginPath();
            context.moveTo(x0, y0);
            context.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
            context.stroke();
        }
        context.strokeStyle = this.theme.ink;
        context.lineWidth = 2;
        outline(picked);
    }
}

function paintRuler(context, width, height, view) {
    const [line, ink] = [themeValue("line"), themeValue("muted")];
    for (const { x, label } of timeTicks(view, width)) {
        context.fillStyle = line;
        context.fillRect(x, 0, 1, height);
        context.fillStyle = ink;
        if (x + 5 + context.measureText(label).width < width)
            context.fillText(label, x + 5, height / 2);
    }
}
