#include <malloc.h>

#include "analysis/sweep/private.h"
#include "base/stats.h"

enum {
    /* Each process in a scan has a block or two waiting in the merge. */
    MAX_PROCESSES_AT_ONCE = 32,

    /* A block is read when its first launch is due, and its work may run much later. If the merges
     * come to hold more than this, a cursor takes over, which is slower but forgets and rereads.
     */
    MAX_MERGE_BYTES = 64 << 20,
    CURSOR_CHUNK_ITEMS = 4096,
};

/* Processes whose work is merged into one order. No GPU has work in two shards. */
struct shard {
    struct sweep *sweep;
    struct sweep_observer observer;
    GAsyncQueue *arrivals; /* struct chunk: not yet in the merge */

    GMutex lock; /* for the merge, the observer, and its processes' and devices' sweeps */
    struct merge merge;
};

struct process_sweep {
    struct shard *shard;   /* NULL if it has no GPU work */
    GArray *devices;       /* uint32_t: those that it has used so far */
    struct span_list open; /* for a device that it has yet to use */
};

struct sweep {
    struct run *run;
    const struct sweep_observer *observer;
    bool shares_scan; /* with observer->batch */
    struct row_reader reader;
    _Atomic int64_t *untimed_counts; /* by device */

    atomic_size_t merge_bytes;
    atomic_bool overflowed;
    unsigned shard_count;
    struct shard shards[MAX_WORKERS];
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

static void merge_arrivals(struct shard *shard, int64_t settled)
{
    struct sweep *sweep = shard->sweep;
    size_t bytes_before = shard->merge.bytes;

    for (struct chunk *chunk; (chunk = g_async_queue_try_pop(shard->arrivals));)
        merge_add(&shard->merge, chunk);
    if (!sweep->overflowed)
        merge_until(&shard->merge, settled);
    sweep->merge_bytes += shard->merge.bytes - bytes_before;
    if (sweep->merge_bytes > MAX_MERGE_BYTES)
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
    struct shard *shard = sweep->processes[batch->process->index].shard;
    bool is_swept = shard && swept_events(sweep) & batch_event_set(batch) && !sweep->overflowed;

    if (sweep->shares_scan && sweep->observer->batch_events & batch_event_set(batch))
        sweep->observer->batch(batch, sweep->observer->data);

    struct chunk *chunk = is_swept ? chunk_of_batch(&sweep->reader, batch) : NULL;
    if (batch->table == TABLE_GPU && (!chunk || chunk_length(chunk) < batch->count))
        count_untimed(sweep, batch);
    if (!chunk)
        return;

    /* One worker merges while the others go on decoding. */
    g_async_queue_push(shard->arrivals, chunk);
    if (g_mutex_trylock(&shard->lock)) {
        merge_arrivals(shard, batch->settled);
        g_mutex_unlock(&shard->lock);
    }
}

/* From now on the device hears what the process's threads do. */
static void link_device(struct sweep *sweep, struct process_sweep *process, uint32_t device)
{
    for (guint i = 0; i < process->devices->len; i++)
        if (g_array_index(process->devices, uint32_t, i) == device)
            return;
    g_array_append_val(process->devices, device);
    if (!sweep->devices[device])
        sweep->devices[device] = device_sweep_new(sweep->run, &process->shard->observer);
    for (size_t i = 0; i < process->open.count; i++)
        device_sweep_add_span(sweep->devices[device], &process->open.spans[i]);
}

static void take_work(const struct work *work, size_t count, void *data)
{
    struct sweep *sweep = data;

    for (const struct work *end = work + count, *next; work < end; work = next) {
        next = work + 1;
        while (next < end && next->device == work->device && next->process == work->process)
            next++;
        link_device(sweep, &sweep->processes[work->process], work->device);
        device_sweep_add_work(sweep->devices[work->device], work, (size_t)(next - work));
    }
}

static void take_span(const struct host_span *span, void *data)
{
    struct sweep *sweep = data;
    struct process_sweep *process = &sweep->processes[span->process];

    span_list_add(&process->open, span, span->start);
    for (guint i = 0; i < process->devices->len; i++)
        device_sweep_add_span(sweep->devices[g_array_index(process->devices, uint32_t, i)], span);
}

/* Goes on from where the shard's merge stopped, with its share of the query's processes. */
static void sweep_by_cursor(struct shard *shard, struct query query)
{
    struct sweep *sweep = shard->sweep;
    g_autofree bool *processes = g_new(bool, sweep->run->processes->len);
    int64_t resume = shard->merge.done_until;

    for (guint i = 0; i < sweep->run->processes->len; i++)
        processes[i] =
            sweep->processes[i].shard == shard && (!query.processes || query.processes[i]);
    query.processes = processes;

    g_autoptr(Cursor) cursor = cursor_open(sweep->run, &query);
    for (const struct item *item = cursor_next(cursor); item;) {
        struct chunk *chunks[] = {chunk_new(false, CURSOR_CHUNK_ITEMS),
                                  chunk_new(true, CURSOR_CHUNK_ITEMS)};

        for (size_t i = 0; i < CURSOR_CHUNK_ITEMS && item; i++, item = cursor_next(cursor))
            if (item->time >= resume)
                chunk_add_item(chunks[item->table == TABLE_GPU], &sweep->reader, item);
        for (size_t i = 0; i < G_N_ELEMENTS(chunks); i++) {
            chunk_order_ties(chunks[i]);
            merge_add(&shard->merge, chunks[i]);
        }
        merge_until(&shard->merge, item ? item->time : INT64_MAX);
    }
}

static struct query query_of(unsigned events, const bool *processes)
{
    return (struct query){
        events,
        .processes = processes,
        .call_columns = ~(COLUMN_BIT(call, correlation) | COLUMN_BIT(call, stream) |
                          COLUMN_BIT(call, shape) | COLUMN_BIT(call, event)),
        .gpu_columns = ~(COLUMN_BIT(gpu, correlation) | COLUMN_BIT(gpu, stream) |
                         COLUMN_BIT(gpu, context) | COLUMN_BIT(gpu, graph_node)),
    };
}

/* `processes` is as in a query. */
static void sweep_together(struct sweep *sweep, const bool *processes)
{
    struct shard *shards = sweep->shards, *end = shards + sweep->shard_count;

    /* Work that the filters leave out is read too, or its time would pass for idle. */
    struct query own = query_of(swept_events(sweep), processes);
    own.context = sweep->run->filtered ? own.events : 0;
    struct query shared = own;
    shared.events |= sweep->shares_scan ? sweep->observer->batch_events : 0;

    sweep->overflowed = false;
    sweep->merge_bytes = 0;
    for (struct shard *shard = shards; shard < end; shard++)
        shard->merge.done_until = 0;
    run_scan(sweep->run, &shared, sweep_batch, sweep);
    for (struct shard *shard = shards; shard < end; shard++)
        merge_arrivals(shard, INT64_MAX);
    for (struct shard *shard = shards; shard < end; shard++)
        merge_clear(&shard->merge);
    for (struct shard *shard = shards; shard < end && sweep->overflowed; shard++)
        if (shard->merge.done_until < INT64_MAX)
            sweep_by_cursor(shard, own);
}

/* One process for each shard at a time. */
static void sweep_by_turns(struct sweep *sweep)
{
    guint count = sweep->run->processes->len;

    for (guint next = 0; next < count;) {
        g_autofree bool *processes = g_new0(bool, count);

        for (unsigned taken = 0; taken < sweep->shard_count && next < count; next++)
            taken += processes[next] = sweep->processes[next].shard;
        sweep_together(sweep, processes);
    }
}

static unsigned count_gpu_users(const struct run *run)
{
    unsigned count = 0;

    for (guint i = 0; i < run->processes->len; i++)
        count += run_process(run, i)->has_gpu_rows;
    return count;
}

unsigned sweep_shard_count(struct run *run)
{
    unsigned users = count_gpu_users(run);

    return users > 1 && !run_shares_a_device(run) ? MIN(users, MAX_WORKERS) : 1;
}

static void sweep_processes(struct sweep *sweep)
{
    struct run *run = sweep->run;
    const struct sweep_observer *observer = sweep->observer;
    struct query batches = query_of(observer->batch_events, NULL);
    bool by_turns = count_gpu_users(run) > MAX_PROCESSES_AT_ONCE && !run_shares_a_device(run);

    sweep->shares_scan = observer->batch && !by_turns && !run->filtered;
    if (observer->batch && !sweep->shares_scan)
        run_scan(run, &batches, observer->batch, observer->data);
    if (by_turns)
        sweep_by_turns(sweep);
    else
        sweep_together(sweep, NULL);
}

static void open_shards(struct sweep *sweep)
{
    void *const *shard_data = sweep->observer->shard_data;

    sweep->shard_count = shard_data ? sweep_shard_count(sweep->run) : 1;
    for (unsigned i = 0; i < sweep->shard_count; i++) {
        struct shard *shard = &sweep->shards[i];

        *shard = (struct shard){sweep, *sweep->observer, g_async_queue_new(),
                                .merge = {g_ptr_array_new(), take_work, take_span, .data = sweep}};
        if (shard_data)
            shard->observer.data = shard_data[i];
        g_mutex_init(&shard->lock);
    }
    for (guint i = 0, users = 0; i < sweep->run->processes->len; i++) {
        sweep->processes[i].devices = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        if (run_process(sweep->run, i)->has_gpu_rows)
            sweep->processes[i].shard = &sweep->shards[users++ % sweep->shard_count];
    }
}

static void close_shards(struct sweep *sweep)
{
    for (unsigned i = 0; i < sweep->shard_count; i++) {
        g_async_queue_unref(sweep->shards[i].arrivals);
        g_ptr_array_unref(sweep->shards[i].merge.heap);
        g_mutex_clear(&sweep->shards[i].lock);
    }
    for (guint i = 0; i < sweep->run->processes->len; i++) {
        g_array_unref(sweep->processes[i].devices);
        span_list_clear(&sweep->processes[i].open);
    }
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
    struct sweep sweep = {
        run,
        observer,
        .reader = {run, observer->host_detail, kernel_classes, call_classes, observer->periods},
        .untimed_counts = untimed_counts,
        .devices = devices,
        .processes = processes};

    /* Chunks come and go by the megabyte, and fresh pages cost more than filling them. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);

    open_shards(&sweep);
    sweep_processes(&sweep);
    close_shards(&sweep);
    return finish_devices(&sweep);
}
