#include "decode.h"

#include <string.h>

#include "calls.h"
#include "facts.h"
#include "ranges.h"
#include "symbols.h"
#include "tick_clock.h"
#include "windows.h"
#include "work.h"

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
};

static void define_frame(struct collector *collector, struct lane_reader *lane, uint16_t slot,
                         const struct frame_row *frame)
{
    if (slot < FRAME_SLOTS)
        lane->frames[slot] = catalog_intern(collector->catalog, TABLE_FRAME, frame);
}

static void define_native_frame(struct collector *collector, struct lane_reader *lane,
                                const struct native_frame_record *record)
{
    char build_id[2 * sizeof record->build_id + 1] = "";

    for (size_t i = 0; i < MIN(record->build_id_size, sizeof record->build_id); i++)
        g_snprintf(build_id + 2 * i, 3, "%02x", record->build_id[i]);

    struct module_row module = {collector_string(collector, record->path),
                                collector_string(collector, build_id)};
    struct frame_row frame = {.kind = FRAME_NATIVE,
                              .module = catalog_intern(collector->catalog, TABLE_MODULE, &module),
                              .offset = (int64_t)record->offset};
    symbols_open_module(collector->symbols, record->path,
                        catalog_text(collector->catalog, module.path), build_id);
    define_frame(collector, lane, record->header.slot, &frame);
}

static void define_python_frame(struct collector *collector, struct lane_reader *lane,
                                const struct python_frame_record *record)
{
    const char *function = record->names, *file = function + strlen(function) + 1;
    struct frame_row frame = {.kind = FRAME_PYTHON,
                              .function = collector_string(collector, function),
                              .file = collector_string(collector, file),
                              .line = record->line};

    windows_saw(collector, SEEN_FUNCTION, frame.function);
    define_frame(collector, lane, record->header.slot, &frame);
}

static void define_stack(struct collector *collector, struct lane_reader *lane,
                         const struct stack_record *record)
{
    size_t room = (record->header.size - offsetof(struct stack_record, frames)) / sizeof(uint16_t);
    struct stack_row row = {0};

    for (size_t i = 0; i < MIN(record->depth, room); i++) {
        uint16_t slot = record->frames[i];
        row.frame = slot && slot < FRAME_SLOTS
                        ? lane->frames[slot]
                        : catalog_intern(collector->catalog, TABLE_FRAME,
                                         &(struct frame_row){.kind = FRAME_CUT});
        row.caller = catalog_intern(collector->catalog, TABLE_STACK, &row);
    }
    if (record->header.slot && record->header.slot < STACK_SLOTS)
        lane->stacks[record->header.slot] = row.caller;
}

static void dispatch(struct collector *collector, struct lane_reader *lane,
                     const union any_record *record)
{
    int64_t time = tick_clock_ns(collector->clock, record->header.time);

    collector->drained_until = MAX(collector->drained_until, time);

    switch ((enum record_kind)record->header.kind) {
    case RECORD_TEXT:
        return lane_set_text(lane, record->header.slot, record->text.text);
    case RECORD_NATIVE_FRAME:
        return define_native_frame(collector, lane, &record->native_frame);
    case RECORD_PYTHON_FRAME:
        return define_python_frame(collector, lane, &record->python_frame);
    case RECORD_STACK:
        return define_stack(collector, lane, &record->stack);
    case RECORD_THREAD_BEGIN:
        return lane_begin_thread(collector, lane, record->thread.thread, record->thread.name);
    case RECORD_THREAD_NAME:
        return lanes_name_thread(collector, record->thread.thread, record->thread.name);
    case RECORD_THREAD_END:
        return lane_end_thread(collector, lane, time);
    case RECORD_CALL:
        return calls_add(collector, lane, &record->call, time);
    case RECORD_RANGE_PUSH:
        return ranges_push(collector, lane, &record->range, time);
    case RECORD_RANGE_POP:
        return ranges_pop(collector, lane, record->range.key, time);
    case RECORD_RANGE_START:
        return ranges_start(collector, lane, &record->range, time);
    case RECORD_RANGE_END:
        return ranges_end(collector, lane, record->range.key, time);
    case RECORD_MARK:
        return ranges_mark(collector, lane, &record->range, time);
    case RECORD_GPU:
        return work_add(collector, lane, &record->gpu, time);
    case RECORD_GRAPH_NODE:
        return work_add_graph_node(collector, lane, &record->graph_node);
    case RECORD_DEVICE:
        return facts_add_device(collector, &record->device);
    case RECORD_NOTE:
        return facts_add_report(collector, record->note.kind, record->note.text);
    case RECORD_HOLD:
        return windows_set_hold(collector, record->hold.hold, record->hold.held, time);
    case RECORD_STEP:
        return ranges_step(collector, lane, record->step.number, time);
    case RECORD_PADDING:
    case RECORD_KINDS:
        return;
    }
}

void decode_record(struct collector *collector, struct lane_reader *lane,
                   const struct record *header, const struct record *record)
{
    static union any_record copy;

    if (header->size < minimum_sizes[header->kind] || header->size > MAX_RECORD_BYTES) {
        facts_note_corruption(collector);
        return;
    }
    memcpy(&copy, record, header->size);
    copy.header = *header;
    copy.bytes[header->size] = copy.bytes[header->size + 1] = '\0';
    dispatch(collector, lane, &copy);
}
