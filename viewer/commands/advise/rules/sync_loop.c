#include "commands/advise/rules/rule.h"

static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    if (!gap->stall || gap->stall->call.call_class != CALL_CLASS_SYNCHRONISE)
        return 0;
    return claim_stall(costs, gap, offered_ns);
}

static void explain(const struct rule_totals *totals G_GNUC_UNUSED, struct finding *finding)
{
    const struct cost *cost = &finding->cost;

    finding->evidence = g_strdup_printf(
        "%s synchronisations held the host, for %s, until the GPU had run dry. Only the GPU's "
        "wait for new work is at stake.",
        COUNT(cost->count), TIME(cost->total_ns));
    finding->remedy = g_strdup(
        "Launch the next work before waiting, order streams with events, or wait less often. In "
        "PyTorch, .item(), .cpu(), nonzero(), a tensor in an `if` and .to() without "
        "non_blocking=True all synchronise.");
}

const struct rule rule_sync_loop = {
    .name = "sync-loop",
    .title = "Synchronisation that drains the GPU",
    .needs_call = true,
    .idled = idled,
    .holds = entry_recurs,
    .fallback = &rule_starvation,
    .explain = explain,
};
