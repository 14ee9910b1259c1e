#include "commands/advise/rules/host/sampled.h"

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct load_row *load = sampled_load(totals);
    bool is_paging = totals->heaviest->name == host_state_text(SAMPLE_PAGE_FAULT);
    g_autofree char *faults =
        is_paging ? g_strdup_printf(" The process had %s major faults.", COUNT(load->major_faults))
                  : g_strdup("");

    sampled_evidence(
        finding, totals,
        "The GPU ran out of work %s time%s, for up to %s, while the launching thread read, wrote "
        "or slept.%s",
        COUNT(finding->cost.count), PLURAL(finding->cost.count), TIME(totals->sum.longest_ns),
        faults);
    if (is_paging)
        finding->remedy = g_strdup("Read mapped files ahead of their use, on another thread, or "
                                   "give the job more memory.");
    else if (totals->heaviest->name == host_state_text(SAMPLE_SLEEP))
        finding->remedy = g_strdup("Remove the sleep, or give the GPU its next work before it.");
    else
        finding->remedy =
            g_strdup("Do it less often, or on another thread. For a checkpoint, copy the state to "
                     "the host and write "
                     "it in the background, as torch.distributed.checkpoint.async_save does.");
}

const struct rule rule_blocking_io = {
    .name = "blocking-io",
    .title = "The GPU waits for I/O or a sleep",
    SAMPLED_RULE(CAUSE_IO),
    .holds = sampled_cause_matters,
    .explain = explain,
};
