#include "decode.h"

#include <string.h>

enum {
    MAX_RECORD_BYTES = RECORD_MAX_TEXT + 256
};

/* A private copy, with two NULs after it, so that any text in it ends. */
union any_record {
    struct record header;
    struct text_record text;
    struct native_frame_record native_frame;
    struct python_frame_record python_frame;
    struct stack_record stack;
    struct thread_record thread;
    struct call_record call;
    struct range_record range;
    struct gpu_record gpu;
    struct graph_node_record graph_node;
    struct device_record device;
    struct note_record note;
    struct hold_record hold;
    struct step_record step;
    struct sample_record sample;
    struct tensor_record tensor;
    struct node_record node;
    struct wait_record wait;
    struct product_record product;
    struct collective_record collective;
    char bytes[MAX_RECORD_BYTES + 2];
};

static const uint32_t minimum_sizes[RECORD_KINDS] = {
    [RECORD_NATIVE_FRAME] = offsetof(struct native_frame_record, path),
    [RECORD_PYTHON_FRAME] = offsetof(struct python_frame_record, names),
    [RECORD_STACK] = offsetof(struct stack_record, frames),
    [RECORD_THREAD_BEGIN] = offsetof(struct thread_record, name),
    [RECORD_THREAD_NAME] = offsetof(struct thread_record, name),
    [RECORD_CALL] = sizeof(struct call_record),
    [RECORD_RANGE_PUSH] = sizeof(struct range_record),
    [RECORD_RANGE_POP] = sizeof(struct range_record),
    [RECORD_RANGE_START] = sizeof(struct range_record),
    [RECORD_RANGE_END] = sizeof(struct range_record),
    [RECORD_MARK] = sizeof(struct range_record),
    [RECORD_GPU] = sizeof(struct gpu_record),
    [RECORD_GRAPH_NODE] = sizeof(struct graph_node_record),
    [RECORD_DEVICE] = offsetof(struct device_record, name),
    [RECORD_NOTE] = offsetof(struct note_record, text),
    [RECORD_HOLD] = sizeof(struct hold_record),
    [RECORD_STEP] = sizeof(struct step_record),
    [RECORD_PRODUCT] = sizeof(struct product_record),
    [RECORD_COLLECTIVE] = sizeof(struct collective_record),
    [RECORD_SAMPLE] = sizeof(struct sample_record),
    [RECORD_TENSOR] = sizeof(struct tensor_record),
    [RECORD_NODE_MADE] = sizeof(struct node_record),
    [RECORD_NODE_RUNNING] = sizeof(struct node_record),
    [RECORD_WAIT] = sizeof(struct wait_record),
};

static void define_frame(struct parts *parts, struct lane_reader *lane, uint16_t slot,
                         const struct frame_row *frame)
{
    if (slot < FRAME_SLOTS)
        lane->frames[slot] = tables_intern(&parts->tables, TABLE_FRAME, frame);
}

static void define_native_frame(struct parts *parts, struct lane_reader *lane,
                                const struct native_frame_record *record)
{
    char build_id[2 * sizeof record->build_id + 1] = "";

    for (size_t i = 0; i < MIN(record->build_id_size, sizeof record->build_id); i++)
        g_snprintf(build_id + 2 * i, 3, "%02x", record->build_id[i]);

    struct module_row module = {tables_string(&parts->tables, record->path),
                                tables_string(&parts->tables, build_id)};
    struct frame_row frame = {.kind = FRAME_NATIVE,
                              .module = tables_intern(&parts->tables, TABLE_MODULE, &module),
                              .offset = (int64_t)record->offset};
    symbols_open_module(parts->symbols, record->path,
                        catalog_text(parts->tables.catalog, module.path), build_id);
    library_calls_check_module(parts->library_calls, record->path);
    define_frame(parts, lane, record->header.slot, &frame);
}

