// The panel under the timeline: what the picked slice is, who launched it, and from where.

// As enum shown_kind.
const [FRAME_RANGE, FRAME_OPERATOR, FRAME_PYTHON, FRAME_NATIVE] = [0, 1, 2, 3];
const NO_ROOM = "left out, because the page is full; select less of the run to see it";

function factList(title, facts) {
    const entry = ([label, ...value]) => [element("dt", {}, label), element("dd", {}, value)];
    return element(
        "div",
        {},
        element("h3", {}, title),
        element("dl", {}, facts.filter(Boolean).map(entry)),
    );
}

function storedFacts(report, event) {
    const { events, facts } = report.timeline;
    const list = [];
    if (events.facts[event] < 0) return [["Details", NO_ROOM]];
    for (let fact = events.facts[event]; fact; fact = facts.previous[fact]) {
        list.unshift([report.texts[facts.label[fact]], report.texts[facts.value[fact]]]);
    }
    return list;
}

function frameItem(report, frame) {
    const { kind, name, file, line, library } = report.timeline.frames;
    const isCode = kind[frame] === FRAME_PYTHON || kind[frame] === FRAME_NATIVE;
    const path = report.texts[file[frame]];
    const at = path && path.split("/").at(-1) + (line[frame] ? `:${line[frame]}` : "");
    const remark = { [FRAME_RANGE]: "range", [FRAME_OPERATOR]: "operator" }[kind[frame]];
    const emphasis = remark ? "own" : isCode && !library[frame] && "user";
    return element(
        "li",
        { class: emphasis, title: `${report.texts[name[frame]]}\n${path}` },
        report.texts[name[frame]],
        [at, report.texts[library[frame]], remark].map((text) => text && element("span", {}, text)),
    );
}

function stackList(report, place) {
    const { places, stacks } = report.timeline;
    const items = [];
    for (let link = places.stack[place]; link; link = stacks.caller[link])
        items.push(frameItem(report, stacks.frame[link]));
    const absence = element(
        "span",
        { class: "muted" },
        places.left_out[place] ? NO_ROOM : "none was recorded",
    );
    return element(
        "div",
        {},
        element("h3", {}, "Stack, innermost first"),
        items.length ? element("ol", { class: "code", tabindex: "0" }, items) : absence,
    );
}

// The command that makes a report of one stretch, which being short has more detail.
const sliceCommand = (report, from, to) =>
    `${report.command} --from ${(from / 1e9).toFixed(9)}s --to ${(to / 1e9).toFixed(9)}s -o slice.html`;

function describeMerged(report, { row, index }) {
    const many = counted(sliceCount(row, index), TRACK_KINDS[row.track.kind].one);
    const longest = report.short(report.timeline.events.name[row.event[index]]);
    return [
        element(
            "p",
            {},
            element("strong", {}, many),
            `, merged: ${formatDuration(sliceTotal(row, index))} in all, within `,
            `${formatDuration(row.duration[index])}. The longest is `,
            element("code", {}, longest),
            ".",
        ),
        element(
            "p",
            {},
            "To see each: ",
            element("code", {}, sliceCommand(report, row.start[index], row.end[index] + 1)),
        ),
    ];
}

function launchFacts(report, timeline, slice) {
    const { row, index } = slice;
    const launch = timeline.tracks.launchOf(slice);
    const [partner] = timeline.partners;
    const follow = (label) => (partner ? linkButton(label, () => timeline.followLaunch()) : label);
    if (!launch)
        return [
            partner && ["Launched", follow(counted(timeline.partners.length, "GPU operation"))],
        ];
    const queued = row.start[index] - launch.start - launch.duration;
    return [
        ["Launched by", follow(report.texts[launch.call])],
        ["Launch", `${formatDuration(launch.duration)}, on thread ${launch.thread}`],
        ["Queued for", formatDuration(Math.max(queued, 0))],
    ];
}

function describeName(report, name) {
    const heading = element("strong", {}, report.short(name));
    if (report.short(name) === report.texts[name])
        return element("p", { class: "name code" }, heading);
    return element(
        "p",
        { class: "name code" },
        heading,
        element("br"),
        element("span", { class: "muted" }, report.texts[name]),
    );
}

function describeEvent(report, timeline, slice) {
    const { row, index } = slice;
    const { events, places } = report.timeline;
    const event = row.event[index];
    const line = report.texts[places.line[events.place[event]]];
    const facts = storedFacts(report, event);
    const hasStack = row.track.kind === "stream" || row.track.kind === "calls";
    return [
        describeName(report, events.name[event]),
        factList("Timing", [
            ["Duration", formatDuration(row.duration[index])],
            ["Start", formatTime(row.start[index])],
            ["On", `${row.track.group}, ${trackLabel(row.track)}`],
            ...launchFacts(report, timeline, slice),
            line && ["From", element("code", {}, line)],
        ]),
        facts.length && factList(hasStack ? "Shape" : "Details", facts),
        hasStack && stackList(report, events.place[event]),
    ];
}

function showPicked(report, timeline) {
    const { picked } = timeline;
    const hint = element(
        "p",
        { class: "muted" },
        "Pick a kernel to see its launch, shape and stack.",
    );
    if (!picked) fill(byId("picked"), hint);
    else if (sliceCount(picked.row, picked.index) > 1)
        fill(byId("picked"), describeMerged(report, picked));
    else fill(byId("picked"), describeEvent(report, timeline, picked));
}

function sliceTooltip(report, { row, index }) {
    const count = sliceCount(row, index);
    const name = element("code", {}, report.short(report.timeline.events.name[row.event[index]]));
    const time = element("strong", {}, formatDuration(sliceTotal(row, index)));
    return count > 1
        ? [time, ` in ${counted(count, TRACK_KINDS[row.track.kind].one)}; the longest is `, name]
        : [time, " ", name];
}
