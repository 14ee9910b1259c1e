#include <string.h>

#include "commands/advise/rules/rule.h"

enum {
    TIMES_USUAL = 20,
    SLOWEST_USUAL_LAUNCH_NS = 25000, /* in a short run, every launch may be a kernel's first */
};

static int64_t launching(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    if (work->kind != GPU_KERNEL)
        return 0;

    struct entry *entry =
        costs_entry(costs, work->site, run_text(costs->run, work->launch_call), NULL, work->device);
    costs_count(costs, entry, work->launch_start, work->launch_end - work->launch_start);
    return claim_busy_time(entry, offered_ns);
}

/* Calls that wait, copy or allocate take as long as there is to do, and have rules of their own. */
static int64_t idled(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    const struct host_span *call = gap->call;

    if (!call || call->call_class >= CALL_CLASS_SYNCHRONISE || span_duration(call) < LONG_CALL_NS)
        return 0;
    return claim_gap(costs_call(costs, call, gap->after->device), gap, offered_ns);
}

static bool launches_kernel(const char *call)
{
    return strstr(call, "Launch") && strstr(call, "Kernel");
}

static bool loads_code(const char *call)
{
    return strstr(call, "ModuleLoad") || strstr(call, "LibraryLoad") || strstr(call, "Link");
}

static double usual_ns(const struct rule_totals *totals, const char *call)
{
    double median = call_times_median(totals->call_times, call);

    return launches_kernel(call) ? MIN(median, SLOWEST_USUAL_LAUNCH_NS) : median;
}

static bool holds(const struct entry *entry, const struct rule_totals *totals)
{
    return loads_code(entry->name) ||
           (double)entry->cost.total_ns >=
               TIMES_USUAL * usual_ns(totals, entry->name) * (double)entry->cost.count;
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    const char *worst = totals->heaviest->name;
    g_autofree char *usual =
        g_strdup_printf(" A usual %s takes %s.", worst, TIME(usual_ns(totals, worst)));

    finding->evidence =
        g_strdup_printf("The GPU waited for %s call%s that took %s%s.%s", COUNT(cost->count),
                        PLURAL(cost->count), TIME((double)cost->total_ns / cost->count),
                        cost->count == 1 ? "" : " on average", loads_code(worst) ? "" : usual);
    finding->remedy = g_strdup(
        launches_kernel(worst) || loads_code(worst)
            ? "CUDA loads a kernel at its first use, and compiles it then if it was not built for "
              "this GPU. Warm up with every shape, or set CUDA_MODULE_LOADING=EAGER. If these are "
              "not first uses, the thread was descheduled or waited for another's CUDA call."
            : "Make a call that sets something up once, before the timed part. Otherwise the "
              "thread was descheduled, or waited for another's CUDA call.");
}

const struct rule rule_slow_calls = {
    .name = "slow-calls",
    .title = "Calls that take far longer than usual",
    .needs_call = true,
    .idled = idled,
    .launching = launching,
    .holds = holds,
    .fallback = &rule_starvation,
    .explain = explain,
};
