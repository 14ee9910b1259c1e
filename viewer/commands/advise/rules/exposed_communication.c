#include "commands/advise/rules/rule.h"

static bool exposed(struct rule_costs *costs, const struct exposure *exposure)
{
    const struct work *work = &exposure->collective;
    struct entry *entry = costs_entry_of(costs, work);

    costs_count(costs, entry, work->start, work_duration(work));
    claim_busy_time(entry, exposure->awaited_ns);
    return true;
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct gpu_time *time = &totals->breakdown->total;

    finding->evidence = g_strdup_printf(
        "Collectives ran for %s with no compute beside them. What is at stake is the part during "
        "which the next work, or the host, was already waiting for them.",
        TIME(time->exposed_collective_ns));
    finding->remedy = g_strdup(
        "Start them earlier and wait for them later (async_op=True, prefetching), or send less "
        "(BF16). A collective also waits for the slowest rank: 'cutrace report ranks' compares "
        "them.");
}

const struct rule rule_exposed_communication = {
    .name = "exposed-communication",
    .title = "Communication that holds up compute",
    .exposed = exposed,
    .explain = explain,
};
