// Numbers as people read them, in the same form as on the terminal.

const formatCount = (count) => count.toLocaleString("en-US");

// Three figures, in the first of `units` that needs no more.
function scaled(value, units) {
    let unit = 0;
    for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
    const size = Math.abs(value);
    return `${value.toFixed(!unit || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

function formatDuration(ns) {
    const seconds = Math.round(ns / 1e9);
    const minutes = Math.round(seconds / 60);
    const pair = (whole, large, small) =>
        `${Math.floor(whole / 60)}${large} ${String(whole % 60).padStart(2, "0")}${small}`;
    if (seconds < 120) return scaled(ns, ["ns", "µs", "ms", "s"]);
    return seconds < 3600 ? pair(seconds, "m", "s") : pair(minutes, "h", "m");
}

// A point in the run, with as many digits as tell apart two that are `step` from each other.
function formatTime(ns, step = 1) {
    const inSeconds = Math.abs(ns) >= 1e9 || step >= 1e8;
    const digits = Math.max((inSeconds ? 9 : 6) - Math.floor(Math.log10(Math.max(step, 1))), 0);
    return inSeconds ? `${(ns / 1e9).toFixed(digits)} s` : `${(ns / 1e6).toFixed(digits)} ms`;
}

const formatBytes = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"]);
const formatPercent = (percent) =>
    percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
const percentOf = (part, whole) => (whole > 0 ? (100 * part) / whole : 0);
const counted = (count, one, many = `${one}s`) =>
    `${formatCount(count)} ${count === 1 ? one : many}`;
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (values) => values.reduce((total, value) => total + value, 0);
