#include "commands/top/top.h"

#include "base/stats.h"
#include "base/tally.h"

struct kernel_sums {
    int64_t count, total_ns;
};

struct snapshot_builder {
    struct run *run;
    struct snapshot *snapshot;
    struct tally *kernels;
    int64_t *process_busy_ends, *device_busy_ends; /* where their busy time ends so far */
};

/* A live job's period ends a little before now, since events take that long to be written. */
static struct interval choose_period(const struct run *run, bool is_live, int64_t period_ns)
{
    int64_t end = run->end;

    if (is_live)
        end = MAX(run_now(run), run->end) - SNAPSHOT_LAG_NS;
    if (end <= run->start)
        end = run->end;
    return (struct interval){MAX(end - period_ns, run->start), end};
}

static bool starts_within(const struct event *event, struct interval period)
{
    return event->start >= period.first && event->start <= period.last;
}

static void add_busy(struct snapshot_sums *sums, int64_t *busy_end, struct interval part)
{
    sums->busy_ns += MAX(part.last - MAX(part.first, *busy_end), 0);
    *busy_end = MAX(*busy_end, part.last);
}

static void add_work(struct snapshot_builder *builder, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    struct snapshot *snapshot = builder->snapshot;
    struct snapshot_sums *own = &snapshot->by_process[item->process->index];
    struct interval part = {MAX(work->start, snapshot->period.first),
                            MIN(work->start + work->duration, snapshot->period.last)};

    if (part.first > part.last)
        return;

    struct kernel_sums *sums =
        tally_at(builder->kernels, 0, TALLY_KEY(names_gpu_work(builder->run->names, work)));
    add_saturating(&sums->total_ns, part.last - part.first);
    add_busy(own, &builder->process_busy_ends[item->process->index], part);
    add_busy(&snapshot->by_device[work->device], &builder->device_busy_ends[work->device], part);
    if (!starts_within(item->event, snapshot->period))
        return;
    sums->count++;
    own->kernel_count += work->kind == GPU_KERNEL;
    add_saturating(&own->copied_bytes, work->kind == GPU_MEMCPY ? work->bytes : 0);
}

static void read_events(struct snapshot_builder *builder)
{
    g_autoptr(Cursor) cursor =
        cursor_open(builder->run, &(struct query){.events = CALL_EVENTS | GPU_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        struct snapshot_sums *own = &builder->snapshot->by_process[item->process->index];

        if (item->table == TABLE_GPU) {
            add_work(builder, item);
        } else if (starts_within(item->event, builder->snapshot->period)) {
            own->call_count++;
            own->failed_count += call_failed(item->call);
        }
    }
}

static GArray *list_kernels(struct tally *tally)
{
    GArray *kernels = g_array_new(FALSE, FALSE, sizeof(struct snapshot_kernel));

    for (size_t row = 0, count = tally_finish(tally); row < count; row++) {
        const struct tally_key *key = tally_key(tally, row);
        const struct kernel_sums *sums = tally_value(tally, row);
        struct snapshot_kernel kernel = {key ? key->part[0].text : CATALOG_OTHER, sums->count,
                                         sums->total_ns};
        g_array_append_val(kernels, kernel);
    }
    return kernels;
}

static GArray *list_threads(struct run *run, const struct snapshot *snapshot)
{
    g_autoptr(GArray) all = threads_activity(run, true);
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct thread_activity));

    for (guint i = 0; i < all->len; i++) {
        const struct thread_activity *thread = &g_array_index(all, struct thread_activity, i);
        bool is_recent = thread->call.start + thread->call.duration >= snapshot->period.first;
        /* Threads other than the main one are idle as a matter of course. */
        bool is_stuck = thread->sample.state && thread->call.thread == thread->process->row.pid;

        if ((thread->state != THREAD_AFTER_CALL || is_recent || is_stuck) &&
            (!snapshot->alive_count || process_is_alive(run, thread->process)))
            g_array_append_val(threads, *thread);
    }
    return threads;
}

struct snapshot *snapshot_take(struct run *run, int64_t period_ns)
{
    static const struct tally_type of_sums = {.size = sizeof(struct kernel_sums)};
    struct snapshot *snapshot = g_new0(struct snapshot, 1);
    g_autoptr(Tally) kernels = tally_new(&of_sums, TALLY_CAP, 1);
    g_autofree int64_t *process_busy_ends = g_new0(int64_t, run->processes->len);
    g_autofree int64_t *device_busy_ends = g_new0(int64_t, run->devices->len);

    for (guint i = 0; i < run->processes->len; i++)
        snapshot->alive_count += process_is_alive(run, run_process(run, i));
    snapshot->period = choose_period(run, snapshot->alive_count, period_ns);
    snapshot->by_process = g_new0(struct snapshot_sums, run->processes->len);
    snapshot->by_device = g_new0(struct snapshot_sums, run->devices->len);
    snapshot->threads = list_threads(run, snapshot);
    read_events(
        &(struct snapshot_builder){run, snapshot, kernels, process_busy_ends, device_busy_ends});
    snapshot->kernels = list_kernels(kernels);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    g_free(snapshot->by_process);
    g_free(snapshot->by_device);
    g_array_unref(snapshot->kernels);
    g_array_unref(snapshot->threads);
    g_free(snapshot);
}
