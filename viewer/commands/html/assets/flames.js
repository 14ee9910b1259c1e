// The flame graphs. Each is the SVG of `cutrace flame`, with its own script, in a frame.

// Arrows move among the frames that are wide enough for a label, and Enter zooms.
function addFlameKeys(svgDocument) {
    const frames = svgDocument.getElementById("frames");
    const labelled = () => [...frames.querySelectorAll("g:has(text)")];
    const send = (frame, type) => {
        const { left, bottom } = frame.getBoundingClientRect();
        frame.firstChild.dispatchEvent(
            new MouseEvent(type, { bubbles: true, clientX: left, clientY: bottom }),
        );
    };
    const focus = (frame) => {
        frame?.setAttribute("tabindex", "-1");
        frame?.focus();
        if (frame) send(frame, "mousemove");
    };
    frames.setAttribute("tabindex", "0");
    frames.addEventListener("keydown", (event) => {
        const { key, target } = event;
        const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[key];
        if (step) {
            event.preventDefault();
            focus(labelled()[labelled().indexOf(target) + step]);
        } else if (key === "Enter" && target !== frames) {
            send(target, "click");
            focus(frames.querySelector("g:not(.above)"));
        }
    });
}

// The SVG follows the system's theme by a media query; here it must follow the page's.
function matchTheme(frame) {
    const picture = frame.contentDocument;
    const darkRules = [...picture.styleSheets[0].cssRules].filter((rule) =>
        rule.conditionText?.includes("dark"),
    );
    const follow = () => {
        const { theme } = document.documentElement.dataset;
        for (const rule of darkRules) rule.media.mediaText = theme === "dark" ? "all" : "not all";
        picture.documentElement.style.colorScheme = theme;
    };
    addEventListener("themechange", follow);
    follow();
}

// A frame loaded from a URL would be out of this script's reach, so the SVG moves into an empty one.
// A parsed script never runs, hence the copy.
function mountFlame(frame, svg) {
    const picture = frame.contentDocument;
    const root = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    const script = picture.createElementNS(root.namespaceURI, "script");
    script.textContent = root.querySelector("script").textContent;
    picture.documentElement.replaceWith(root);
    root.append(script);

    const frames = picture.getElementById("frames");
    const grow = () => {
        const height =
            frames.getBoundingClientRect().bottom - root.getBoundingClientRect().top + 20;
        frame.style.height = `${Math.max(height, frame.clientHeight)}px`;
    };
    new MutationObserver(grow).observe(frames, { childList: true });
    grow();
    matchTheme(frame);
    addFlameKeys(picture);
}

function flameFrame({ measure, svg }) {
    if (!svg)
        return element(
            "p",
            { class: "muted" },
            "It is too large for this page. Draw it with cutrace flame.",
        );
    const onload = ({ target }) => mountFlame(target, svg);
    return element("iframe", {
        srcdoc: "<!DOCTYPE html>",
        title: `Flame graph of ${measure}`,
        onload,
    });
}

function showFlames({ flames }) {
    if (!flames.length) return;
    const open = (chosen) => {
        buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === chosen));
        fill(byId("flame-graph"), flameFrame(flames[chosen]));
    };
    const buttons = flames.map(({ measure }, i) =>
        element("button", { type: "button", onclick: () => open(i) }, measure),
    );
    fill(byId("flame-weights"), buttons);
    showSection("flame");
    open(0);
}
