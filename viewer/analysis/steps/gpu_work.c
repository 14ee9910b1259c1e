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
    int64_t count;
    struct gpu_extent extent;
    struct interlude interlude;
    const struct interval *busy;
    size_t busy_count;
};

/* Takes the rows from `work` on that belong with it, and returns the one after them. */
static const struct gpu_row *fill_share(struct share *out, const struct process_steps *own,
                                        const struct gpu_row *work, const struct gpu_row *end,
                                        struct interval *busy)
{
    int64_t from = gpu_launch_time(work);
    struct share share = {steps_first_ending_after(own, from), .busy = busy};
    const struct step *step = share.step < own->steps->len ? step_at(own, share.step) : NULL;
    int64_t start = step ? step->start : INT64_MAX,
            until = step ? start + step->host_ns : INT64_MAX;

    for (; work < end && gpu_launch_time(work) >= from && gpu_launch_time(work) < until; work++) {
        struct interval time = {work->start, work->start + work->duration};

        if (!work->launch_call || work->launch_start < start) {
            share.extent.backlog_end = MAX(share.extent.backlog_end, time.last);
            share.interlude.launches += work->launch_call != 0;
            add_saturating(&share.interlude.bytes, work->launch_call ? MAX(work->bytes, 0) : 0);
            continue;
        }
        share.count++;
        if (!gpu_is_timed(work))
            continue;
        busy[share.busy_count++] = time;
        share.extent.last = MAX(share.extent.last, time.last);
    }
    *out = share;
    return work;
}

static void add_share(struct charging *charging, const struct share *share, int64_t settled)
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
    coverage_add(coverage, share->busy, share->busy_count, settled);
}

struct settled_step {
    struct step *step;
    struct coverage busy;
};

/* Takes the intervals of the steps whose work so far can overlap none that is yet to come. */
static GArray *take_settled(struct charging *charging, int64_t settled)
{
    GArray *taken = g_array_new(FALSE, FALSE, sizeof(struct settled_step));

    for (guint i = charging->unsettled->len; i-- > 0;) {
        guint index = g_array_index(charging->unsettled, guint, i);
        struct settled_step step = {step_at(charging->own, index), charging->busy[index]};

        if (charging->extents[index].last > settled)
            continue;
        g_array_append_val(taken, step);
        charging->busy[index] = (struct coverage){0};
        g_array_remove_index_fast(charging->unsettled, i);
    }
    return taken;
}

/* This is half of the work, so it is done outside the lock. Frees the array. */
static void add_busy_times(GArray *taken)
{
    for (guint i = 0; i < taken->len; i++) {
        struct settled_step *settled = &g_array_index(taken, struct settled_step, i);
        __atomic_fetch_add(&settled->step->gpu_busy_ns, coverage_finish(&settled->busy),
                           __ATOMIC_RELAXED);
    }
    g_array_unref(taken);
}

static void charge_batch(const struct batch *batch, void *data)
{
    struct charging *charging = data;
    const struct process_steps *own = charging->own;
    g_autofree struct interval *busy = g_new(struct interval, batch->count);
    g_autofree struct share *shares = g_new(struct share, batch->count);
    struct interval *room = busy;
    size_t count = 0;

    for (const struct gpu_row *work = batch->gpu, *end = work + batch->count; work < end; count++) {
        work = fill_share(&shares[count], own, work, end, room);
        room += shares[count].busy_count;
    }

    g_mutex_lock(&charging->lock);
    for (size_t i = 0; i < count; i++)
        if (shares[i].step < own->steps->len)
            add_share(charging, &shares[i], batch->settled);

    GArray *taken = batch->continues ? NULL : take_settled(charging, batch->settled);
    g_mutex_unlock(&charging->lock);
    if (taken)
        add_busy_times(taken);
}

void steps_charge_gpu_work(struct process_steps *own, struct run *run,
                           const struct process *process, struct gpu_extent *extents,
                           struct interlude *interludes)
{
    g_autofree struct coverage *busy = g_new0(struct coverage, own->steps->len);
    g_autoptr(GArray) unsettled = g_array_new(FALSE, FALSE, sizeof(guint));
    struct charging charging = {own, .extents = extents, interludes, busy, unsettled};
    struct query query = {GPU_EVENTS, .process = process, .gpu_columns = COLUMN_BIT(gpu, bytes)};

    g_mutex_init(&charging.lock);
    run_scan(run, &query, charge_batch, &charging);
    g_mutex_clear(&charging.lock);
    add_busy_times(take_settled(&charging, INT64_MAX));
}
