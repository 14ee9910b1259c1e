// Zoom, search and tooltips for a flame graph. Names only ever become text nodes.
"use strict";

const MARGIN = 16, ROW = 20, TEXT_INSET = 4, MIN_FRAME = 0.5, MIN_TEXT = 28;

const svg = document.documentElement;
const frames = document.getElementById("frames");
const framesTop = frames.transform.baseVal[0].matrix.f;
const data = JSON.parse(document.getElementById("data").textContent);
const nodes = readNodes();
const root = nodes[0];
const nodeOf = new WeakMap();
let focus = root;
let matching = null; // for each label, whether the search matches it

// Each node gets its start, in units of weight.
function readNodes() {
    const path = [];
    return data.nodes.map((row, index) => {
        const [depth, label, style, total, self, count, inferred, before, after] = row;
        const parent = path[depth - 1];
        const start = parent ? parent.next : 0;
        if (parent) parent.next += total;
        path[depth] = { index, parent, depth, label, style, total, self, count, inferred, before,
                        after, start, next: start };
        return path[depth];
    });
}

function* subtree(top) {
    yield top;
    for (let i = top.index + 1; i < nodes.length && nodes[i].depth > top.depth; i++) yield nodes[i];
}

function make(parent, tag, attributes = {}, namespace = parent.namespaceURI) {
    const element = parent.appendChild(document.createElementNS(namespace, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
}

function amount(weight) {
    if (!data.is_time && !data.is_bytes)
        return weight.toLocaleString("en-US", { maximumFractionDigits: 1 });
    const units = data.is_time ? ["ns", "µs", "ms", "s"] : ["B", "kB", "MB", "GB"];
    const power = [3, 2, 1].find((power) => weight >= 1000 ** power) ?? 0;
    const [size, unit] = [1000 ** power, units[power]];
    return `${(weight / size).toLocaleString("en-US", { maximumSignificantDigits: 3 })} ${unit}`;
}

function percent(part, whole) {
    const share = 100 * part / whole;
    return `${share.toFixed(share < 1 && part ? 2 : 1)}%`;
}

const ruler = document.createElementNS("http://www.w3.org/1999/xhtml", "canvas").getContext("2d");
ruler.font = `12px ${getComputedStyle(svg).fontFamily}`;

// Namespaces go first and then the file, since the function and line say most.
function fit(text, room) {
    const bare = text.replace(/^(nn\.Module: |(\w+::|\(anonymous namespace\)::)+)/, "");
    const shortest = bare.replace(/ \([^()]*(:\d+)\)$/, "$1");
    const whole = [text, bare, shortest].find((form) => ruler.measureText(form).width <= room);
    if (whole) return whole;

    const characters = [...shortest];
    const cut = (length) =>
        characters.slice(0, length).join("") + (length < characters.length ? "…" : "");
    let length = Math.min(characters.length, Math.ceil(room / 5));
    while (length > 1 && ruler.measureText(cut(length)).width > room) length--;
    return cut(length);
}

function drawFrame(node, x, width) {
    const group = make(frames, "g", { class: node.style });
    const y = node.depth * ROW;
    group.classList.toggle("inferred", node.inferred > 0 && node.inferred === node.total);
    group.classList.toggle("above", node.depth < focus.depth);
    group.classList.toggle("match", Boolean(matching?.[node.label]));
    make(group, "rect", { x, y, width: width > 2 ? width - 1 : width, height: ROW - 1, rx: 2 });
    if (width >= MIN_TEXT)
        make(group, "text", { x: x + TEXT_INSET, y: y + 14 }).textContent =
            fit(data.labels[node.label][0], width - 2 * TEXT_INSET);
    nodeOf.set(group, node);
}

function draw() {
    const width = svg.getBoundingClientRect().width - 2 * MARGIN;
    const scale = width / focus.total;
    let deepest = 0;

    frames.replaceChildren();
    for (let node = focus.parent; node; node = node.parent) drawFrame(node, 0, width);
    for (const node of subtree(focus)) {
        if (node.total * scale < MIN_FRAME) continue;
        drawFrame(node, (node.start - focus.start) * scale, node.total * scale);
        deepest = Math.max(deepest, node.depth);
    }
    svg.setAttribute("height", Math.max(framesTop + (deepest + 1) * ROW + MARGIN, innerHeight));
    svg.classList.toggle("searching", matching !== null);
    reset.hidden = focus === root;
    matched.textContent = matching ? describeMatches() : "";
}

// A match within a match adds nothing, so recursion is not counted twice.
function matchedWeight(top) {
    for (let node = top; node; node = node.parent) if (matching[node.label]) return top.total;
    let weight = 0, end = 0;
    for (const node of subtree(top)) {
        if (!matching[node.label] || node.start < end) continue;
        weight += node.total;
        end = node.start + node.total;
    }
    return weight;
}

function describeMatches() {
    const weight = matchedWeight(focus);
    const share = percent(weight, focus.total) + (focus === root ? "" : " of this view");
    const floor = data.omitted ? "at least " : "";
    return `Matched: ${floor}${share}` + (data.is_comparison ? "" : ` (${amount(weight)})`);
}

// Names are full of brackets and stars, so the text itself matches as well as the pattern.
function search(query) {
    let pattern = null;
    try {
        pattern = new RegExp(query, "i");
    } catch {
        // It is still good as plain text.
    }
    const matches = (text) =>
        text !== "" && (text.toLowerCase().includes(query.toLowerCase()) || pattern?.test(text));
    matching = query ? data.labels.map((label, index) => index > 0 && label.some(matches)) : null;
    draw();
}

function describeChange({ before, after }) {
    const sign = after < before ? "−" : "+";
    const change = !before ? "new" : !after ? "gone" : sign + percent(Math.abs(after - before), before);
    return `${amount(before)} → ${amount(after)} (${change})`;
}

function describeWeight(node) {
    const parts = [`${amount(node.total)}, ${percent(node.total, root.total)} of all`];
    if (focus !== root && node.depth > focus.depth)
        parts.push(`${percent(node.total, focus.total)} of this view`);
    if ((data.is_time || data.is_bytes) && node.count)
        parts.push(`${node.count.toLocaleString("en-US")} × ${amount(node.total / node.count)}`);
    return parts.join(" · ");
}

function showTooltip(event) {
    const node = nodeOf.get(event.target.parentNode);
    tooltip.hidden = !node;
    if (!node) return;

    const [text, whole, place] = data.labels[node.label];
    const lines = [text, data.is_comparison ? describeChange(node) : describeWeight(node), place, whole];
    if (node.inferred)
        lines.push(`For ${percent(node.inferred, node.total)} of this, the frame is inferred: ` +
                   "the work was launched elsewhere on its behalf.");
    tooltip.replaceChildren();
    for (const line of lines.filter(Boolean)) make(tooltip, "div").textContent = line;

    const box = svg.getBoundingClientRect();
    const fitsBelow = event.clientY + 20 + tooltip.offsetHeight < innerHeight;
    const y = fitsBelow ? event.clientY + 20 : Math.max(event.clientY - 12 - tooltip.offsetHeight, 0);
    const x = Math.min(event.clientX - box.left + 12, box.width - tooltip.offsetWidth - 8);
    tooltip.style.left = `${Math.max(x, 0)}px`;
    tooltip.style.top = `${y - box.top}px`;
}

function zoom(node) {
    focus = node;
    tooltip.hidden = true;
    draw();
}

function onKey(event) {
    if (event.key === "Escape") {
        input.value = "";
        input.blur();
        focus = root;
        search("");
    } else if (event.target !== input &&
               (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
        event.preventDefault();
        input.focus();
    }
}

const overlay = make(svg, "foreignObject", { id: "overlay", width: "100%", height: "100%" });
const layer = make(overlay, "div", {}, "http://www.w3.org/1999/xhtml");
const controls = make(layer, "div", { id: "controls" });
const matched = make(controls, "span", { id: "matched", role: "status" });
const reset = make(controls, "button", { id: "reset", hidden: "" });
const input = make(controls, "input",
                   { id: "search", placeholder: "Search (press /)", "aria-label": "Search" });
const tooltip = make(layer, "div", { id: "tooltip", hidden: "" });
reset.textContent = "Reset zoom";
make(layer, "div", { id: "hint" }).textContent = "Click to zoom, Esc to reset" +
    (data.omitted ? `. ${data.omitted.toLocaleString("en-US")} tiny frames are left out` : "");

if (root.total) {
    svg.removeAttribute("viewBox");
    svg.setAttribute("width", "100%");
    svg.classList.add("live");
    svg.addEventListener("mousemove", showTooltip);
    frames.addEventListener("click", (event) => zoom(nodeOf.get(event.target.parentNode) ?? focus));
    reset.addEventListener("click", () => zoom(root));
    input.addEventListener("input", () => search(input.value));
    addEventListener("keydown", onKey);
    addEventListener("resize", draw);
    draw();
} else {
    overlay.remove();
}
