#include "calls.h"

#include "allocations.h"
#include "ranges.h"
#include "tick_clock.h"
#include "windows.h"
#include "work.h"

static stack_id stack_in(const struct lane_reader *lane, uint16_t slot)
{
    return slot < STACK_SLOTS ? lane->stacks[slot] : 0;
}

site_id site_of(struct collector *collector, struct lane_reader *lane, const struct origin *origin)
{
    struct site_row site = {.stack = stack_in(lane, origin->stack)};

    ranges_locate(collector, lane->primary, &site);
    if (origin->waiter_thread) {
        const struct lane_reader *waiting = lane_of_thread(collector, origin->waiter_thread);
        struct site_row waiter = {.scope = waiting ? ranges_scope(waiting) : 0,
                                  .stack = stack_in(lane, origin->waiter_stack)};
        site.waiter = catalog_intern(collector->catalog, TABLE_SITE, &waiter);
        site.waiter_thread = origin->waiter_thread;
    }
    return catalog_intern(collector->catalog, TABLE_SITE, &site);
}

static shape_id shape_of(struct collector *collector, const struct call_record *record)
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
    return catalog_intern(collector->catalog, TABLE_SHAPE, &shape);
}

static struct call_row row_of(struct collector *collector, struct lane_reader *lane,
                              const struct call_record *record, int64_t end)
{
    int64_t start = MIN(tick_clock_ns(collector->clock, record->start), end);

    return (struct call_row){
        .start = start,
        .duration = end - start,
        .thread = lane_thread(collector, lane),
        .name = lane_text(collector, lane, record->name),
        .site = site_of(collector, lane, &record->origin),
        .result = record->result,
        .correlation = record->correlation,
        .flags = (record->marks & MARK_DRIVER ? CALL_DRIVER : 0) |
                 (record->marks & MARK_CAPTURED ? CALL_CAPTURED : 0),
        .stream = (int64_t)record->stream,
        .kernel = lane_text(collector, lane, record->kernel),
        .shape = shape_of(collector, record),
        .bytes = record->effect == EFFECT_KERNEL ? 0 : (int64_t)(record->memory.bytes & INT64_MAX),
    };
}

void calls_add(struct collector *collector, struct lane_reader *lane,
               const struct call_record *record, int64_t end)
{
    struct call_row row = row_of(collector, lane, record, end);
    bool is_inside = !(record->marks & MARK_OUTSIDE);

    if (is_inside && row.correlation)
        work_add_launch(collector, &row, record->marks & MARK_AWAITED);
    if (record->marks & MARK_ALIAS)
        return;
    windows_saw(collector, SEEN_CALL, row.name);
    if (record->effect >= EFFECT_ALLOCATE && row.result == 0)
        allocations_follow(collector, record, &row);
    if (is_inside && collector->options->trace & TRACE_CALLS)
        collector_write(collector, TABLE_CALL, &row);
}

void calls_write_open(struct collector *collector)
{
    GPtrArray *lanes = lanes_all(collector);
    struct call_record record;

    for (guint i = 0; i < lanes->len; i++) {
        struct lane_reader *lane = lanes->pdata[i];
        /* Its names and stack come before it in the ring, so that must have been read. */
        if (!lane_open_call(lane, &record) || lane->ring.tail != lane->lane->ring.head ||
            record.marks & MARK_OUTSIDE)
            continue;

        struct call_row row = row_of(collector, lane, &record, collector->now);
        writer_add(collector->writer, TABLE_OPEN_CALL, &row);
    }
}
