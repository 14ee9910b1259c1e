// Building the page. Text only ever enters it as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);

// element("p", {class: "muted", onclick: f}, "text", child). Anything false or empty is left out.
function element(tag, attributes = {}, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
        else if (name === "style") Object.assign(made.style, value);
        else if (value) made.setAttribute(name, value);
    }
    return fill(made, children);
}

function fill(parent, ...children) {
    parent.replaceChildren();
    for (const child of children.flat(Infinity)) if (child) parent.append(child);
    return parent;
}

const linkButton = (label, onclick) =>
    element("button", { type: "button", class: "link", onclick }, label);

// A bar of parts, each [percent, the name of a colour, an optional title].
function meter(parts) {
    const part = ([percent, colour, title]) =>
        element("i", {
            title,
            style: { width: `${clamp(percent, 0, 100)}%`, background: `var(--${colour})` },
        });
    return element("span", { class: "meter" }, parts.map(part));
}

function fillLegend(id, entries) {
    const entry = ({ label, colour }) =>
        element("li", {}, element("i", { style: { background: `var(--${colour})` } }), label);
    fill(byId(id), entries.map(entry));
}

// Sections are hidden until they have something to show.
function showSection(id) {
    const section = byId(id);
    const title = section.querySelector("h2");
    section.hidden = false;
    if (title) byId("contents").append(element("a", { href: `#${id}` }, title.textContent));
}

function showTooltip(event, ...children) {
    const tooltip = fill(byId("tooltip"), children);
    tooltip.hidden = false;
    tooltip.style.left = tooltip.style.top = 0;
    const { width, height } = tooltip.getBoundingClientRect();
    const below = event.clientY + 18;
    tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 20)}px`;
    tooltip.style.top = `${below + height < innerHeight ? below : event.clientY - height - 10}px`;
}

function hideTooltip() {
    byId("tooltip").hidden = true;
}

const themeValue = (name) =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Follows the system until the button is pressed.
function setUpTheme() {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const choose = (dark) => {
        document.documentElement.dataset.theme = dark ? "dark" : "light";
        byId("theme").setAttribute("aria-pressed", dark);
        dispatchEvent(new Event("themechange"));
    };
    choose(system.matches);
    system.addEventListener("change", () => choose(system.matches));
    byId("theme").addEventListener("click", () =>
        choose(document.documentElement.dataset.theme !== "dark"),
    );
}
