#include "commands/advise/rules/host/sampled.h"

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    sampled_evidence(finding, totals,
                     "The GPU ran out of work during %s collection%s. The longest pause was %s.",
                     COUNT(finding->cost.count), PLURAL(finding->cost.count),
                     TIME(totals->sum.longest_ns));
    finding->remedy = g_strdup(
        "Call gc.freeze() once the model and data are set up, so that collections pass over them. "
        "Collect less often: drop calls of gc.collect(), or raise gc.set_threshold().");
}

const struct rule rule_gc_pause = {
    .name = "gc-pause",
    .title = "Python's garbage collector holds up the GPU",
    SAMPLED_RULE(CAUSE_GC),
    .holds = sampled_cause_matters,
    .explain = explain,
};
