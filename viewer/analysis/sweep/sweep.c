#include <malloc.h>

#include "analysis/sweep/private.h"
#include "base/stats.h"

enum {
    /* Each process in a scan has a block or two waiting in the merge. */
    MAX_PROCESSES_AT_ONCE = 32,

    /* A block is read when its first launch is due, and its work may run much later. If the merge
     * comes to hold more than this, a cursor takes over, which is slower but forgets and rereads.
     */
    MAX_MERGE_BYTES = 64 << 20,
    CURSOR_CHUNK_ITEMS = 4096,

    MAX_ARRIVALS = 16, /* chunks that may wait for the merge before their workers do too */
};

struct process_sweep {
    GArray *devices;       /* uint32_t: those that it has used so far */
    struct span_list open; /* for a device that it has yet to use */
};

struct sweep {
    struct run *run;
    const struct sweep_observer *observer;
    bool shares_scan; /* with observer->batch */
    struct row_reader reader;
    _Atomic int64_t *untimed_counts; /* by device */

    atomic_bool overflowed;
    GAsyncQueue *arrivals; /* struct chunk: not yet in the merge */

    GMutex lock; /* for the rest, and the observer */
    struct merge merge;
    struct device_sweep **devices;
    struct process_sweep *processes;
};

unsigned batch_event_set(const struct batch *batch)
{
    static const unsigned sets[TABLES_END] = {[TABLE_CALL] = CALL_EVENTS,
                                              [TABLE_GPU] = GPU_EVENTS,
                                              [TABLE_RANGE] = RANGE_EVENTS,
                                              [TABLE_MEMORY] = MEMORY_EVENTS,
                                              [TABLE_POLL] = POLL_EVENTS};
    return sets[batch->table];
}

static unsigned swept_events(const struct sweep *sweep)
{
    bool wants_host = sweep->observer->host_detail != HOST_DETAIL_NONE && sweep->run->has_gpu_rows;

    return GPU_EVENTS | (wants_host ? CALL_EVENTS | RANGE_EVENTS : 0);
}

static void merge_arrivals(struct sweep *sweep, int64_t settled)
{
    for (struct chunk *chunk; (chunk = g_async_queue_try_pop(sweep->arrivals));)
        merge_add(&sweep->merge, chunk);
    if (!sweep->overflowed)
        merge_until(&sweep->merge, settled);
    if (sweep->merge.bytes > MAX_MERGE_BYTES)
        sweep->overflowed = true;
}

static void count_untimed(struct sweep *sweep, const struct batch *batch)
{
    for (const struct gpu_row *work = batch->gpu; work < batch->gpu + batch->count; work++)
        if (!gpu_is_timed(work) && run_selects(sweep->run, batch->process, TABLE_GPU, work))
            sweep->untimed_counts[work->device]++;
}

static void sweep_batch(const struct batch *batch, void *data)
{
    struct sweep *sweep = data;

    if (sweep->shares_scan && sweep->observer->batch_events & batch_event_set(batch))
        sweep->observer->batch(batch, sweep->observer->data);
    if (batch->table == TABLE_GPU)
        count_untimed(sweep, batch);
    if (!(swept_events(sweep) & batch_event_set(batch)) || sweep->overflowed)
        return;

    struct chunk *chunk = chunk_of_batch(&sweep->reader, batch);
    if (!chunk)
        return;
    g_async_queue_push(sweep->arrivals, chunk);

    /* One worker merges while the others go on decoding. */
    if (g_async_queue_length(sweep->arrivals) > MAX_ARRIVALS)
        g_mutex_lock(&sweep->lock);
    else if (!g_mutex_trylock(&sweep->lock))
        return;
    merge_arrivals(sweep, batch->settled);
    g_mutex_unlock(&sweep->lock);
}

/* From now on the device hears what the process's threads do. */
static void link_device(struct sweep *sweep, struct process_sweep *process, uint32_t device)
{
    for (guint i = 0; i < process->devices->len; i++)
        if (g_array_index(process->devices, uint32_t, i) == device)
            return;
    g_array_append_val(process->devices, device);
    if (!sweep->devices[device])
        sweep->devices[device] = device_sweep_new(sweep->run, sweep->observer);
    for (size_t i = 0; i < process->open.count; i++)
        device_sweep_add_span(sweep->devices[device], &process->open.spans[i]);
}

static void take_work(const struct work *work, void *data)
{
    struct sweep *sweep = data;

    link_device(sweep, &sweep->processes[work->process], work->device);
    device_sweep_add_work(sweep->devices[work->device], work);
}

static void take_span(const struct host_span *span, void *data)
{
    struct sweep *sweep = data;
    struct process_sweep *process = &sweep->processes[span->process];

    span_list_add(&process->open, span, span->start);
    for (guint i = 0; i < process->devices->len; i++)
        device_sweep_add_span(sweep->devices[g_array_index(process->devices, uint32_t, i)], span);
}

