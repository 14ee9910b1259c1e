#include "commands/advise/rules/host/sampled.h"

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    sampled_evidence(
        finding, totals,
        "The GPU ran out of work while the launching thread waited for the GIL. The lines "
        "are those of the threads that held it.");
    finding->remedy =
        g_strdup("Move that thread's work to another process, or into code that releases the GIL. "
                 "A shorter sys.setswitchinterval() makes each wait shorter.");
}

const struct rule rule_gil_contention = {
    .name = "gil-contention",
    .title = "Another thread holds the GIL",
    SAMPLED_RULE(CAUSE_GIL),
    .holds = sampled_cause_matters,
    .explain = explain,
};
