#include "base/stats.h"
#include "commands/advise/rules/rule.h"

enum {
    LONG_KERNEL_NS = 50000 /* a shorter one would gain little from more blocks */
};

/* 128 blocks on 132 multiprocessors is a sound tiling. */
#define MOST_USED 0.75

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    if (work_duration(work) < LONG_KERNEL_NS || !offered_ns)
        return 0;

    const int64_t *grid = catalog_shape(costs->run->catalog, work->shape)->grid;
    double blocks = (double)grid[0] * (double)MAX(grid[1], 1) * (double)MAX(grid[2], 1);
    double multiprocessors = (double)run_device(costs->run, work->device)->row.multiprocessors;
    if (blocks <= 0 || blocks > MOST_USED * multiprocessors)
        return 0;

    struct entry *entry = costs_work(costs, work);
    int64_t unused_ns = (int64_t)((double)offered_ns * (1 - blocks / multiprocessors));
    add_saturating(&entry->aside.total_ns, offered_ns);
    entry->size = (int64_t)MIN(blocks, INT32_MAX);
    return claim_busy_time(entry, MIN(unused_ns, offered_ns));
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    const struct entry *worst = totals->heaviest;

    finding->evidence =
        g_strdup_printf("%s kernel%s ran alone for %s, and left multiprocessors empty. The "
                        "costliest had %s block%s for %s multiprocessors.",
                        COUNT(cost->count), PLURAL(cost->count), TIME(totals->sum.aside.total_ns),
                        COUNT(worst->size), PLURAL(worst->size),
                        COUNT(run_device(totals->run, worst->device)->row.multiprocessors));
    finding->remedy = g_strdup("Split the work over more blocks (smaller tiles, a split reduction, "
                               "a larger batch), or run independent kernels on other streams.");
}

const struct rule rule_small_grid = {
    .name = "small-grid",
    .title = "Grids too small for the GPU",
    .classes = CLASS_BIT(KERNEL_COMPUTE) | CLASS_BIT(KERNEL_FP32_MATMUL) |
               CLASS_BIT(KERNEL_UNALIGNED_MATMUL),
    .ran = ran,
    .explain = explain,
};
