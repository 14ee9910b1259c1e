// The timeline's tracks: their slices, their place on the screen, and finding things in them.
// A slice is named by {row, index}.

const ROW_HEIGHT = 18;
const TRACK_PADDING = 2;
const GROUP_HEIGHT = 22;
const FOLDED_ROWS = 3;

const TRACK_KINDS = {
    stream: { one: "GPU operation" },
    steps: { label: "Steps", one: "step" },
    ranges: { label: "Ranges", one: "range" },
    spans: { label: "Start/end ranges", one: "range" },
    marks: { label: "Marks", one: "mark" },
    samples: { label: "Host samples", one: "sampled state" },
    python: { label: "Python", one: "Python call" },
    operators: { label: "Operators", one: "operator" },
    calls: { label: "CUDA calls", one: "CUDA call" },
    overhead: { label: "Profiler and CUDA overhead", one: "interruption" },
};

// The file has each slice's gap from the one before, and counts only in rows that have merged any.
function unpackRow(packed, track, depth) {
    const length = packed.gap.length;
    const row = {
        ...packed,
        track,
        depth,
        length,
        start: new Float64Array(length),
        end: new Float64Array(length),
    };
    for (let i = 0, time = 0; i < length; i++) {
        row.start[i] = time + packed.gap[i];
        row.end[i] = time = row.start[i] + packed.duration[i];
    }
    return row;
}

const sliceCount = (row, index) => row.count?.[index] ?? 1;
const sliceTotal = (row, index) => row.duration[index] - (row.idle?.[index] ?? 0);

// The first slice that ends at `time` or later; row.length if there is none.
function firstEndingFrom(row, time) {
    let [low, high] = [0, row.length];
    while (low < high) {
        const middle = (low + high) >> 1;
        if (row.end[middle] < time) low = middle + 1;
        else high = middle;
    }
    return low;
}

const distanceTo = ({ row, index }, time) =>
    Math.max(row.start[index] - time, time - row.end[index], 0);

function nearestSlice(row, time) {
    const index = Math.min(firstEndingFrom(row, time), row.length - 1);
    const [earlier, later] = [
        { row, index: Math.max(index - 1, 0) },
        { row, index },
    ];
    return distanceTo(earlier, time) < distanceTo(later, time) ? earlier : later;
}

class Tracks {
    constructor(timeline) {
        this.events = timeline.events;
        this.all = timeline.tracks.map((track) => ({
            ...track,
            open: track.rows.length <= 2 * FOLDED_ROWS,
        }));
        for (const track of this.all)
            track.rows = track.rows.map((row, depth) => unpackRow(row, track, depth));
        this.rows = this.all.flatMap((track) => track.rows);

        this.groups = [];
        for (const track of this.all) {
            if (this.groups.at(-1)?.label !== track.group)
                this.groups.push({ label: track.group, tracks: [], open: true });
            (track.parent = this.groups.at(-1)).tracks.push(track);
        }
        this.layOut();
    }

    // Gives each track a `path`: its stretches of the critical path, in the shape of a row.
    markPath(stretches) {
        const key = (...parts) => parts.join();
        const tracks = new Map(this.all.map((t) => [key(t.kind, t.process, t.number), t]));
        const inOrder = [...stretches].sort((a, b) => a[3] - b[3]);
        for (const [kind, process, number, start, duration] of inOrder) {
            const track = tracks.get(key(kind, process, number));
            if (!track) continue;
            track.path ??= { start: [], end: [], length: 0 };
            track.path.start.push(start);
            track.path.length = track.path.end.push(start + duration);
        }
    }

    // Gives `top` and `height` to what is not folded away, and lists those rows in `shown`.
    layOut() {
        let y = 0;
        this.shown = [];
        for (const row of this.rows) row.top = null;
        for (const group of this.groups) {
            group.top = y;
            y += GROUP_HEIGHT;
            for (const track of group.open ? group.tracks : []) {
                const rows = track.open ? track.rows : track.rows.slice(0, FOLDED_ROWS);
                rows.forEach((row, depth) => (row.top = y + TRACK_PADDING + depth * ROW_HEIGHT));
                this.shown.push(...rows);
                track.top = y;
                y += track.height = rows.length * ROW_HEIGHT + 2 * TRACK_PADDING;
            }
        }
        this.height = y;
    }

    get extent() {
        return {
            from: this.rows.reduce((time, row) => Math.min(time, row.start[0]), Infinity),
            to: this.rows.reduce((time, row) => Math.max(time, row.end.at(-1)), 0),
        };
    }

    sliceAt(y, time, slack) {
        const row = this.shown.find(({ top }) => y >= top && y < top + ROW_HEIGHT);
        const slice = row && nearestSlice(row, time);
        return slice && distanceTo(slice, time) <= slack ? slice : null;
    }

    // When, for how long and by what a GPU slice was launched; null if that is unknown.
    launchOf({ row, index }) {
        const event = row.event[index];
        const call = this.events.launch_call[event];
        if (!call || sliceCount(row, index) > 1) return null;
        const start = row.start[index] - row.launch_lead[index];
        return {
            call,
            start,
            duration: row.launch_duration[index],
            thread: this.events.launch_thread[event],
        };
    }

    // The call that launched a GPU slice, or the GPU slices that a call launched.
    partnersOf(slice) {
        const { row, index } = slice;
        const rowsOf = (kind) =>
            this.rows.filter(
                ({ track }) => track.kind === kind && track.process === row.track.process,
            );
        const launch = this.launchOf(slice);
        if (launch) {
            return rowsOf("calls")
                .filter(({ track }) => track.number === launch.thread)
                .map((calls) => nearestSlice(calls, launch.start + Math.min(launch.duration, 1)))
                .filter((call) => distanceTo(call, launch.start) === 0)
                .slice(-1);
        }
        if (row.track.kind !== "calls" || sliceCount(row, index) > 1) return [];
        const launched = [];
        for (const stream of rowsOf("stream")) {
            for (let i = 0; i < stream.length; i++) {
                const work = stream.start[i] - stream.launch_lead[i] === row.start[index] && {
                    row: stream,
                    index: i,
                };
                if (work && this.launchOf(work)?.thread === row.track.number) launched.push(work);
            }
        }
        return launched.sort(inTimeOrder);
    }

    // The slices whose event's name is one of those that `wanted` flags, in order of time.
    named(wanted) {
        const found = [];
        for (const row of this.rows) {
            row.event.forEach(
                (event, index) => wanted[this.events.name[event]] && found.push({ row, index }),
            );
        }
        return found.sort(inTimeOrder);
    }
}

function inTimeOrder(a, b) {
    return a.row.start[a.index] - b.row.start[b.index];
}
