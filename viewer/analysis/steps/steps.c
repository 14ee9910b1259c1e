/* How long each step took, and which are warm-up or outliers. */
#include "analysis/steps/steps.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/steps/gpu_work.h"
#include "base/intervals.h"
#include "base/order.h"

enum {
    FEWEST_FOR_OUTLIERS = 3,
    LATE_WARMUP_STEPS = 4,
    LATE_WARMUP_RATIO = 3,
};

/* A step stands out if it is this far from the median both in share and in robust deviations. */
#define NOTABLE_SHARE 0.1
#define NOTABLE_DEVIATIONS 3.5
#define DEVIATION_PER_MAD 1.4826

struct steps *steps_new(size_t process_count)
{
    struct steps *steps = g_malloc0(sizeof *steps + process_count * sizeof *steps->by_process);

    steps->process_count = process_count;
    steps->loops = g_array_new(FALSE, FALSE, sizeof(struct loop_summary));
    for (size_t i = 0; i < process_count; i++) {
        steps->by_process[i].steps = g_array_new(FALSE, FALSE, sizeof(struct step));
        steps->by_process[i].steady_periods = intervals_new();
    }
    return steps;
}

void steps_free(struct steps *steps)
{
    if (!steps)
        return;
    for (size_t i = 0; i < steps->process_count; i++) {
        g_array_unref(steps->by_process[i].steps);
        g_array_unref(steps->by_process[i].steady_periods);
        stats_clear(&steps->by_process[i].steady);
    }
    g_array_unref(steps->loops);
    g_free(steps->definition);
    g_free(steps);
}

