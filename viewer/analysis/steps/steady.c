/* The steady state: the steps after warm-up and the time between them, but for the pauses. */
#include "analysis/steps/search.h"
#include "base/intervals.h"

static struct interlude usual_interlude(const struct interlude *interludes, guint count)
{
    struct stats launches = {0}, bytes = {0};

    /* What comes before the first step is start-up. */
    for (guint i = 1; i < count; i++) {
        stats_add(&launches, interludes[i].launches);
        stats_add(&bytes, interludes[i].bytes);
    }

    struct interlude usual = {(int64_t)stats_quantile(&launches, 0.5),
                              (int64_t)stats_quantile(&bytes, 0.5)};
    stats_clear(&launches);
    stats_clear(&bytes);
    return usual;
}

void steady_state_find(struct process_steps *own, const struct interlude *interludes)
{
    struct interlude usual = usual_interlude(interludes, own->steps->len);
    struct interval *period = NULL;

    for (guint i = 0; i < own->steps->len; i++) {
        const struct step *step = step_at(own, i);
        struct interval host = {step->start, step->start + step->host_ns};

        if (!step_is_steady(step)) {
            period = NULL;
            continue;
        }
        if (!step_is_set_apart(own, step)) {
            add_saturating(&own->steady_busy_ns, step->gpu_busy_ns);
            own->steady_gpu_count += step->gpu_count;
        }
        if (period && interlude_is_pause(interludes[i], usual)) {
            own->pause_count++;
            own->pause_ns += MAX(step->gap_ns, 0);
            period = NULL;
        }
        if (period) {
            period->last = host.last;
            continue;
        }
        g_array_append_val(own->steady_periods, host);
        period = &g_array_index(own->steady_periods, struct interval, own->steady_periods->len - 1);
    }
}

const struct process_steps *steps_slowest(const struct steps *steps)
{
    const struct process_steps *slowest = NULL;

    for (const struct process_steps *own = steps->by_process;
         own < steps->by_process + steps->process_count; own++)
        if (own->steady.count && (!slowest || own->median_ns > slowest->median_ns))
            slowest = own;
    return slowest;
}

struct interval steps_steady_extent(const struct steps *steps)
{
    struct interval extent = {INT64_MAX, 0};

    for (size_t i = 0; i < steps->process_count; i++) {
        const GArray *periods = steps->by_process[i].steady_periods;
        if (!periods->len)
            continue;
        extent.first = MIN(extent.first, g_array_index(periods, struct interval, 0).first);
        extent.last = MAX(extent.last, steps->by_process[i].steady_end);
    }
    return extent;
}

static void free_periods(void *periods)
{
    g_array_unref(periods);
}

GPtrArray *steps_steady_periods(const struct steps *steps)
{
    GPtrArray *all = g_ptr_array_new_with_free_func(free_periods);
    struct interval extent = steps_steady_extent(steps);

    for (size_t i = 0; i < steps->process_count; i++) {
        GArray *periods = g_array_copy(steps->by_process[i].steady_periods);

        /* A process with no steps of its own works alongside those that have. */
        if (!periods->len)
            g_array_append_val(periods, extent);
        if (steps->is_full)
            g_array_index(periods, struct interval, periods->len - 1).last = INT64_MAX;
        g_ptr_array_add(all, periods);
    }
    return all;
}
