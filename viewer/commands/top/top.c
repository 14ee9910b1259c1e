#include "commands/top/top.h"

#include "base/stats.h"
#include "base/tally.h"

struct kernel_sums {
    int64_t count, total_ns;
};

struct taker {
    struct run *run;
    struct pulse *pulse;
    struct tally *kernels;
    int64_t *process_frontiers, *device_frontiers; /* where their busy time ends so far */
};

/* A live job's period ends a little before now, since events take that long to be written. */
static struct interval choose_period(const struct run *run, bool is_live, int64_t period_ns)
{
    int64_t end = run->end;

    if (is_live)
        end = MAX(run_now(run), run->end) - PULSE_LAG_NS;
    if (end <= run->start)
        end = run->end;
    return (struct interval){MAX(end - period_ns, run->start), end};
}

static bool starts_within(const struct event *event, struct interval period)
{
    return event->start >= period.first && event->start <= period.last;
}

static void add_busy(struct pulse_sums *sums, int64_t *frontier, struct interval part)
{
    sums->busy_ns += MAX(part.last - MAX(part.first, *frontier), 0);
    *frontier = MAX(*frontier, part.last);
}

static void add_work(struct taker *taker, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    struct pulse *pulse = taker->pulse;
    struct pulse_sums *own = &pulse->by_process[item->process->index];
    struct interval part = {MAX(work->start, pulse->period.first),
                            MIN(work->start + work->duration, pulse->period.last)};

    if (part.first > part.last)
        return;

    struct kernel_sums *sums =
        tally_at(taker->kernels, 0, TALLY_KEY(names_gpu_work(taker->run->names, work)));
    add_saturating(&sums->total_ns, part.last - part.first);
    add_busy(own, &taker->process_frontiers[item->process->index], part);
    add_busy(&pulse->by_device[work->device], &taker->device_frontiers[work->device], part);
    if (!starts_within(item->event, pulse->period))
        return;
    sums->count++;
    own->kernel_count += work->kind == GPU_KERNEL;
    add_saturating(&own->copied_bytes, work->kind == GPU_MEMCPY ? work->bytes : 0);
}

static void read_events(struct taker *taker)
{
    g_autoptr(Cursor) cursor =
        cursor_open(taker->run, &(struct query){.events = CALL_EVENTS | GPU_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        struct pulse_sums *own = &taker->pulse->by_process[item->process->index];

        if (item->table == TABLE_GPU) {
            add_work(taker, item);
        } else if (starts_within(item->event, taker->pulse->period)) {
            own->call_count++;
            own->failed_count += call_failed(item->call);
        }
    }
}

static GArray *list_kernels(struct tally *tally)
{
    GArray *kernels = g_array_new(FALSE, FALSE, sizeof(struct pulse_kernel));

    for (size_t row = 0, count = tally_finish(tally); row < count; row++) {
        const struct tally_key *key = tally_key(tally, row);
        const struct kernel_sums *sums = tally_value(tally, row);
        struct pulse_kernel kernel = {key ? key->part[0].text : CATALOG_OTHER, sums->count,
                                      sums->total_ns};
        g_array_append_val(kernels, kernel);
    }
    return kernels;
}

static GArray *list_threads(struct run *run, const struct pulse *pulse)
{
    g_autoptr(GArray) all = threads_activity(run);
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct thread_activity));

    for (guint i = 0; i < all->len; i++) {
        const struct thread_activity *thread = &g_array_index(all, struct thread_activity, i);
        bool is_recent = thread->call.start + thread->call.duration >= pulse->period.first;

        if ((thread->state != THREAD_AFTER_CALL || is_recent) &&
            (!pulse->alive_count || process_is_alive(run, thread->process)))
            g_array_append_val(threads, *thread);
    }
    return threads;
}

struct pulse *pulse_take(struct run *run, int64_t period_ns)
{
    static const struct tally_type of_sums = {.size = sizeof(struct kernel_sums)};
    struct pulse *pulse = g_new0(struct pulse, 1);
    g_autoptr(Tally) kernels = tally_new(&of_sums, TALLY_CAP, 1);
    g_autofree int64_t *process_frontiers = g_new0(int64_t, run->processes->len);
    g_autofree int64_t *device_frontiers = g_new0(int64_t, run->devices->len);

    for (guint i = 0; i < run->processes->len; i++)
        pulse->alive_count += process_is_alive(run, run_process(run, i));
    pulse->period = choose_period(run, pulse->alive_count, period_ns);
    pulse->by_process = g_new0(struct pulse_sums, run->processes->len);
    pulse->by_device = g_new0(struct pulse_sums, run->devices->len);
    pulse->threads = list_threads(run, pulse);
    read_events(&(struct taker){run, pulse, kernels, process_frontiers, device_frontiers});
    pulse->kernels = list_kernels(kernels);
    return pulse;
}

void pulse_free(struct pulse *pulse)
{
    if (!pulse)
        return;
    g_free(pulse->by_process);
    g_free(pulse->by_device);
    g_array_unref(pulse->kernels);
    g_array_unref(pulse->threads);
    g_free(pulse);
}
