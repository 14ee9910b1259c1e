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

static int64_t ran(struct ledger *ledger, const struct work *work, int64_t offered_ns)
{
    return is_tiny_copy(work) ? claim_busy_time(ledger_work(ledger, work), offered_ns) : 0;
}

/* Between two of them, unless the host went off to do something else. */
static int64_t lapsed(struct ledger *ledger, const struct lapse *lapse, int64_t offered_ns)
{
    const struct work *copy = lapse->after;

    if (!is_tiny_copy(copy) || !is_tiny_copy(lapse->before) || lapse->gap_ns > BRIEF_GAP_NS ||
        copy->site != lapse->before->site)
        return 0;
    return claim_lapse(ledger_entry_of(ledger, copy), lapse, offered_ns);
}

static bool holds(const struct entry *entry, const struct dossier *dossier G_GNUC_UNUSED)
{
    return entry->cost.count >= MANY;
}

static void explain(const struct dossier *dossier, struct finding *finding)
{
    const struct cost *cost = &finding->cost;

    finding->evidence = g_strdup_printf(
        "%s copies moved %s each on average. At that size a copy is all overhead.",
        COUNT(cost->count), human_bytes((double)dossier->sum.size / (double)cost->count).text);
    finding->remedy = g_strdup("Pack the values into one buffer and copy that, keep them on the "
                               "GPU, or pass them as a kernel's arguments.");
}

const struct rule rule_tiny_copies = {
    .name = "tiny-copies",
    .title = "Many tiny copies",
    .classes = CLASS_BIT(KERNEL_COPY),
    .ran = ran,
    .lapsed = lapsed,
    .holds = holds,
    .heir = &rule_starvation,
    .explain = explain,
};
