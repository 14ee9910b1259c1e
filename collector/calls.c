#include "calls.h"

static inline struct id_key shape_key(const struct call_record *record)
{
    const uint32_t *grid = record->launch.grid;
    const uint16_t *block = record->launch.block;

    return (struct id_key){KEY_CALL_SHAPE,
                           3,
                           {id_key_word(grid[0], grid[1]),
                            id_key_word(grid[2], record->launch.shared_bytes),
                            id_key_word(block[0] | (uint32_t)block[1] << 16, block[2])}};
}

__attribute__((noinline)) static shape_id intern_shape(struct tables *tables,
                                                       const struct call_record *record)
{
    struct shape_row shape = {0};

    if (record->effect != EFFECT_KERNEL) {
        shape.copy_kind = record->copy_kind;
        return tables_intern(tables, TABLE_SHAPE, &shape);
    }
    for (int axis = 0; axis < 3; axis++) {
        shape.grid[axis] = record->launch.grid[axis];
        shape.block[axis] = record->launch.block[axis];
    }
    shape.dynamic_shared = record->launch.shared_bytes;
    return tables_intern_as(tables, shape_key(record), TABLE_SHAPE, &shape);
}

static shape_id shape_of(struct tables *tables, const struct call_record *record)
{
    if (record->effect != EFFECT_KERNEL)
        return record->copy_kind ? intern_shape(tables, record) : 0;

    shape_id id = id_cache_find(&tables->ids, shape_key(record));
    return id >= 0 ? id : intern_shape(tables, record);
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
        .shape = shape_of(calls->tables, record),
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
