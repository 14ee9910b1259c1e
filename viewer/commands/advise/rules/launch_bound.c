#include "commands/advise/rules/rule.h"

enum {
    SHORT_WORK_NS = 100000,
    MANY = 32,
};

static bool is_short_launch(const struct work *work)
{
    return work_duration(work) <= SHORT_WORK_NS && work->launch_class != CALL_CLASS_GRAPH_LAUNCH;
}

static int64_t lapsed(struct ledger *ledger, const struct lapse *lapse, int64_t offered_ns)
{
    const struct work *before = lapse->before, *after = lapse->after;

    if (lapse->gap_ns > BRIEF_GAP_NS || !is_short_launch(before) || !is_short_launch(after) ||
        (before->kind == GPU_MEMCPY && after->kind == GPU_MEMCPY))
        return 0;

    struct entry *entry = ledger_entry(ledger, after->site, NULL, NULL, after->device);
    ledger_count(ledger, entry, after->start, work_duration(after));
    return claim_lapse(entry, lapse, offered_ns);
}

/* A long run is spread over many sites. */
static bool holds(const struct entry *entry G_GNUC_UNUSED, const struct dossier *dossier)
{
    return dossier->sum.cost.count >= MANY;
}

static void explain(const struct dossier *dossier G_GNUC_UNUSED, struct finding *finding)
{
    const struct cost *cost = &finding->cost;

    finding->evidence = g_strdup_printf(
        "%s short operations each started as soon as they were launched. On average the GPU "
        "waited %s for one, and ran it in %s.",
        COUNT(cost->count), TIME((double)cost->at_stake_ns / cost->count),
        TIME((double)cost->total_ns / cost->count));
    finding->remedy = g_strdup(
        "Replay the sequence as a CUDA graph (torch.compile(mode=\"reduce-overhead\"), "
        "cudaStreamBeginCapture), fuse kernels, or give each more work with a larger batch.");
}

const struct rule rule_launch_bound = {
    .name = "launch-bound",
    .title = "Launching takes longer than the kernels",
    .by_place = true,
    .lapsed = lapsed,
    .holds = holds,
    .heir = &rule_starvation,
    .explain = explain,
};
