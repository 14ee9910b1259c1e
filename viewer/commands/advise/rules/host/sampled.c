#include "commands/advise/rules/host/sampled.h"

#include "base/stats.h"

enum {
    FEWEST_SAMPLES = 3,
    LEAST_PERCENT = 3
};

bool sampled_cause_matters(const struct entry *entry G_GNUC_UNUSED,
                           const struct rule_totals *totals)
{
    const struct entry *sum = &totals->sum;
    int64_t steady_ns = sum->cost.at_stake_ns - sum->paused_ns;

    return (sum->sample_count >= FEWEST_SAMPLES || sum->is_exact) &&
           (percent_of(sum->cost.at_stake_ns, totals->span_ns) >= LEAST_PERCENT ||
            percent_of(steady_ns, totals->breakdown->total.span_ns) >= LEAST_PERCENT);
}

void sampled_evidence(struct finding *finding, const struct rule_totals *totals, const char *format,
                      ...)
{
    GString *text = g_string_new(NULL);
    int64_t count = totals->sum.sample_count;
    va_list arguments;

    va_start(arguments, format);
    g_string_vprintf(text, format, arguments);
    va_end(arguments);
    if (totals->sum.paused_ns)
        g_string_append_printf(text, " Of that, %s was in pauses between steps.",
                               TIME(totals->sum.paused_ns));
    if (count)
        g_string_append_printf(text, " This rests on %s sample%s.", COUNT(count), PLURAL(count));
    finding->evidence = g_string_free(text, FALSE);
}

const struct load_row *sampled_load(const struct rule_totals *totals)
{
    return &totals->samples->by_process[totals->heaviest->process].load;
}

int64_t claim_sampled(struct rule_costs *costs, const struct host_gap *gap, int64_t claimed_ns)
{
    const struct starved_part *part = gap->part;
    const struct host_activity *activity = &part->activity;
    const char *range = gap->range ? gap->range->name : "";
    /* Neither the holder of the GIL nor an imported stretch has to do with the next launch. */
    bool is_placed =
        activity->stack || activity->cause == CAUSE_GIL || (part->sample && !part->sample->state);
    struct entry *entry =
        is_placed
            ? costs_stack_entry(costs, activity->stack, activity->detail, range, gap->after->device)
            : costs_entry(costs, gap->after->site, activity->detail, range, gap->after->device);

    if (costs_count(costs, entry, gap->after->start, 0))
        entry->latest_ns = 0;
    add_saturating(&entry->latest_ns, claimed_ns);
    entry->longest_ns = MAX(entry->longest_ns, entry->latest_ns);
    entry->sample_count += part->sample_count;
    entry->is_exact |= part->is_exact;
    entry->process = gap->after->process;
    add_saturating(&entry->paused_ns, gap->starved ? 0 : claimed_ns);
    add_saturating(&entry->cost.total_ns, claimed_ns);
    return claim_gap(entry, gap, claimed_ns);
}
