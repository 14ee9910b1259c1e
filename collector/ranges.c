#include "ranges.h"

#include "facts.h"
#include "tracefile/range_name.h"
#include "tracefile/wide_hash.h"
#include "windows.h"

enum {
    MAX_STARTED = 1 << 16,
    /* A server has a start/end range open per request, and they say nothing about a launch. */
    MAX_STARTED_IN_SCOPE = 4,
    FORWARD_OPERATORS = 1 << 16,
};

struct open_range {
    struct range_row row;
    uint64_t key;
    uint64_t window_stamp;
    scope_id scope;   /* with this one innermost */
    site_id forward;  /* of the backward operator that this is, or is in */
    int64_t sequence; /* of the forward operator that this is, or is in */
    bool in_backward;
};

/* A start/end range. While it is in its thread's scope, a copy stands in that thread's stack. */
struct started_range {
    struct open_range range;
    struct lane_reader *scope_lane;
};

struct forward_operator {
    int64_t sequence;
    uint32_t scope, site; /* the site has a stack once the operator has made a call */
};

struct ranges {
    GHashTable *started; /* by id */
    struct open_range step;
    struct forward_operator forward[FORWARD_OPERATORS]; /* by sequence number */
};

struct ranges *ranges_new(void)
{
    struct ranges *ranges = g_new0(struct ranges, 1);

    ranges->started = g_hash_table_new_full(wide_hash_at, g_int64_equal, NULL, g_free);
    return ranges;
}

void ranges_free(struct ranges *ranges)
{
    g_hash_table_unref(ranges->started);
    g_free(ranges);
}

GArray *ranges_new_stack(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct open_range));
}

static struct open_range *range_at(const struct lane_reader *lane, guint depth)
{
    return &g_array_index(lane->open_ranges, struct open_range, depth);
}

static const struct open_range *innermost(const struct lane_reader *lane)
{
    static const struct open_range none;
    return lane->open_ranges->len ? range_at(lane, lane->open_ranges->len - 1) : &none;
}

scope_id ranges_scope(const struct lane_reader *lane)
{
    return innermost(lane)->scope;
}

static struct forward_operator *forward_entry(struct collector *collector, int64_t sequence)
{
    return &collector->ranges->forward[(uint64_t)sequence % FORWARD_OPERATORS];
}

void ranges_locate(struct collector *collector, const struct lane_reader *lane,
                   struct site_row *site)
{
    const struct open_range *range = innermost(lane);
    struct forward_operator *forward = forward_entry(collector, range->sequence);

    site->scope = range->scope;
    site->forward = range->forward;
    if (range->sequence && forward->sequence == range->sequence && !forward->site)
        forward->site = catalog_intern(collector->catalog, TABLE_SITE,
                                       &(struct site_row){forward->scope, site->stack, 0, 0, 0});
}

static scope_id scope_within(struct collector *collector, scope_id outer,
                             const struct range_row *row)
{
    return catalog_intern(collector->catalog, TABLE_SCOPE,
                          &(struct scope_row){outer, row->name, row->domain, row->style});
}

/* Operators that build no graph node show the number of the next one that does. So of those with
 * one number the last is the real one, and of nested ones the outermost. */
static void link_by_sequence(struct collector *collector, struct open_range *range,
                             const struct open_range *outer)
{
    int64_t sequence = range->row.sequence;
    struct forward_operator *forward = forward_entry(collector, sequence);

    range->forward = outer->forward;
    range->sequence = outer->sequence;
    range->in_backward = outer->in_backward || range->row.flags & RANGE_IS_BACKWARD;
    if (sequence && range->row.flags & RANGE_IS_BACKWARD && forward->sequence == sequence) {
        range->forward = forward->site
                             ? forward->site
                             : catalog_intern(collector->catalog, TABLE_SITE,
                                              &(struct site_row){.scope = forward->scope});
    } else if (sequence && !range->in_backward && sequence != outer->sequence) {
        *forward = (struct forward_operator){sequence, range->scope, 0};
        range->sequence = sequence;
    }
}

