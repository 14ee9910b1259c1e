#include "commands/advise/rules/rule.h"

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    if (work->transfer != TRANSFER_COPY || (work->bytes && work->bytes < TINY_COPY_BYTES) ||
        !offered_ns)
        return 0;
    return claim_busy_time(costs_work(costs, work), offered_ns);
}

/* An upload at start-up has nothing to run beside, and matters only if it decides the verdict. */
static bool holds(const struct entry *entry, const struct rule_totals *totals)
{
    return entry_recurs(entry, totals) || totals->bound == BOUND_COPY;
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    double bytes = (double)totals->sum.size;

    finding->evidence = g_strdup_printf(
        "%s cop%s moved %s in %s, at %s. What is at stake is the part with no kernel beside it.",
        COUNT(cost->count), cost->count == 1 ? "y" : "ies", human_bytes(bytes).text,
        TIME(cost->total_ns), human_rate(1e9 * bytes / (double)MAX(cost->total_ns, 1)).text);
    finding->remedy = g_strdup(
        "Copy the next piece from pinned memory on another stream while this one computes. Or move "
        "less: keep data on the GPU, and send it in its smallest type and convert it there.");
}

const struct rule rule_exposed_copies = {
    .name = "exposed-copies",
    .title = "Copies with no compute beside them",
    .classes = CLASS_BIT(KERNEL_COPY),
    .ran = ran,
    .holds = holds,
    .explain = explain,
};
