#include "commands/advise/rules/rule.h"

/* In bytes a nanosecond, over the PCIe generation that came with the GPU's. */
static int64_t pinned_rate(const struct run *run, uint32_t device)
{
    int64_t major = compute_major(run, device);

    return major >= 9 ? 50 : major == 8 || !major ? 24 : 12;
}

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    if (work->bytes < TINY_COPY_BYTES || !work_is_pageable_copy(costs->run, work))
        return 0;

    int64_t excess = work_duration(work) - work->bytes / pinned_rate(costs->run, work->device);
    return claim_busy_time(costs_work(costs, work), CLAMP(excess, 0, offered_ns));
}

static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    struct stall *stall = gap->stall;

    if (!stall || !stall->pageable_copy || stall->call.call_class != CALL_CLASS_ASYNC_COPY)
        return 0;

    int64_t claimed = MIN(offered_ns, stall->unspent_ns);
    stall->unspent_ns -= claimed;
    return claim_gap(
        costs_entry(costs, stall->call.site, stall->pageable_copy, NULL, gap->after->device), gap,
        claimed);
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    double bytes = (double)totals->sum.size;

    finding->evidence = g_strdup_printf(
        "%s copies moved %s to or from pageable memory in %s, at %s; the stake assumes %s if "
        "pinned. Such a copy holds up its caller, even an asynchronous one.",
        COUNT(cost->count), human_bytes(bytes).text, TIME(cost->total_ns),
        human_rate(1e9 * bytes / (double)MAX(cost->total_ns, 1)).text,
        human_rate(1e9 * (double)pinned_rate(totals->run, totals->heaviest->device)).text);
    finding->remedy =
        g_strdup("Use pinned host memory (cudaMallocHost; in PyTorch pin_memory=True and "
                 "non_blocking=True), "
                 "and copy the next batch on another stream while this one computes.");
}

const struct rule rule_pageable_copy = {
    .name = "pageable-copy",
    .title = "Copies through pageable memory",
    .classes = CLASS_BIT(KERNEL_COPY),
    .ran = ran,
    .needs_call = true,
    .idled = idled,
    .holds = entry_recurs,
    .fallback = &rule_starvation,
    .explain = explain,
};