static void define_python_frame(struct parts *parts, struct lane_reader *lane,
                                const struct python_frame_record *record)
{
    const char *function = record->names, *file = function + strlen(function) + 1;
    struct frame_row frame = {.kind = FRAME_PYTHON,
                              .function = tables_string(&parts->tables, function),
                              .file = tables_string(&parts->tables, file),
                              .line = record->line};

    windows_saw(parts->windows, SEEN_FUNCTION, frame.function);
    define_frame(parts, lane, record->header.slot, &frame);
}

static void define_stack(struct parts *parts, struct lane_reader *lane,
                         const struct stack_record *record)
{
    size_t room = (record->header.size - offsetof(struct stack_record, frames)) / sizeof(uint16_t);
    struct stack_row row = {0};

    for (size_t i = 0; i < MIN(record->depth, room); i++) {
        uint16_t slot = record->frames[i];
        row.frame = slot && slot < FRAME_SLOTS
                        ? lane->frames[slot]
                        : tables_intern(&parts->tables, TABLE_FRAME,
                                        &(struct frame_row){.kind = FRAME_CUT});
        row.caller = tables_intern(&parts->tables, TABLE_STACK, &row);
    }
    if (record->header.slot && record->header.slot < STACK_SLOTS)
        lane->stacks[record->header.slot] = row.caller;
}

static void end_thread(struct parts *parts, struct lane_reader *lane, int64_t time)
{
    ranges_abandon(parts->ranges, lane, time);
    library_calls_end(parts->library_calls, lane);
    lane_end_thread(parts->lanes, lane, parts->now);
}

static void begin_thread(struct parts *parts, struct lane_reader *lane,
                         const struct thread_record *record)
{
    if (lane->thread)
        end_thread(parts, lane, parts->now);
    lane_begin_thread(parts->lanes, lane, record->thread, record->name);
}

static void add_call(struct parts *parts, struct lane_reader *lane,
                     const struct call_record *record, int64_t end)
{
    struct call_row row = calls_row(&parts->calls, lane, record, end);
    bool is_inside = !(record->marks & MARK_OUTSIDE);

    if (record->marks & MARK_POLLED) {
        if (parts->process.options.trace & TRACE_CALLS)
            tables_add(&parts->tables, TABLE_POLL,
                       &(struct poll_row){row.start, row.duration, row.thread, row.name,
                                          .site = row.site, .stream = row.stream,
                                          .event = row.event});
        return;
    }
    if (is_inside && row.correlation)
        work_add_launch(parts->work, &row, record->marks & MARK_AWAITED);
    if (record->marks & MARK_ALIAS)
        return;
    library_calls_add_call(parts->library_calls, lane, record);
    windows_saw(parts->windows, SEEN_CALL, row.name);
    if (record->effect >= EFFECT_ALLOCATE && row.result == 0)
        memory_follow_call(parts->memory, record, &row);
    if (is_inside && parts->process.options.trace & TRACE_CALLS)
        tables_add(&parts->tables, TABLE_CALL, &row);
}

static void add_graph_node(struct parts *parts, const struct lane_reader *lane,
                           const struct graph_node_record *record)
{
    library_calls_add_graph_node(parts->library_calls, lane, record);
    work_add_graph_node(parts->work, record,
                        record->original ? 0 : ranges_site(parts->ranges, lane, &record->origin));
}

static void add_tensor(struct parts *parts, struct lane_reader *lane,
                       const struct tensor_record *record, int64_t time)
{
    struct memory_row row = {
        .start = time,
        .thread = lane_thread(parts->lanes, lane),
        .device = record->device,
        .kind = MEMORY_DEVICE,
        .flags = MEMORY_FRAMEWORK | MEMORY_HAS_TOTALS,
        .address = (int64_t)record->address,
        .bytes = record->is_refused ? 0 : record->bytes,
        .site = ranges_site(parts->ranges, lane, &record->origin),
        .total_allocated = record->total_allocated,
        .total_reserved = record->total_reserved,
        .refused_bytes = record->is_refused ? record->bytes : 0,
    };

    memory_follow_tensor(parts->memory, &row, windows_are_open(parts->windows));
}