static struct open_range open_range(struct collector *collector, struct lane_reader *lane,
                                    const struct range_record *record, enum range_style style,
                                    int64_t time)
{
    struct text_slot *name = &lane->texts[record->name < TEXT_SLOTS ? record->name : 0];

    if (!name->as_range) {
        name->as_range = g_new0(struct range_row, 1);
        range_name_parse(collector->catalog, name->text ? name->text : "", name->as_range);
    }

    struct open_range range = {
        .row = *name->as_range, .key = record->key, .window_stamp = windows_stamp(collector)};
    range.row.start = time;
    range.row.thread = lane_thread(collector, lane);
    range.row.style = style;
    range.row.domain = lane_text(collector, lane, record->domain);
    range.row.outer = ranges_scope(lane);
    windows_saw(collector, SEEN_RANGE, range.row.name);
    return range;
}

static void enter_scope(struct collector *collector, struct lane_reader *lane,
                        struct open_range range)
{
    range.scope = scope_within(collector, range.row.outer, &range.row);
    link_by_sequence(collector, &range, innermost(lane));
    g_array_append_val(lane->open_ranges, range);
}

/* Domains nest apart from each other, so it need not be the innermost. */
static void leave_scope(struct collector *collector, struct lane_reader *lane, guint depth)
{
    g_array_remove_index(lane->open_ranges, depth);
    for (; depth < lane->open_ranges->len; depth++)
        range_at(lane, depth)->scope = scope_within(
            collector, depth ? range_at(lane, depth - 1)->scope : 0, &range_at(lane, depth)->row);
}

static void write_range(struct collector *collector, enum table table,
                        const struct open_range *range, int64_t end, int64_t flags)
{
    struct range_row row = range->row;

    row.duration = MAX(end - row.start, 0);
    row.flags |= flags;
    if (windows_were_open_since(collector, range->window_stamp))
        collector_write(collector, table, &row);
}

static int find_open(const struct lane_reader *lane, enum range_style style, uint64_t key)
{
    for (guint depth = lane->open_ranges->len; depth-- > 0;)
        if (range_at(lane, depth)->row.style == style && range_at(lane, depth)->key == key)
            return (int)depth;
    return -1;
}

void ranges_push(struct collector *collector, struct lane_reader *lane,
                 const struct range_record *record, int64_t time)
{
    if (lane->open_ranges->len < RANGE_MAX_DEPTH + MAX_STARTED_IN_SCOPE)
        enter_scope(collector, lane, open_range(collector, lane, record, RANGE_PUSH_POP, time));
    collector->has_news |= windows_are_open(collector);
}

void ranges_pop(struct collector *collector, struct lane_reader *lane, uint64_t domain,
                int64_t time)
{
    int depth = find_open(lane, RANGE_PUSH_POP, domain);

    if (depth < 0)
        return;
    write_range(collector, TABLE_RANGE, range_at(lane, depth), time, 0);
    leave_scope(collector, lane, depth);
}

static bool has_room_in_scope(const struct lane_reader *lane)
{
    guint started = 0;

    for (guint depth = 0; depth < lane->open_ranges->len; depth++)
        started += range_at(lane, depth)->row.style == RANGE_START_END;
    return started < MAX_STARTED_IN_SCOPE;
}

void ranges_start(struct collector *collector, struct lane_reader *lane,
                  const struct range_record *record, int64_t time)
{
    if (g_hash_table_size(collector->ranges->started) >= MAX_STARTED) {
        facts_count_dropped_event(collector);
        return;
    }

    struct started_range *started = g_new0(struct started_range, 1);
    started->range = open_range(collector, lane, record, RANGE_START_END, time);
    g_hash_table_replace(collector->ranges->started, &started->range.key, started);
    if (has_room_in_scope(lane)) {
        enter_scope(collector, lane, started->range);
        started->scope_lane = lane;
    }
    collector->has_news |= windows_are_open(collector);
}

