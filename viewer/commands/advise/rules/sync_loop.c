#include "commands/advise/rules/rule.h"

static int64_t lapsed(struct ledger *ledger, const struct lapse *lapse, int64_t offered_ns)
{
    if (!lapse->stall || lapse->stall->call.call_class != CALL_CLASS_SYNCHRONISE)
        return 0;
    return claim_stall(ledger, lapse, offered_ns);
}

static void explain(const struct dossier *dossier G_GNUC_UNUSED, struct finding *finding)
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
    .lapsed = lapsed,
    .holds = entry_recurs,
    .heir = &rule_starvation,
    .explain = explain,
};
