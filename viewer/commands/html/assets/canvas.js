// What the charts over time share: a sharp canvas, an axis, and dragging.

// Calls paint(context, width, height), in CSS pixels, whenever the canvas's size or the theme
// changes. Returns a function that asks for it at the next frame.
function painter(canvas, paint) {
    let requested = false;
    const draw = () => {
        const { clientWidth: width, clientHeight: height } = canvas;
        const context = canvas.getContext("2d");
        requested = false;
        canvas.width = Math.round(width * devicePixelRatio);
        canvas.height = Math.round(height * devicePixelRatio);
        context.scale(devicePixelRatio, devicePixelRatio);
        context.font = `11px ${themeValue("sans")}`;
        context.textBaseline = "middle";
        if (width && height) paint(context, width, height);
    };
    new ResizeObserver(draw).observe(canvas);
    addEventListener("themechange", draw);
    return () => {
        if (!requested) requestAnimationFrame(draw);
        requested = true;
    };
}

// The least of 1, 2, 5, 10, 20... that is at least `least`.
function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
    return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

// Round times between `from` and `to`, each with its x and label.
function timeTicks({ from, to }, width) {
    const step = roundStep(((to - from) * 110) / width);
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => {
        const time = (first + i) * step;
        return {
            x: Math.round(((time - from) * width) / (to - from)),
            label: formatTime(time, step),
        };
    });
}

const pointerX = (canvas, event) => event.clientX - canvas.getBoundingClientRect().left;
const timeAt = ({ from, to }, canvas, x) =>
    from + clamp(x / canvas.clientWidth, 0, 1) * (to - from);

// Tells a drag from a click. begin(x) returns {move(x), end(x)}; either may be missing.
function onDrag(canvas, { begin, click, hover }) {
    const SLACK = 4;
    let pressedAt = null;
    let drag = null;
    canvas.addEventListener("pointerdown", (event) => {
        if (event.button) return;
        pressedAt = pointerX(canvas, event);
        canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
        const x = pointerX(canvas, event);
        if (pressedAt === null) return hover?.(event);
        if (Math.abs(x - pressedAt) > SLACK) drag ??= begin(pressedAt);
        hideTooltip();
        drag?.move?.(x);
    });
    const release = (event) => {
        if (drag) drag.end?.(pointerX(canvas, event));
        else if (pressedAt !== null && event.type === "pointerup") click?.(event);
        pressedAt = drag = null;
    };
    canvas.addEventListener("pointerup", release);
    canvas.addEventListener("pointercancel", release);
    canvas.addEventListener("pointerleave", hideTooltip);
}

// The stretch of time in view, which the timeline and the strips above it show together.
class View extends EventTarget {
    static NARROWEST = 100;

    constructor(from, to) {
        super();
        this.whole = { from, to: Math.max(to, from + View.NARROWEST) };
        Object.assign(this, this.whole);
    }

    get span() {
        return this.to - this.from;
    }

    show(from, to) {
        const span = clamp(to - from, View.NARROWEST, this.whole.to - this.whole.from);
        this.from = clamp((from + to - span) / 2, this.whole.from, this.whole.to - span);
        this.to = this.from + span;
        this.dispatchEvent(new Event("change"));
    }

    showAll() {
        this.show(this.whole.from, this.whole.to);
    }

    // Keeps `pivot` where it is on the screen.
    zoom(factor, pivot = (this.from + this.to) / 2) {
        factor = Math.max(factor, View.NARROWEST / this.span);
        this.show(pivot - (pivot - this.from) * factor, pivot + (this.to - pivot) * factor);
    }

    pan(by) {
        this.show(this.from + by, this.to + by);
    }
}
