#include "base/stats.h"
#include "commands/advise/rules/host/sampled.h"

enum {
    LEAST_PERCENT = 10 /* any machine makes a thread wait now and then */
};

static bool holds(const struct entry *entry, const struct rule_totals *totals)
{
    return sampled_cause_matters(entry, totals) &&
           percent_of(totals->sum.cost.at_stake_ns, totals->breakdown->total.span_ns) >=
               LEAST_PERCENT;
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct load_row *load = sampled_load(totals);
    g_autoptr(GString) limits = g_string_new(NULL);

    if (load->cores)
        g_string_printf(limits, " The process may use %s core%s, ", COUNT(load->cores),
                        PLURAL(load->cores));
    if (load->quota)
        g_string_append_printf(
            limits, "and its cgroup's quota of %.3g throttled it for %s in all, over its cores.",
            (double)load->quota / 1000, TIME(load->throttled));
    else if (load->cores)
        g_string_append(limits, "with no quota.");
    sampled_evidence(
        finding, totals,
        "The GPU ran out of work while the launching thread was ready to run but had no core.%s",
        limits->str);
    finding->remedy = g_strdup(load->throttled >= finding->cost.at_stake_ns / 2
                                   ? "Raise the container's CPU limit, or spend less of it: lower "
                                     "num_workers and OMP_NUM_THREADS."
                                   : "Give the job more cores (--cpus-per-task, taskset), or run "
                                     "less beside it: lower num_workers and "
                                     "OMP_NUM_THREADS, and look for other processes on its cores.");
}

const struct rule rule_cpu_starved = {
    .name = "cpu-starved",
    .title = "The launching thread waits for a core",
    SAMPLED_RULE(CAUSE_CPU),
    .holds = holds,
    .explain = explain,
};
