#include "calls.h"

static shape_id shape_of(const struct call_reader *calls, const struct call_record *record)
{
    if (record->effect != EFFECT_KERNEL && !record->copy_kind)
        return 0;

    struct shape_row shape = {.copy_kind = record->copy_kind};
    if (record->effect == EFFECT_KERNEL) {
        for (int axis = 0; axis < 3; axis++) {
            shape.grid[axis] = record->launch.grid[axis];
            shape.block[axis] = record->launch.block[axis];
        }
        shape.dynamic_shared = record->launch.shared_bytes;
    }
    return tables_intern_by_clue(calls->tables, TABLE_SHAPE, &shape,
                                 record->kernel + ((uint64_t)shape.grid[0] << 16));
}

static enum stream_kind created_stream_kind(const struct call_record *record)
{
    if (record->effect != EFFECT_NONE || !record->order.creates_stream)
        return STREAM_UNKNOWN;
    return record->order.is_non_blocking ? STREAM_NON_BLOCKING : STREAM_BLOCKING;
}

struct call_row calls_row(const struct call_reader *calls, struct lane_reader *lane,
                          const struct call_record *record, int64_t end)
{
    int64_t start = MIN(tick_clock_ns(calls->clock, record->start), end);

    return (struct call_row){
        .start = start,
        .duration = end - start,
        .thread = lane_thread(calls->lanes, lane),
        .name = lane_text(calls->lanes, lane, record->name),
        .site = ranges_site(calls->ranges, lane, &record->origin),
        .result = record->result,
        .correlation = record->correlation,
        .flags = (record->marks & MARK_DRIVER ? CALL_DRIVER : 0) |
                 (record->marks & MARK_CAPTURED ? CALL_CAPTURED : 0),
        .stream = (int64_t)record->stream,
        .kernel = lane_text(calls->lanes, lane, record->kernel),
        .shape = shape_of(calls, record),
        .bytes = record->effect == EFFECT_KERNEL ? 0 : (int64_t)(record->memory.bytes & INT64_MAX),
        .event = record->effect == EFFECT_NONE ? (int64_t)record->order.event : 0,
        .stream_kind = created_stream_kind(record),
    };
}

void calls_write_open(const struct call_reader *calls, int64_t now)
{
    GPtrArray *lanes = lanes_all(calls->lanes);
    struct call_record record;

    for (guint i = 0; i < lanes->len; i++) {
        struct lane_reader *lane = lanes->pdata[i];
        /* Its names and stack come before it in the ring, so that must have been read. */
        if (!lane_open_call(lane, &record) || lane->ring.tail != lane->lane->ring.head ||
            record.marks & MARK_OUTSIDE)
            continue;

        struct call_row row = calls_row(calls, lane, &record, now);
        writer_add(calls->tables->writer, TABLE_OPEN_CALL, &row);
    }
}