static void set_hold(struct parts *parts, const struct hold_record *record, int64_t time)
{
    if (windows_set_hold(parts->windows, record->hold, record->held, time) == WINDOW_OPENED)
        memory_reveal(parts->memory, time);
    samples_follow_window(parts->samples, time);
}

static void dispatch(struct parts *parts, struct lane_reader *lane, const union any_record *record)
{
    int64_t time = tick_clock_ns(parts->clock, record->header.time);

    parts->drained_until = MAX(parts->drained_until, time);

    switch ((enum record_kind)record->header.kind) {
    case RECORD_TEXT:
        return lane_set_text(parts->lanes, lane, record->header.slot, record->text.text);
    case RECORD_NATIVE_FRAME:
        return define_native_frame(parts, lane, &record->native_frame);
    case RECORD_PYTHON_FRAME:
        return define_python_frame(parts, lane, &record->python_frame);
    case RECORD_STACK:
        return define_stack(parts, lane, &record->stack);
    case RECORD_THREAD_BEGIN:
        return begin_thread(parts, lane, &record->thread);
    case RECORD_THREAD_NAME:
        return lanes_name_thread(parts->lanes, record->thread.thread, record->thread.name);
    case RECORD_THREAD_END:
        return end_thread(parts, lane, time);
    case RECORD_CALL:
        return add_call(parts, lane, &record->call, time);
    case RECORD_RANGE_PUSH:
        return ranges_push(parts->ranges, lane, &record->range, time);
    case RECORD_RANGE_POP:
        return ranges_pop(parts->ranges, lane, record->range.key, time);
    case RECORD_RANGE_START:
        return ranges_start(parts->ranges, lane, &record->range, time);
    case RECORD_RANGE_END:
        return ranges_end(parts->ranges, lane, record->range.key, time);
    case RECORD_MARK:
        return ranges_mark(parts->ranges, lane, &record->range, time);
    case RECORD_GPU:
        return work_add(parts->work, lane, &record->gpu, time);
    case RECORD_GRAPH_NODE:
        return add_graph_node(parts, lane, &record->graph_node);
    case RECORD_DEVICE:
        return facts_add_device(parts->facts, &record->device);
    case RECORD_NOTE:
        return facts_add_report(parts->facts, record->note.kind, record->note.text);
    case RECORD_HOLD:
        return set_hold(parts, &record->hold, time);
    case RECORD_STEP:
        return ranges_step(parts->ranges, lane, record->step.number, time);
    case RECORD_TENSOR:
        return add_tensor(parts, lane, &record->tensor, time);
    case RECORD_NODE_MADE:
        return autograd_add_node(parts->autograd, lane, &record->node);
    case RECORD_NODE_RUNNING:
        lane->forward = autograd_site_of(parts->autograd, &record->node);
        return;
    case RECORD_WAIT:
        lane->wait_stack = lane_stack(lane, record->wait.stack);
        return;
    case RECORD_PRODUCT:
        return library_calls_begin_product(parts->library_calls, lane, &record->product);
    case RECORD_COLLECTIVE:
        return library_calls_add_collective(parts->library_calls, lane, &record->collective);
    case RECORD_LIBRARY_END:
        return library_calls_end(parts->library_calls, lane);
    case RECORD_SAMPLE:
        return samples_add(parts->samples, lane, &record->sample, time);
    case RECORD_PADDING:
    case RECORD_KINDS:
        return;
    }
}

void decode_record(struct parts *parts, struct lane_reader *lane, const struct record *header,
                   const struct record *record)
{
    static union any_record copy;
    size_t size = header->size;

    if (size < minimum_sizes[header->kind] || size > MAX_RECORD_BYTES) {
        facts_note_corruption(parts->facts);
        return;
    }
    /* Calls are most of the records, and a copy of a constant size needs no call. */
    if (size == sizeof copy.call)
        memcpy(&copy, record, sizeof copy.call);
    else
        memcpy(&copy, record, size);
    copy.header = *header;
    memset(copy.bytes + size, 0, 2);
    dispatch(parts, lane, &copy);
}
