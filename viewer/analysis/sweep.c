#include <malloc.h>
#include <stdatomic.h>

#include "analysis/stats.h"
#include "analysis/sweep_private.h"
#include "run/intervals.h"

enum {
    /* Each process in a scan has a block or two waiting in the merge. */
    MAX_PROCESSES_AT_ONCE = 32,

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
    struct kernel_classes *kernel_classes;
    atomic_uchar *call_classes;      /* by name: the class plus one, or 0 until it is asked for */
    _Atomic int64_t *untimed_counts; /* by device */

    GAsyncQueue *arrivals; /* struct chunk: not yet in the merge */

    GMutex lock; /* for the rest, and the observer */
    struct merge merge;
    struct device_sweep **devices;
    struct process_sweep *processes;
};

const char *work_name(const struct run *run, const struct work *work)
{
    return names_gpu_work(
        run->names,
        &(struct gpu_row){.kind = work->kind, .name = work->name, .shape = work->shape});
}

static inline enum call_class class_of_call(struct sweep *sweep, string_id name)
{
    unsigned char known = atomic_load_explicit(&sweep->call_classes[name], memory_order_relaxed);

    if (G_UNLIKELY(!known)) {
        known = call_class_of_name(run_text(sweep->run, name)) + 1;
        atomic_store_explicit(&sweep->call_classes[name], known, memory_order_relaxed);
    }
    return known - 1;
}

static struct work work_of(struct sweep *sweep, const struct process *process,
                           const struct gpu_row *row)
{
    return (struct work){
        .start = row->start,
        .end = row->start + row->duration,
        .launch_start = row->launch_call ? row->launch_start : LAUNCH_UNKNOWN,
        .launch_end = row->launch_call ? row->launch_start + row->launch_duration : LAUNCH_UNKNOWN,
        .launch_thread = row->launch_thread,
        .bytes = row->bytes,
        .name = row->name,
        .site = row->site,
        .shape = row->shape,
        .collective = row->collective,
        .launch_call = row->launch_call,
        .process = process->index,
        .device = row->device,
        .kind = row->kind,
        .class = kernel_class_of(sweep->kernel_classes, row),
        .launch_class =
            row->graph ? CALL_CLASS_GRAPH_LAUNCH : class_of_call(sweep, row->launch_call),
        .selected = !sweep->run->filtered || run_selects(sweep->run, process, TABLE_GPU, row),
    };
}

/* HOST_LAYERS for one that says nothing of what a thread was doing. */
static enum host_layer layer_of_range(const struct range_row *range)
{
    if (range->style == RANGE_OPERATOR || range->flags & RANGE_IS_OPERATOR)
        return HOST_OPERATOR;
    if (range->style == RANGE_OVERHEAD)
        return HOST_PROFILER;
    return range_is_annotation(range) ? HOST_RANGE : HOST_LAYERS;
}

static struct host_span span_of(struct sweep *sweep, const struct batch *batch, size_t i)
{
    if (batch->table == TABLE_RANGE) {
        const struct range_row *range = &batch->range[i];
        return (struct host_span){range->start,
                                  range->start + range->duration,
                                  range->thread,
                                  .name = names_range(sweep->run->names, range),
                                  .process = batch->process->index,
                                  .layer = layer_of_range(range)};
    }

    const struct call_row *call = &batch->call[i];
    return (struct host_span){call->start,
                              call->start + call->duration,
                              call->thread,
                              call->bytes,
                              run_text(sweep->run, call->name),
                              call->site,
                              batch->process->index,
                              HOST_CALL,
                              class_of_call(sweep, call->name)};
}

static bool wants_work(struct sweep *sweep, const struct batch *batch, const struct gpu_row *row)
{
    if (row->kind < GPU_KERNEL || row->kind > GPU_MEMSET)
        return false;
    if (!gpu_is_timed(row) && run_selects(sweep->run, batch->process, TABLE_GPU, row))
        sweep->untimed_counts[row->device]++;
    return gpu_is_timed(row);
}

