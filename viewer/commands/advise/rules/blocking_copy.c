#include "commands/advise/rules/rule.h"

/* An asynchronous call stalls too if its memory is pageable; a large copy is then pageable-copy's.
 */
static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    const struct stall *stall = gap->stall;

    if (!stall || (stall->call.call_class != CALL_CLASS_BLOCKING_COPY &&
                   stall->call.call_class != CALL_CLASS_ASYNC_COPY))
        return 0;
    return claim_stall(costs, gap, offered_ns);
}

static void explain(const struct rule_totals *totals G_GNUC_UNUSED, struct finding *finding)
{
    const struct cost *cost = &finding->cost;

    finding->evidence = g_strdup_printf(
        "%s copies or memsets held the host, for %s, until the GPU had run dry. Only the GPU's "
        "wait for new work is at stake.",
        COUNT(cost->count), TIME(cost->total_ns));
    finding->remedy = g_strdup(
        "Copy asynchronously, with pinned memory, and read a result a step later or only every so "
        "often. In PyTorch, look for .item(), .cpu() and .to() without non_blocking=True.");
}

const struct rule rule_blocking_copy = {
    .name = "blocking-copy",
    .title = "Blocking copies that drain the GPU",
    .needs_call = true,
    .idled = idled,
    .holds = entry_recurs,
    .fallback = &rule_starvation,
    .explain = explain,
};
