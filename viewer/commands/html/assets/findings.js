// The verdict and the findings of `cutrace advise`.

function culpritItem(culprit) {
    const { name, source, range, operator, count, backward } = culprit;
    const { at_stake_ns: atStake, bytes_per_step: growth } = culprit;
    const stake = growth ? formatBytes(growth) : atStake && formatDuration(atStake);
    const where = [
        source,
        backward && "backward",
        !source?.includes(operator) && operator,
        range && !source?.includes(range) && `in ${range}`,
    ];
    return element(
        "li",
        { title: name },
        element("span", { class: "amount" }, stake),
        element("span", { class: "amount muted" }, `${formatCount(count)} ×`),
        element(
            "code",
            {},
            where.filter(Boolean).join(" · "),
            " ",
            element("span", { class: "muted" }, name),
        ),
    );
}

function findingItem(finding) {
    const {
        title,
        rule,
        evidence,
        remedy,
        culprits,
        at_stake_ns: atStake,
        at_stake_percent: percent,
    } = finding;
    const source = culprits[0]?.source ?? culprits[0]?.operator ?? culprits[0]?.range;
    const summary = element(
        "summary",
        {},
        element(
            "strong",
            { class: "amount", title: "The most that a fix could win" },
            atStake ? formatDuration(atStake) : "–",
        ),
        element("span", { class: "amount muted" }, atStake && formatPercent(percent)),
        meter([[percent, "failed"]]),
        element(
            "span",
            { class: "title" },
            element("strong", {}, title),
            element("code", { class: "muted" }, source),
        ),
    );
    const body = element(
        "div",
        { class: "body" },
        element("p", {}, evidence),
        element(
            "p",
            {},
            element("strong", {}, "What to change: "),
            remedy,
            " ",
            element("code", { class: "muted" }, rule),
        ),
        element("ul", {}, culprits.map(culpritItem)),
    );
    return element("li", {}, element("details", {}, summary, body));
}

function showFindings({ advice: { verdict, findings, hidden_finding_count: hidden }, steps }) {
    const title =
        verdict.bound === "unknown"
            ? "No verdict"
            : capitalised(verdict.bound.replace("gpu", "GPU"));
    fill(
        byId("verdict"),
        element("p", {}, element("strong", {}, title), verdict.evidence),
        verdict.doubts.map((doubt) => element("p", { class: "doubt" }, doubt)),
        steps.count && element("p", { class: "muted" }, steps.description),
        steps.startup && element("p", { class: "muted" }, steps.startup),
    );
    fill(byId("finding-list"), findings.map(findingItem));
    fill(
        byId("minor-findings"),
        hidden && [
            `${formatCount(hidden)} minor, under 1% each: `,
            element("code", {}, "cutrace advise --all"),
        ],
    );
    showSection("findings");
}
