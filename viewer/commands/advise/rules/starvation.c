#include <fnmatch.h>

#include "base/stats.h"
#include "commands/advise/rules/host/sampled.h"

static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    if (!gap->starved)
        return 0;
    if (gap->part && gap->part->activity.stack)
        return claim_sampled(costs, gap, offered_ns);

    /* The empty name says that no range was open, whatever the launch was in. */
    struct entry *entry = costs_entry(costs, gap->call ? gap->call->site : gap->after->site,
                                      gap->call ? gap->call->name : NULL,
                                      gap->range ? gap->range->name : "", gap->after->device);
    costs_count(costs, entry, gap->after->start, 0);
    add_saturating(&entry->cost.total_ns, offered_ns);
    return claim_busy_time(entry, offered_ns);
}

static const char *remedy_for(const char *range)
{
    static const struct {
        const char *glob, *remedy;
    } known[] = {
        {"enumerate(DataLoader)*", "Give the DataLoader more workers (num_workers, "
                                   "persistent_workers=True), or make its transforms cheaper."},
        {"Optimizer.zero_grad*", "Use zero_grad(set_to_none=True)."},
        {"Optimizer.step*", "Use the optimizer's fused=True or foreach=True form if it has one, "
                            "and keep its state on the GPU."},
        {"DistributedDataParallel.forward",
         "If the wait comes before the model's first kernel, it is DDP's broadcast of the buffers: "
         "pass broadcast_buffers=False if they need not be shared. Otherwise try torch.compile."},
        {"*CompileProgram*",
         "Compile once, before the timed part, or keep a cache of what was compiled."},
    };

    for (size_t i = 0; range && i < G_N_ELEMENTS(known); i++)
        if (!fnmatch(known[i].glob, range, 0))
            return known[i].remedy;
    return "Make that host code faster, or move it off the launching thread, as prefetching does.";
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    sampled_evidence(
        finding, totals,
        "The GPU ran out of work %s time%s, for no reason that another finding gives. Each wait is "
        "charged to %sthe call that was open, or else to the launch that ended it.",
        COUNT(finding->cost.count), PLURAL(finding->cost.count),
        totals->sum.sample_count ? "the lines that were sampled in it, or to " : "");
    finding->remedy =
        g_strconcat(remedy_for(finding->range),
                    totals->sum.sample_count
                        ? " 'cutrace flame --weight idle --steady' shows all that the host did."
                        : " 'cutrace report gaps' shows more of what the host did.",
                    NULL);
}

const struct rule rule_starvation = {
    .name = "starvation",
    .title = "The GPU waits for host code",
    .by_range = true,
    .counts_waits = true,
    .idled = idled,
    .explain = explain,
};
