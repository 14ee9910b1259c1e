#include "analysis/steps/gpu_work.h"

#include "base/intervals.h"

struct charging {
    struct process_steps *own;

    GMutex lock; /* for the rest, and the steps' sums */
    struct gpu_extent *extents;
    struct interlude *interludes;
    struct coverage *busy; /* by step */
    GArray *unsettled;     /* guint: the steps whose coverage holds intervals */
};

/* Neighbouring rows of a batch that have one step, or lie before one step. */
struct share {
    guint step;
    struct interval launches; /* the times at which others of the same share may be launched */
    int64_t count;
    struct gpu_extent extent;
    struct interlude interlude;
    size_t first_busy, busy_count; /* in the batch's intervals */
};

static struct share share_at(const struct process_steps *own, int64_t time, size_t first_busy)
{
    guint index = steps_first_ending_after(own, time);
    const struct step *step = step_at(own, MIN(index, own->steps->len - 1));
    int64_t end = index < own->steps->len ? step->start + step->host_ns : INT64_MAX;

    return (struct share){index, {time, end}, .first_busy = first_busy};
}

static void add_work(struct share *share, const struct step *step, const struct gpu_row *work,
                     struct interval *busy)
{
    int64_t end = work->start + work->duration;

    if (!work->launch_call || work->launch_start < step->start) {
        share->extent.backlog_end = MAX(share->extent.backlog_end, end);
        share->interlude.launches += work->launch_call != 0;
        add_saturating(&share->interlude.bytes, work->launch_call ? MAX(work->bytes, 0) : 0);
        return;
    }
    share->count++;
    if (!gpu_is_timed(work))
        return;
    busy[share->first_busy + share->busy_count++] = (struct interval){work->start, end};
    share->extent.last = MAX(share->extent.last, end);
}

static void add_share(struct charging *charging, const struct share *share,
                      const struct interval *busy, int64_t settled)
{
    struct gpu_extent *extent = &charging->extents[share->step];
    struct interlude *interlude = &charging->interludes[share->step];
    struct coverage *coverage = &charging->busy[share->step];

    step_at(charging->own, share->step)->gpu_count += share->count;
    extent->last = MAX(extent->last, share->extent.last);
    extent->backlog_end = MAX(extent->backlog_end, share->extent.backlog_end);
    interlude->launches += share->interlude.launches;
    add_saturating(&interlude->bytes, share->interlude.bytes);
    if (!share->busy_count)
        return;
    if (!coverage->pending)
        g_array_append_val(charging->unsettled, share->step);
    coverage_add(coverage, busy + share->first_busy, share->busy_count, settled);
}

/* Forgets the intervals of the steps whose work so far can overlap none that is yet to come. */
static void settle(struct charging *charging, int64_t settled)
{
    for (guint i = charging->unsettled->len; i-- > 0;) {
        guint step = g_array_index(charging->unsettled, guint, i);

        if (charging->extents[step].last > settled)
            continue;
        step_at(charging->own, step)->gpu_busy_ns = coverage_finish(&charging->busy[step]);
        g_array_remove_index_fast(charging->unsettled, i);
    }
}

static void charge_batch(const struct batch *batch, void *data)
{
    struct charging *charging = data;
    const struct process_steps *own = charging->own;
    g_autofree struct interval *busy = g_new(struct interval, batch->count);
    g_autofree struct share *shares = g_new(struct share, batch->count + 1);
    struct share *share = shares;

    *share = share_at(own, INT64_MAX, 0);
    for (const struct gpu_row *work = batch->gpu; work < batch->gpu + batch->count; work++) {
        int64_t launched = work->launch_call ? work->launch_start : work->start;

        if (launched < share->launches.first || launched >= share->launches.last) {
            share[1] = share_at(own, launched, share->first_busy + share->busy_count);
            share++;
        }
        if (share->step < own->steps->len)
            add_work(share, step_at(own, share->step), work, busy);
    }

    g_mutex_lock(&charging->lock);
    for (const struct share *each = shares; each <= share; each++)
        if (each->step < own->steps->len)
            add_share(charging, each, busy, batch->settled);
    settle(charging, batch->settled);
    g_mutex_unlock(&charging->lock);
}

void steps_charge_gpu_work(struct process_steps *own, struct run *run,
                           const struct process *process, struct gpu_extent *extents,
                           struct interlude *interludes)
{
    g_autofree struct coverage *busy = g_new0(struct coverage, own->steps->len);
    g_autoptr(GArray) unsettled = g_array_new(FALSE, FALSE, sizeof(guint));
    struct charging charging = {own, .extents = extents, interludes, busy, unsettled};

    g_mutex_init(&charging.lock);
    run_scan(run, &(struct query){.events = GPU_EVENTS, .process = process}, charge_batch,
             &charging);
    g_mutex_clear(&charging.lock);
    settle(&charging, INT64_MAX);
}
