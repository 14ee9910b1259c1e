#include "analysis/rules/rule.h"
#include "analysis/stats.h"

static int64_t lapsed(struct ledger *ledger, const struct lapse *lapse, int64_t offered_ns)
{
    if (!lapse->starved)
        return 0;

    /* The empty name says that no range was open, whatever the launch was in. */
    struct entry *entry =
        ledger_entry(ledger, lapse->after->site, NULL, lapse->range ? lapse->range->name : "",
                     lapse->after->device);
    ledger_count(ledger, entry, lapse->after->start, 0);
    add_saturating(&entry->cost.total_ns, offered_ns);
    return claim_busy_time(entry, offered_ns);
}

static void explain(const struct dossier *dossier G_GNUC_UNUSED, struct finding *finding)
{
    finding->evidence = g_strdup_printf(
        "The GPU had nothing to do for %s that no other finding explains, while the host was in "
        "the ranges below or on its way to those lines.",
        TIME(finding->cost.total_ns));
    finding->remedy = g_strdup(
        "Make that host code faster, or move it off the launching thread (data loader workers, "
        "prefetching). 'cutrace report gaps' shows the operators and calls that it was in.");
}

const struct rule rule_starvation = {
    .name = "starvation",
    .title = "The GPU waits for other host work",
    .by_place = true,
    .lapsed = lapsed,
    .explain = explain,
};
