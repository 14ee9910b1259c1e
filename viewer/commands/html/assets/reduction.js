// The notice over a reduced timeline: what was merged, and how to see it.

function showReduction(report, view) {
    const { event_count: events, slice_count: slices, grain_ns: grain, spared } = report.timeline;
    const command = element("code");
    const update = () =>
        (command.textContent = sliceCommand(report, Math.floor(view.from), Math.ceil(view.to)));
    const cause = grain
        ? `neighbours shorter than ${formatDuration(grain)} are merged`
        : "some that overlap are merged";
    const showSpared = () => view.show(spared.from, spared.to);
    fill(
        byId("reduction"),
        element(
            "p",
            {},
            `The timeline draws ${formatCount(events)} events as ${formatCount(slices)} slices: ${cause}`,
            grain &&
                spared.to > spared.from && [
                    ", except in ",
                    linkButton(
                        `${formatDuration(spared.to - spared.from)} from the middle of the run`,
                        showSpared,
                    ),
                ],
            ". Every total on this page is still exact.",
        ),
        element("p", {}, "For full detail, zoom in and run ", command),
    ).hidden = false;
    view.addEventListener("change", update);
    update();
}