void ranges_end(struct collector *collector, struct lane_reader *lane, uint64_t id, int64_t time)
{
    struct started_range *started = g_hash_table_lookup(collector->ranges->started, &id);

    if (!started)
        return;
    if (lane->thread != started->range.row.thread)
        started->range.row.end_thread = lane_thread(collector, lane);
    write_range(collector, TABLE_RANGE, &started->range, time, 0);

    int depth = started->scope_lane ? find_open(started->scope_lane, RANGE_START_END, id) : -1;
    if (depth >= 0)
        leave_scope(collector, started->scope_lane, depth);
    g_hash_table_remove(collector->ranges->started, &id);
}

void ranges_mark(struct collector *collector, struct lane_reader *lane,
                 const struct range_record *record, int64_t time)
{
    struct open_range mark = open_range(collector, lane, record, RANGE_MARK, time);
    collector_write(collector, TABLE_RANGE, &mark.row);
}

void ranges_step(struct collector *collector, struct lane_reader *lane, int64_t number,
                 int64_t time)
{
    struct open_range *step = &collector->ranges->step;
    char name[32];

    if (step->row.style)
        write_range(collector, TABLE_RANGE, step, time, 0);
    *step = (struct open_range){0};
    if (number < 0)
        return;

    g_snprintf(name, sizeof name, "step %" G_GINT64_FORMAT, number);
    range_name_parse(collector->catalog, name, &step->row);
    step->row.start = time;
    step->row.thread = lane_thread(collector, lane);
    step->row.style = RANGE_STEP;
    step->window_stamp = windows_stamp(collector);
    windows_saw_step(collector);
}

static void write_pushed(struct collector *collector, const struct lane_reader *lane,
                         enum table table, int64_t end)
{
    for (guint depth = 0; depth < lane->open_ranges->len; depth++)
        if (range_at(lane, depth)->row.style == RANGE_PUSH_POP)
            write_range(collector, table, range_at(lane, depth), end, RANGE_UNFINISHED);
}

void ranges_abandon(struct collector *collector, struct lane_reader *lane, int64_t time)
{
    write_pushed(collector, lane, TABLE_RANGE, time);
    g_array_set_size(lane->open_ranges, 0);
}

void ranges_write_open(struct collector *collector)
{
    GPtrArray *lanes = lanes_all(collector);
    struct started_range *started;
    GHashTableIter each;

    for (guint i = 0; i < lanes->len; i++)
        write_pushed(collector, lanes->pdata[i], TABLE_OPEN_RANGE, collector->now);
    g_hash_table_iter_init(&each, collector->ranges->started);
    while (g_hash_table_iter_next(&each, NULL, (void **)&started))
        write_range(collector, TABLE_OPEN_RANGE, &started->range, collector->now, RANGE_UNFINISHED);
    if (collector->ranges->step.row.style)
        write_range(collector, TABLE_OPEN_RANGE, &collector->ranges->step, collector->now,
                    RANGE_UNFINISHED);
}

static void move_range(struct open_range *range, struct catalog_copier *copier)
{
    catalog_copy_references(copier, TABLE_RANGE, &range->row);
    range->scope = catalog_copy(copier, TABLE_SCOPE, range->scope);
    range->forward = catalog_copy(copier, TABLE_SITE, range->forward);
}

void ranges_move(struct collector *collector, struct catalog_copier *copier)
{
    struct ranges *ranges = collector->ranges;
    GPtrArray *lanes = lanes_all(collector);
    struct started_range *started;
    GHashTableIter each;

    for (guint i = 0; i < lanes->len; i++) {
        const struct lane_reader *lane = lanes->pdata[i];
        for (guint depth = 0; depth < lane->open_ranges->len; depth++)
            move_range(range_at(lane, depth), copier);
    }
    g_hash_table_iter_init(&each, ranges->started);
    while (g_hash_table_iter_next(&each, NULL, (void **)&started))
        move_range(&started->range, copier);
    move_range(&ranges->step, copier);
    for (struct forward_operator *op = ranges->forward; op < ranges->forward + FORWARD_OPERATORS;
         op++) {
        op->scope = catalog_copy(copier, TABLE_SCOPE, op->scope);
        op->site = catalog_copy(copier, TABLE_SITE, op->site);
    }
}