/* Goes on from where the merge stopped. */
static void sweep_by_cursor(struct sweep *sweep, const struct query *query)
{
    int64_t resume = sweep->merge.done_until;

    merge_clear(&sweep->merge);
    g_autoptr(Cursor) cursor = cursor_open(sweep->run, query);
    for (const struct item *item = cursor_next(cursor); item;) {
        struct chunk *chunks[] = {chunk_new(false, CURSOR_CHUNK_ITEMS),
                                  chunk_new(true, CURSOR_CHUNK_ITEMS)};

        for (size_t i = 0; i < CURSOR_CHUNK_ITEMS && item; i++, item = cursor_next(cursor))
            if (item->time >= resume)
                chunk_add_item(chunks[item->table == TABLE_GPU], &sweep->reader, item);
        for (size_t i = 0; i < G_N_ELEMENTS(chunks); i++) {
            chunk_order_ties(chunks[i]);
            merge_add(&sweep->merge, chunks[i]);
        }
        merge_until(&sweep->merge, item ? item->time : INT64_MAX);
    }
}

static void sweep_process(struct sweep *sweep, const struct process *process)
{
    /* Work that the filters leave out is read too, or its time would pass for idle. */
    struct query own = {.process = process, .events = swept_events(sweep)};
    own.context = sweep->run->filtered ? own.events : 0;
    struct query shared = own;
    shared.events |= sweep->shares_scan ? sweep->observer->batch_events : 0;

    sweep->overflowed = false;
    sweep->merge.done_until = 0;
    run_scan(sweep->run, &shared, sweep_batch, sweep);
    merge_arrivals(sweep, INT64_MAX);
    if (sweep->overflowed)
        sweep_by_cursor(sweep, &own);
}

static void note_users(const struct batch *batch, void *data)
{
    _Atomic(const struct process *) *users = data; /* by device, after a mark for "shared" */

    for (size_t i = 0; i < batch->count; i++) {
        if (i && batch->gpu[i].device == batch->gpu[i - 1].device)
            continue;

        const struct process *other =
            atomic_exchange(&users[1 + batch->gpu[i].device], batch->process);
        if (other && other != batch->process)
            users[0] = other;
    }
}

static bool processes_share_a_device(struct run *run)
{
    g_autofree void *memory = g_new0(const struct process *, 1 + run->devices->len);
    _Atomic(const struct process *) *users = memory;

    run_scan(run, &(struct query){.context = GPU_EVENTS}, note_users, memory);
    return users[0] != NULL;
}

static void sweep_processes(struct sweep *sweep)
{
    struct run *run = sweep->run;
    const struct sweep_observer *observer = sweep->observer;
    bool one_by_one = run->processes->len > MAX_PROCESSES_AT_ONCE && !processes_share_a_device(run);

    sweep->shares_scan = observer->batch && !one_by_one && !run->filtered;
    if (observer->batch && !sweep->shares_scan)
        run_scan(run, &(struct query){.events = observer->batch_events}, observer->batch,
                 observer->data);
    if (!one_by_one)
        sweep_process(sweep, NULL);
    for (guint i = 0; one_by_one && i < run->processes->len; i++)
        sweep_process(sweep, run_process(run, i));
}

static struct breakdown *finish_devices(struct sweep *sweep)
{
    size_t count = sweep->run->devices->len;
    struct breakdown *breakdown = g_malloc0(sizeof *breakdown + count * sizeof(struct gpu_time));

    for (size_t i = 0; i < count; i++) {
        struct gpu_time *time = &breakdown->by_device[i];

        if (sweep->devices[i])
            device_sweep_finish(sweep->devices[i], time);
        time->untimed_count = sweep->untimed_counts[i];
        breakdown->active_devices += time->count > 0;
        add_fields_saturating(&breakdown->total, time, sizeof *time);
    }
    return breakdown;
}

struct breakdown *sweep_run(struct run *run, const struct sweep_observer *observer)
{
    g_autoptr(KernelClasses) kernel_classes = kernel_classes_new(run);
    g_autofree void *call_classes = g_malloc0(catalog_size(run->catalog, TABLE_STRING));
    g_autofree void *untimed_counts = g_new0(int64_t, run->devices->len);
    g_autofree struct device_sweep **devices = g_new0(struct device_sweep *, run->devices->len);
    g_autofree struct process_sweep *processes = g_new0(struct process_sweep, run->processes->len);
    g_autoptr(GPtrArray) heap = g_ptr_array_new();
    g_autoptr(GAsyncQueue) arrivals = g_async_queue_new();
    struct sweep sweep = {
        run,
        observer,
        .reader = {run, observer->host_detail, kernel_classes, call_classes, observer->periods},
        .untimed_counts = untimed_counts,
        .arrivals = arrivals,
        .merge = {heap, take_work, take_span, .data = &sweep},
        .devices = devices,
        .processes = processes};

    /* Chunks come and go by the megabyte, and fresh pages cost more than filling them. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);

    for (guint i = 0; i < run->processes->len; i++)
        processes[i].devices = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_mutex_init(&sweep.lock);
    sweep_processes(&sweep);
    g_mutex_clear(&sweep.lock);
    for (guint i = 0; i < run->processes->len; i++) {
        g_array_unref(processes[i].devices);
        span_list_clear(&processes[i].open);
    }
    return finish_devices(&sweep);
}
