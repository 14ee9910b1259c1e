#include "commands/advise/rules/rule.h"

enum {
    MANY = 32
};

/* A size of 0 is unknown. */
static bool is_tiny_copy(const struct work *work)
{
    return work->kind == GPU_MEMCPY && work->bytes > 0 && work->bytes < TINY_COPY_BYTES &&
           work->launch_class != CALL_CLASS_GRAPH_LAUNCH && work->launch_call;
}

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    return is_tiny_copy(work) ? claim_busy_time(costs_work(costs, work), offered_ns) : 0;
}

/* Between two of them, unless the host went off to do something else. */
static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    const struct work *copy = gap->after;

    if (!is_tiny_copy(copy) || !is_tiny_copy(gap->before) || gap->gap_ns > BRIEF_GAP_NS ||
        copy->site != gap->before->site)
        return 0;
    return claim_gap(costs_entry_of(costs, copy), gap, offered_ns);
}

static bool holds(const struct entry *entry, const struct rule_totals *totals G_GNUC_UNUSED)
{
    return entry->cost.count >= MANY;
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;

    finding->evidence = g_strdup_printf(
        "%s copies moved %s each on average. At that size a copy is all overhead.",
        COUNT(cost->count), human_bytes((double)totals->sum.size / (double)cost->count).text);
    finding->remedy = g_strdup("Pack the values into one buffer and copy that, keep them on the "
                               "GPU, or pass them as a kernel's arguments.");
}

const struct rule rule_tiny_copies = {
    .name = "tiny-copies",
    .title = "Many tiny copies",
    .classes = CLASS_BIT(KERNEL_COPY),
    .ran = ran,
    .idled = idled,
    .holds = holds,
    .fallback = &rule_starvation,
    .explain = explain,
};
