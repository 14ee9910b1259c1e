#include "commands/advise/rules/rule.h"

static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    const struct host_span *call = gap->call;

    if (call && (call->call_class == CALL_CLASS_ALLOCATE || call->call_class == CALL_CLASS_FREE))
        return claim_gap(costs_call(costs, call, gap->after->device), gap, offered_ns);
    /* Freeing also waits for the GPU. */
    if (gap->stall && gap->stall->call.call_class == CALL_CLASS_FREE)
        return claim_stall(costs, gap, offered_ns);
    return 0;
}

/* A cache that fills during warm-up has stopped allocating by the middle of the run. */
static bool holds(const struct entry *entry, const struct rule_totals *totals)
{
    return entry_recurs(entry, totals) &&
           entry->last_kernel > totals->devices[entry->device].kernels / 2;
}

static void explain(const struct rule_totals *totals G_GNUC_UNUSED, struct finding *finding)
{
    finding->evidence = g_strdup_printf(
        "The GPU waited for %s calls that allocate or free memory, which go on after warm-up.",
        COUNT(finding->cost.count));
    finding->remedy = g_strdup(
        "Allocate once and reuse the buffers, or use a pool (cudaMallocAsync): cudaFree waits for "
        "the whole GPU. In PyTorch, look for empty_cache() or for memory that is nearly full.");
}

const struct rule rule_allocation_loop = {
    .name = "allocation-loop",
    .title = "Allocation in a loop",
    .needs_call = true,
    .idled = idled,
    .holds = holds,
    .fallback = &rule_starvation,
    .explain = explain,
};
