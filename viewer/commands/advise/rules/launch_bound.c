#include "commands/advise/rules/rule.h"

enum {
    SHORT_WORK_NS = 100000,
    MANY = 32,
};

static bool is_short_launch(const struct work *work)
{
    return work_duration(work) <= SHORT_WORK_NS && work->launch_class != CALL_CLASS_GRAPH_LAUNCH;
}

static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    const struct work *before = gap->before, *after = gap->after;

    if (gap->gap_ns > BRIEF_GAP_NS || !is_short_launch(before) || !is_short_launch(after) ||
        (before->kind == GPU_MEMCPY && after->kind == GPU_MEMCPY))
        return 0;

    struct entry *entry = costs_entry(costs, after->site, NULL, NULL, after->device);
    costs_count(costs, entry, after->start, work_duration(after));
    return claim_gap(entry, gap, offered_ns);
}

/* A long run is spread over many sites. */
static bool holds(const struct entry *entry G_GNUC_UNUSED, const struct rule_totals *totals)
{
    return totals->sum.cost.count >= MANY;
}

static void explain(const struct rule_totals *totals G_GNUC_UNUSED, struct finding *finding)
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
    .idled = idled,
    .holds = holds,
    .fallback = &rule_starvation,
    .explain = explain,
};
