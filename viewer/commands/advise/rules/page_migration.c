#include "commands/advise/rules/rule.h"

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    if (work->transfer != TRANSFER_MIGRATION)
        return 0;

    struct entry *entry = costs_work(costs, work);
    if (catalog_shape(costs->run->catalog, work->shape)->migration_cause == MIGRATION_EVICTION)
        entry->aside.count++;
    return claim_busy_time(entry, offered_ns);
}

/* Between two migrations with no kernel running, the host is taking page faults. */
static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    if (gap->before->transfer != TRANSFER_MIGRATION || gap->after->transfer != TRANSFER_MIGRATION ||
        gap->gap_ns > BRIEF_GAP_NS)
        return 0;
    return claim_gap(costs_entry_of(costs, gap->after), gap, offered_ns);
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    int64_t evictions = totals->sum.aside.count;

    finding->evidence =
        g_strdup_printf("%s migration%s moved %s of unified memory on demand, in %s. Whatever "
                        "touched a page stood still until it came. Brief gaps between them, in "
                        "which the host takes the faults, are at stake too.",
                        COUNT(cost->count), PLURAL(cost->count),
                        human_bytes((double)totals->sum.size).text, TIME(cost->total_ns));
    finding->remedy = g_strdup(
        evictions > cost->count / 10
            ? "Pages are being evicted, so the data does not fit the GPU. Work on it in parts that "
              "do, and fetch each with cudaMemPrefetchAsync."
            : "Move the data before it is used (cudaMemPrefetchAsync), initialise it on the GPU, "
              "and keep the host off it between kernels. Mark what both only read with "
              "cudaMemAdviseSetReadMostly.");
}

const struct rule rule_page_migration = {
    .name = "page-migration",
    .title = "Unified memory migrates on demand",
    .classes = CLASS_BIT(KERNEL_COPY),
    .ran = ran,
    .idled = idled,
    .explain = explain,
};
