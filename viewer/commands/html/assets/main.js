// Unpacks the data and shows each section. document.c joins the scripts into one module, this one last.

async function unpack(base64) {
    const packed = atob(base64);
    const bytes = new Uint8Array(packed.length);
    for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
    return new Response(
        new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
    ).json();
}

class Report {
    constructor(data) {
        Object.assign(this, data);
        this.isReduced = this.timeline.slice_count < this.timeline.event_count;
    }

    short(text) {
        return this.short_texts[text] ?? this.texts[text];
    }

    // For each text, whether its whole or its short form holds `query`, in any case.
    matching(query) {
        this.folded ??= this.texts.map((text, i) =>
            `${text}\n${this.short_texts[i] ?? ""}`.toLowerCase(),
        );
        query = query.toLowerCase();
        return this.folded.map((text) => text.includes(query));
    }
}

function showReport(report) {
    const names = new Set(report.timeline.events.name.slice(1));
    const links = {
        has: (name) => names.has(name),
        reveal: (name) => timeline.reveal(name),
        showPeriod: (start, duration) => timeline?.showPeriod(start, duration),
    };
    showOverview(report);
    showFindings(report);
    const timeline = showTimeline(report);
    showFlames(report);
    showMemory(report);
    showRanks(report, links);
    showTables(report, links);
}

setUpTheme();
try {
    showReport(new Report(await unpack(byId("data").textContent)));
    byId("status").hidden = true;
} catch (error) {
    byId("status").textContent =
        `This report cannot be shown (${error.message}). Make it again with cutrace html.`;
    throw error;
}