static bool wants_call(struct sweep *sweep, const struct call_row *call)
{
    return sweep->observer->host_detail == HOST_DETAIL_ALL ||
           class_of_call(sweep, call->name) >= CALL_CLASS_SYNCHRONISE;
}

static bool wants_range(const struct sweep *sweep, const struct range_row *range)
{
    enum host_layer layer = layer_of_range(range);

    return layer != HOST_LAYERS &&
           (layer != HOST_OPERATOR || sweep->observer->host_detail == HOST_DETAIL_ALL);
}

/* Fills `order` with the start and the number of each wanted row, and returns how many. */
static size_t pick_rows(struct sweep *sweep, const struct batch *batch, struct interval *order)
{
    size_t count = 0;

    for (int64_t i = 0; i < (int64_t)batch->count; i++) {
        if (batch->table == TABLE_GPU && wants_work(sweep, batch, &batch->gpu[i]))
            order[count++] = (struct interval){batch->gpu[i].start, i};
        else if (batch->table == TABLE_CALL && wants_call(sweep, &batch->call[i]))
            order[count++] = (struct interval){batch->call[i].start, i};
        else if (batch->table == TABLE_RANGE && wants_range(sweep, &batch->range[i]))
            order[count++] = (struct interval){batch->range[i].start, i};
    }
    return count;
}

static struct chunk *chunk_of(struct sweep *sweep, const struct batch *batch)
{
    g_autofree struct interval *order = g_new(struct interval, batch->count);
    size_t count = pick_rows(sweep, batch, order);
    struct chunk *chunk = chunk_new(batch->table == TABLE_GPU, count);
    struct work *work = (struct work *)chunk->items;
    struct host_span *span = (struct host_span *)chunk->items;

    intervals_sort(order, count);
    for (size_t i = 0; i < count; i++) {
        if (chunk->is_work)
            *work++ = work_of(sweep, batch->process, &batch->gpu[order[i].last]);
        else
            *span++ = span_of(sweep, batch, order[i].last);
    }
    chunk->end = chunk->is_work ? (char *)work : (char *)span;
    chunk_order_ties(chunk);
    return chunk;
}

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
    merge_until(&sweep->merge, settled);
}

static void sweep_batch(const struct batch *batch, void *data)
{
    struct sweep *sweep = data;

    if (sweep->shares_scan && sweep->observer->batch_events & batch_event_set(batch))
        sweep->observer->batch(batch, sweep->observer->data);
    if (!(swept_events(sweep) & batch_event_set(batch)))
        return;

    struct chunk *chunk = chunk_of(sweep, batch);
    if (chunk->next == chunk->end) {
        g_free(chunk);
        return;
    }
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
static void introduce(struct sweep *sweep, struct process_sweep *process, uint32_t device)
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

    introduce(sweep, &sweep->processes[work->process], work->device);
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

static void sweep_process(struct sweep *sweep, const struct process *process)
{
    /* Work that the filters leave out is read too, or its time would pass for idle. */
    struct query query = {.process = process, .events = swept_events(sweep)};

    if (sweep->run->filtered)
        query.context = query.events;
    if (sweep->shares_scan)
        query.events |= sweep->observer->batch_events;
    run_scan(sweep->run, &query, sweep_batch, sweep);
    merge_arrivals(sweep, INT64_MAX);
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
        for (size_t field = 0; field < sizeof *time / sizeof(int64_t); field++)
            add_saturating((int64_t *)&breakdown->total + field, ((int64_t *)time)[field]);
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
    struct sweep sweep = {run,
                          observer,
                          .kernel_classes = kernel_classes,
                          .call_classes = call_classes,
                          .untimed_counts = untimed_counts,
                          .arrivals = arrivals,
                          .merge = {heap, take_work, take_span, &sweep},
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
