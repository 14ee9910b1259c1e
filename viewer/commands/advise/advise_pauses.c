#include "base/intervals.h"
#include "commands/advise/advise_private.h"

struct pause_sweep {
    const GPtrArray *periods;
    struct rule_costs *costs_by_rule;
    struct starvation_divider *divider;
};

static bool is_judged(const GPtrArray *periods, const struct work *work)
{
    return intervals_find(periods->pdata[work->process], work->launch_start);
}

/* A checkpoint waits for a disk, and an evaluation or a new epoch for a DataLoader. */
static bool matters_in_a_pause(enum host_cause cause, int64_t gap_ns)
{
    return cause == CAUSE_IO || (cause == CAUSE_DATA_LOADING && gap_ns >= ROUTINE_WORK_NS);
}

static void gpu_starved(const struct starved_piece *piece, void *data)
{
    const struct pause_sweep *sweep = data;
    const struct starvation *whole = piece->whole;

    if (interval_length(whole->time) <= BRIEF_GAP_NS ||
        (is_judged(sweep->periods, whole->before) && is_judged(sweep->periods, whole->after)))
        return;

    const GArray *parts = starvation_divide(sweep->divider, piece);
    for (guint i = 0; i < parts->len; i++) {
        const struct starved_part *part = &g_array_index(parts, struct starved_part, i);
        /* Not `starved`, so that none of it passes to another rule. */
        struct host_gap gap = {whole->before, whole->after, .range = piece->open[HOST_RANGE],
                               .part = part};

        if (!matters_in_a_pause(part->activity.cause, interval_length(whole->time)))
            continue;
        for (size_t rule = 0; advice_rules[rule]; rule++)
            if (advice_rules[rule]->cause == part->activity.cause)
                advice_rules[rule]->idled(&sweep->costs_by_rule[rule], &gap, part->ns);
    }
}

static bool has_cause_within(const struct thread_samples *thread, struct interval time)
{
    for (guint i = samples_from(thread, time.first);
         i < thread->samples->len && sample_at(thread, i)->start < time.last; i++)
        if (matters_in_a_pause(sample_at(thread, i)->activity->cause, interval_length(time)))
            return true;
    return false;
}

int64_t advise_on_pauses(struct run *run, const GPtrArray *periods,
                         struct rule_costs *costs_by_rule)
{
    const struct host_samples *samples = costs_by_rule->samples;
    g_autoptr(GPtrArray) extents = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    bool is_worth_a_sweep = false;

    for (guint i = 0; i < periods->len; i++) {
        const GArray *own = periods->pdata[i];
        const struct interval *period = (const struct interval *)own->data;
        const struct thread_samples *thread = samples->by_process[i].main;

        g_ptr_array_add(extents, intervals_new());
        if (own->len)
            g_array_append_vals(extents->pdata[i],
                                &(struct interval){period[0].first, period[own->len - 1].last}, 1);
        for (guint j = 1; thread && j < own->len; j++)
            is_worth_a_sweep |=
                has_cause_within(thread, (struct interval){period[j - 1].last, period[j].first});
    }
    if (!is_worth_a_sweep)
        return 0;

    struct pause_sweep sweep = {periods, costs_by_rule, starvation_divider_new(samples)};
    g_autofree struct breakdown *breakdown =
        sweep_run(run, &(struct sweep_observer){&sweep, HOST_DETAIL_COARSE, .starved = gpu_starved,
                                                .periods = extents});
    starvation_divider_free(sweep.divider);
    return breakdown->total.span_ns;
}
