#include "analysis/sweep/private.h"
#include "base/intervals.h"

static inline enum call_class class_of_call(const struct row_reader *reader, string_id name)
{
    unsigned char known = atomic_load_explicit(&reader->call_classes[name], memory_order_relaxed);

    if (G_UNLIKELY(!known)) {
        known = call_class_of_name(run_text(reader->run, name)) + 1;
        atomic_store_explicit(&reader->call_classes[name], known, memory_order_relaxed);
    }
    return known - 1;
}

static enum transfer transfer_of(const struct run *run, const struct gpu_row *copy)
{
    const struct shape_row *shape = catalog_shape(run->catalog, copy->shape);
    int64_t kind = shape->copy_kind;

    if (copy_is_migration(kind))
        return shape->migration_cause == MIGRATION_REQUESTED ? TRANSFER_COPY : TRANSFER_MIGRATION;
    return (kind >= COPY_HTOD && kind <= COPY_ATOH) || kind == COPY_PTOP ? TRANSFER_COPY
                                                                         : TRANSFER_NONE;
}

/* `latest` is the period that held the row before, which most often holds this one too. */
static inline bool is_in_period(const struct row_reader *reader, const struct process *process,
                                const struct gpu_row *row, struct interval *latest)
{
    int64_t time = gpu_launch_time(row);

    if ((time >= latest->first && time < latest->last) || !reader->periods)
        return true;

    const struct interval *period = intervals_find(reader->periods->pdata[process->index], time);
    *latest = period ? *period : *latest;
    return period;
}

static inline void set_work(struct work *work, const struct row_reader *reader,
                            const struct process *process, const struct gpu_row *row,
                            struct interval *period)
{
    /* First, as the calls among these would otherwise make the compiler stage all the rest. */
    enum kernel_class class = kernel_class_of(reader->kernel_classes, row);
    enum call_class launch_class =
        row->graph ? CALL_CLASS_GRAPH_LAUNCH : class_of_call(reader, row->launch_call);
    enum transfer transfer =
        row->kind == GPU_MEMCPY ? transfer_of(reader->run, row) : TRANSFER_NONE;
    bool selected = !reader->run->filtered || run_selects(reader->run, process, TABLE_GPU, row);
    bool in_period = is_in_period(reader, process, row, period);

    *work = (struct work){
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
        .product = row->product,
        .launch_call = row->launch_call,
        .process = process->index,
        .device = row->device,
        .kind = row->kind,
        .class = class,
        .launch_class = launch_class,
        .transfer = transfer,
        .selected = selected,
        .in_period = in_period,
    };
}

/* HOST_LAYERS for one that says nothing of what a thread was doing. */
static enum host_layer layer_of_range(const struct run *run, const struct range_row *range)
{
    if (range_is_operator(range))
        return HOST_OPERATOR;
    if (range->style == RANGE_OVERHEAD)
        return overhead_is_profilers(run_text(run, range->name)) ? HOST_PROFILER : HOST_LAYERS;
    return range_is_annotation(range) ? HOST_RANGE : HOST_LAYERS;
}

static struct host_span span_of_range(const struct row_reader *reader,
                                      const struct process *process, const struct range_row *range)
{
    return (struct host_span){range->start,
                              range->start + range->duration,
                              range->thread,
                              .name = names_range(reader->run->names, range),
                              .process = process->index,
                              .layer = layer_of_range(reader->run, range)};
}

static struct host_span span_of_call(const struct row_reader *reader, const struct process *process,
                                     const struct call_row *call)
{
    return (struct host_span){call->start,
                              call->start + call->duration,
                              call->thread,
                              call->bytes,
                              run_text(reader->run, call->name),
                              call->site,
                              process->index,
                              HOST_CALL,
                              class_of_call(reader, call->name)};
}

static inline bool is_wanted(const struct row_reader *reader, enum table table, const void *row)
{
    const struct gpu_row *work = row;
    const struct call_row *call = row;
    bool wants_all = reader->host_detail == HOST_DETAIL_ALL;

    if (table == TABLE_GPU)
        return gpu_is_timed(work);
    if (table == TABLE_CALL)
        return wants_all || call->duration >= LONG_CALL_NS ||
               class_of_call(reader, call->name) >= CALL_CLASS_SYNCHRONISE;

    enum host_layer layer = layer_of_range(reader->run, row);
    return layer != HOST_LAYERS && (layer != HOST_OPERATOR || wants_all);
}

static inline void append(struct chunk *chunk, const struct row_reader *reader,
                          const struct process *process, enum table table, const void *row,
                          struct interval *period)
{
    if (table == TABLE_GPU) {
        set_work((struct work *)chunk->end, reader, process, row, period);
        chunk->end += sizeof(struct work);
        return;
    }
    *(struct host_span *)chunk->end = table == TABLE_CALL ? span_of_call(reader, process, row)
                                                          : span_of_range(reader, process, row);
    chunk->end += sizeof(struct host_span);
}

void chunk_add_item(struct chunk *chunk, const struct row_reader *reader, const struct item *item)
{
    if (is_wanted(reader, item->table, item->row))
        append(chunk, reader, item->process, item->table, item->row, &(struct interval){0});
}

static inline struct chunk *chunk_of_rows(const struct row_reader *reader,
                                          const struct batch *batch, enum table table, size_t size)
{
    g_autofree struct interval *order = g_new(struct interval, batch->count); /* start and offset */
    const struct process *process = batch->process;
    const char *rows = batch->row;
    size_t count = 0;

    for (size_t at = 0, end = batch->count * size; at < end; at += size)
        if (is_wanted(reader, table, rows + at))
            order[count++] =
                (struct interval){((const struct event *)(rows + at))->start, (int64_t)at};
    if (!count)
        return NULL;

    struct chunk *chunk = chunk_new(table == TABLE_GPU, count);
    struct interval period = {0};
    bool has_ties = false;

    intervals_sort(order, count);
    for (size_t i = 0; i < count; i++) {
        append(chunk, reader, process, table, rows + order[i].last, &period);
        has_ties |= i && order[i].first == order[i - 1].first;
    }
    if (has_ties)
        chunk_order_ties(chunk);
    return chunk;
}

/* Each table gets loops of its own. */
__attribute__((flatten)) struct chunk *chunk_of_batch(const struct row_reader *reader,
                                                      const struct batch *batch)
{
    if (batch->table == TABLE_GPU)
        return chunk_of_rows(reader, batch, TABLE_GPU, sizeof *batch->gpu);
    if (batch->table == TABLE_CALL)
        return chunk_of_rows(reader, batch, TABLE_CALL, sizeof *batch->call);
    return chunk_of_rows(reader, batch, TABLE_RANGE, sizeof *batch->range);
}