guint steps_first_ending_after(const struct process_steps *own, int64_t time)
{
    guint low = 0, high = own->steps->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (step_at(own, middle)->start + step_at(own, middle)->host_ns <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct step *steps_holding(const struct steps *steps, const struct process *process,
                                 enum table table, const void *row)
{
    const struct process_steps *own = &steps->by_process[process->index];
    struct host_place place = {.time = ((const struct event *)row)->start};

    if (table == TABLE_GPU && !event_host_place(table, row, &place))
        return NULL;

    guint index = steps_first_ending_after(own, place.time);
    return index < own->steps->len && step_at(own, index)->start <= place.time ? step_at(own, index)
                                                                               : NULL;
}

int64_t steps_whole_count(const struct process_steps *own)
{
    int64_t count = 0;

    for (guint i = 0; i < own->steps->len; i++)
        count += step_at(own, i)->kind != STEP_PARTIAL;
    return count;
}

/* The host may be many steps ahead of the GPU. So a step's clock runs from when the one before it
 * was done on both, to when it is; back to back, the times add up to the time that passed. */
static void time_steps(struct process_steps *own, const struct gpu_extent *extents)
{
    int64_t previous_done = 0;

    for (guint i = 0; i < own->steps->len; i++) {
        struct step *step = step_at(own, i);
        int64_t done = MAX(step->start + step->host_ns, extents[i].last);
        bool gpu_trails = extents[i].last > step->start + step->host_ns;
        int64_t begun = MAX(step->start, previous_done);
        bool follows = i && step_at(own, i - 1)->number + 1 == step->number;

        if (gpu_trails && extents[i].backlog_end < done)
            begun = MAX(begun, MIN(extents[i].backlog_end, done - step->gpu_busy_ns));
        step->step_ns = MAX(done - begun, 0);
        step->gap_ns = follows ? begun - previous_done : -1;
        previous_done = MAX(previous_done, done);
        if (step->kind != STEP_PARTIAL)
            own->steady_end = previous_done;
    }
}

static int by_time(const void *left, const void *right)
{
    const struct step *a = *(struct step *const *)left, *b = *(struct step *const *)right;

    return compare_int64(a->step_ns, b->step_ns);
}

/* Exact, since a threshold of 1% may hang on it. */
static double median_of(struct step *const *steps, size_t count)
{
    if (!count)
        return 0;

    g_autofree struct step **sorted = g_memdup2(steps, count * sizeof *steps);
    qsort(sorted, count, sizeof *sorted, by_time);

    const struct step *below = sorted[(count - 1) / 2], *above = sorted[count / 2];
    return (below->step_ns + above->step_ns) / 2.0;
}

/* The first steps that are notably slower than the later half. A compiler or a graph capture may
 * wait a few steps before it takes its time, so a very slow one among those counts too. */
static size_t count_warmup(struct step *const *steps, size_t count)
{
    double settled = median_of(steps + count / 2, count - count / 2);
    size_t warmup = 0;

    for (size_t i = 0; i < MIN(count / 4, LATE_WARMUP_STEPS); i++)
        if (steps[i]->step_ns > LATE_WARMUP_RATIO * settled)
            warmup = i + 1;
    while (warmup < count / 2 && steps[warmup]->step_ns > settled * (1 + NOTABLE_SHARE))
        warmup++;
    return warmup;
}

static int64_t mark_outliers(struct step *const *steps, size_t count, double median)
{
    struct stats deviations = {0};
    int64_t outliers = 0;

    for (size_t i = 0; i < count; i++)
        stats_add(&deviations, llround(fabs(steps[i]->step_ns - median)));

    double usual = DEVIATION_PER_MAD * stats_quantile(&deviations, 0.5);
    double bound = MAX(NOTABLE_DEVIATIONS * usual, NOTABLE_SHARE * median);
    for (size_t i = 0; i < count && count >= FEWEST_FOR_OUTLIERS; i++) {
        if (fabs(steps[i]->step_ns - median) <= bound)
            continue;
        steps[i]->kind = steps[i]->step_ns > median ? STEP_SLOW : STEP_FAST;
        outliers++;
    }
    stats_clear(&deviations);
    return outliers;
}

/* A prefill takes as long as its prompts are, and is no slow decode. */
static void set_prefill_apart(struct process_steps *own)
{
    g_autofree struct step **prefills = g_new(struct step *, own->steps->len + 1);
    size_t count = 0;
    bool decodes = false;

    for (guint i = 0; i < own->steps->len; i++) {
        struct step *step = step_at(own, i);
        if (step->kind == STEP_PARTIAL)
            continue;
        decodes |= step->phase == PHASE_DECODE;
        if (step->phase == PHASE_PREFILL)
            prefills[count++] = step;
    }
    own->prefill_count = decodes ? (int64_t)count : 0;
    own->prefill_median_ns = median_of(prefills, own->prefill_count);
}

static void judge(struct process_steps *own, int64_t warmup)
{
    g_autofree struct step **whole = g_new(struct step *, own->steps->len + 1);
    size_t count = 0;

    for (guint i = 0; i < own->steps->len; i++)
        if (step_at(own, i)->kind != STEP_PARTIAL && !step_is_set_apart(own, step_at(own, i)))
            whole[count++] = step_at(own, i);

    size_t first =
        warmup == WARMUP_AUTOMATIC ? count_warmup(whole, count) : MIN((size_t)warmup, count);
    for (size_t i = 0; i < count; i++)
        if (i < first)
            whole[i]->kind = STEP_WARMUP;
        else
            stats_add(&own->steady, whole[i]->step_ns);
    own->warmup_count = first;
    own->median_ns = median_of(whole + first, count - first);
    own->outlier_count = mark_outliers(whole + first, count - first, own->median_ns);
}

/* A profiler that is stopped just after a step has begun the next. A filter may hide the work of a
 * whole step, so with one the step must be brief too. */
static void mark_empty_last_step(struct process_steps *own, const struct run *run)
{
    if (own->steps->len < 2)
        return;

    struct step *last = step_at(own, own->steps->len - 1);
    const struct step *before = last - 1;
    if (!last->gpu_count && before->gpu_count &&
        (!run->filtered || last->host_ns < before->host_ns / 10))
        last->kind = STEP_PARTIAL;
}

void steps_measure(struct steps *steps, struct run *run, int64_t warmup)
{
    for (size_t i = 0; i < steps->process_count; i++) {
        struct process_steps *own = &steps->by_process[i];
        if (!own->steps->len)
            continue;

        g_autofree struct gpu_extent *extents = g_new0(struct gpu_extent, own->steps->len);
        g_autofree struct interlude *interludes = g_new0(struct interlude, own->steps->len);
        steps_charge_gpu_work(own, run, run_process(run, i), extents, interludes);
        mark_empty_last_step(own, run);
        time_steps(own, extents);
        set_prefill_apart(own);
        judge(own, warmup);
        steady_state_find(own, interludes);
    }
}
