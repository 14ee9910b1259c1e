#include "ranges.h"

#include "tracefile/range_name.h"
#include "tracefile/wide_hash.h"

enum {
    MAX_STARTED = 1 << 16,
    /* A server has a start/end range open per request, and they say nothing about a launch. */
    MAX_STARTED_IN_SCOPE = 4,
    FORWARD_OPERATORS = 1 << 16,
    PARSED_NAMES = 1 << 13,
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
    GArray *stack;
};

struct forward_entry {
    int64_t sequence;
    uint32_t scope, site; /* the site has a stack once the operator has made a call */
};

/* A name with its counters taken off. */
struct parsed_name {
    uint64_t serial; /* of the pooled text */
    struct range_row row;
};

struct ranges {
    struct tables *tables;
    struct facts *facts;
    struct lane_table *lanes;
    struct windows *windows;

    GArray *stacks[CHANNEL_MAX_LANES];       /* by lane: struct open_range, innermost last */
    struct parsed_name parsed[PARSED_NAMES]; /* by serial number */
    GHashTable *started;                     /* by id */
    struct open_range step;
    struct forward_entry forward[FORWARD_OPERATORS]; /* by sequence number */
};

struct ranges *ranges_new(struct tables *tables, struct facts *facts, struct lane_table *lanes,
                          struct windows *windows)
{
    struct ranges *ranges = g_new0(struct ranges, 1);

    ranges->tables = tables;
    ranges->facts = facts;
    ranges->lanes = lanes;
    ranges->windows = windows;
    ranges->started = g_hash_table_new_full(wide_hash_at, g_int64_equal, NULL, g_free);
    return ranges;
}

void ranges_free(struct ranges *ranges)
{
    for (size_t i = 0; i < CHANNEL_MAX_LANES; i++)
        g_clear_pointer(&ranges->stacks[i], g_array_unref);
    g_hash_table_unref(ranges->started);
    g_free(ranges);
}

static GArray *stack_of(struct ranges *ranges, const struct lane_reader *lane)
{
    GArray **stack = &ranges->stacks[lane->index];

    if (G_UNLIKELY(!*stack))
        *stack = g_array_new(FALSE, FALSE, sizeof(struct open_range));
    return *stack;
}

static struct open_range *range_at(const GArray *stack, guint depth)
{
    return &g_array_index(stack, struct open_range, depth);
}

static const struct open_range *innermost(const GArray *stack)
{
    static const struct open_range none;
    return stack && stack->len ? range_at(stack, stack->len - 1) : &none;
}

scope_id ranges_scope(struct ranges *ranges, const struct lane_reader *lane)
{
    return innermost(stack_of(ranges, lane->primary))->scope;
}

static struct forward_entry *forward_for(struct ranges *ranges, int64_t sequence)
{
    return &ranges->forward[(uint64_t)sequence % FORWARD_OPERATORS];
}

static inline struct id_key site_key(const struct site_row *site)
{
    return (struct id_key){KEY_SITE,
                           3,
                           {id_key_word(site->scope, site->stack),
                            id_key_word(site->waiter, site->waiter_thread), site->forward}};
}

static site_id intern_site(struct tables *tables, const struct site_row *site)
{
    site_id id = id_cache_find(&tables->ids, site_key(site));

    return id >= 0 ? id : tables_intern_as(tables, site_key(site), TABLE_SITE, site);
}

/* The site apart from any waiter. */
static inline struct site_row own_site(const struct lane_reader *lane,
                                       const struct open_range *range, const struct origin *origin)
{
    return (struct site_row){.scope = range->scope,
                             .stack = lane_stack(lane, origin->stack),
                             .forward = lane->forward ?: range->forward};
}

__attribute__((noinline)) static site_id
work_out_site(struct ranges *ranges, const struct lane_reader *lane, const struct origin *origin)
{
    const struct open_range *range = innermost(stack_of(ranges, lane->primary));
    struct forward_entry *forward = forward_for(ranges, range->sequence);
    struct site_row site = own_site(lane, range, origin);

    if (range->sequence && forward->sequence == range->sequence && !forward->site)
        forward->site =
            intern_site(ranges->tables, &(struct site_row){forward->scope, site.stack, 0, 0, 0});
    if (origin->waiter_thread) {
        const struct lane_reader *waiting = lane_of_thread(ranges->lanes, origin->waiter_thread);
        struct site_row waiter = {.scope =
                                      waiting ? innermost(stack_of(ranges, waiting))->scope : 0,
                                  .stack = lane_stack(lane, origin->waiter_stack)};
        if (waiting && !origin->waiter_stack)
            waiter.stack = waiting->wait_stack;
        site.waiter = intern_site(ranges->tables, &waiter);
        site.waiter_thread = origin->waiter_thread;
    }
    return intern_site(ranges->tables, &site);
}

site_id ranges_site(struct ranges *ranges, const struct lane_reader *lane,
                    const struct origin *origin)
{
    const struct open_range *range = innermost(ranges->stacks[lane->primary->index]);
    struct site_row site = own_site(lane, range, origin);
    site_id id = range->sequence || origin->waiter_thread
                     ? -1
                     : id_cache_find(&ranges->tables->ids, site_key(&site));

    return id >= 0 ? id : work_out_site(ranges, lane, origin);
}

static scope_id scope_within(struct ranges *ranges, scope_id outer, const struct range_row *row)
{
    return tables_intern(ranges->tables, TABLE_SCOPE,
                         &(struct scope_row){outer, row->name, row->domain, row->style});
}

/* Operators that build no graph node show the number of the next one that does. So of those with
 * one number the last is the real one, and of nested ones the outermost. */
static void link_by_sequence(struct ranges *ranges, struct open_range *range,
                             const struct open_range *outer)
{
    int64_t sequence = range->row.sequence;
    struct forward_entry *forward = forward_for(ranges, sequence);

    range->forward = outer->forward;
    range->sequence = outer->sequence;
    range->in_backward = outer->in_backward || range->row.flags & RANGE_IS_BACKWARD;
    if (sequence && range->row.flags & RANGE_IS_BACKWARD && forward->sequence == sequence) {
        range->forward = forward->site ? forward->site
                                       : tables_intern(ranges->tables, TABLE_SITE,
                                                       &(struct site_row){.scope = forward->scope});
    } else if (sequence && !range->in_backward && sequence != outer->sequence) {
        *forward = (struct forward_entry){sequence, range->scope, 0};
        range->sequence = sequence;
    }
}

static const struct range_row *parse_name(struct ranges *ranges, const struct pooled_text *name)
{
    static const struct range_row unnamed;

    if (!name)
        return &unnamed;

    struct parsed_name *parsed = &ranges->parsed[name->serial % PARSED_NAMES];
    if (parsed->serial != name->serial) {
        *parsed = (struct parsed_name){.serial = name->serial};
        range_name_parse(ranges->tables->catalog, name->bytes, &parsed->row);
    }
    return &parsed->row;
}

static struct open_range open_range(struct ranges *ranges, struct lane_reader *lane,
                                    const struct range_record *record, enum range_style style,
                                    int64_t time)
{
    struct open_range range = {.row = *parse_name(ranges, lane_pooled_text(lane, record->name)),
                               .key = record->key,
                               .window_stamp = windows_stamp(ranges->windows)};
    range.row.start = time;
    range.row.thread = lane_thread(ranges->lanes, lane);
    range.row.style = style;
    range.row.domain = lane_text(ranges->lanes, lane, record->domain);
    range.row.outer = innermost(stack_of(ranges, lane))->scope;
    windows_saw(ranges->windows, SEEN_RANGE, range.row.name);
    return range;
}

static void enter_scope(struct ranges *ranges, GArray *stack, struct open_range range)
{
    range.scope = scope_within(ranges, range.row.outer, &range.row);
    link_by_sequence(ranges, &range, innermost(stack));
    g_array_append_val(stack, range);
}

/* Domains nest apart from each other, so it need not be the innermost. */
static void leave_scope(struct ranges *ranges, GArray *stack, guint depth)
{
    g_array_remove_index(stack, depth);
    for (; depth < stack->len; depth++)
        range_at(stack, depth)->scope = scope_within(
            ranges, depth ? range_at(stack, depth - 1)->scope : 0, &range_at(stack, depth)->row);
}

static void write_range(struct ranges *ranges, enum table table, const struct open_range *range,
                        int64_t end, int64_t flags)
{
    struct range_row row = range->row;

    row.duration = MAX(end - row.start, 0);
    row.flags |= flags;
    if (windows_were_open_since(ranges->windows, range->window_stamp))
        tables_add(ranges->tables, table, &row);
}

static int find_open(const GArray *stack, enum range_style style, uint64_t key)
{
    for (guint depth = stack->len; depth-- > 0;)
        if (range_at(stack, depth)->row.style == style && range_at(stack, depth)->key == key)
            return (int)depth;
    return -1;
}

void ranges_push(struct ranges *ranges, struct lane_reader *lane, const struct range_record *record,
                 int64_t time)
{
    GArray *stack = stack_of(ranges, lane);

    if (stack->len < RANGE_MAX_DEPTH + MAX_STARTED_IN_SCOPE)
        enter_scope(ranges, stack, open_range(ranges, lane, record, RANGE_PUSH_POP, time));
    ranges->tables->has_changed |= windows_are_open(ranges->windows);
}

void ranges_pop(struct ranges *ranges, struct lane_reader *lane, uint64_t domain, int64_t time)
{
    GArray *stack = stack_of(ranges, lane);
    int depth = find_open(stack, RANGE_PUSH_POP, domain);

    if (depth < 0)
        return;
    write_range(ranges, TABLE_RANGE, range_at(stack, depth), time, 0);
    leave_scope(ranges, stack, depth);
}

void ranges_set_collective(struct ranges *ranges, const struct lane_reader *lane,
                           collective_id collective, int64_t number)
{
    GArray *stack = stack_of(ranges, lane);

    if (stack->len) {
        range_at(stack, stack->len - 1)->row.collective = collective;
        range_at(stack, stack->len - 1)->row.collective_number = number;
    }
}

static bool has_room_in_scope(const GArray *stack)
{
    guint started = 0;

    for (guint depth = 0; depth < stack->len; depth++)
        started += range_at(stack, depth)->row.style == RANGE_START_END;
    return started < MAX_STARTED_IN_SCOPE;
}

void ranges_start(struct ranges *ranges, struct lane_reader *lane,
                  const struct range_record *record, int64_t time)
{
    if (g_hash_table_size(ranges->started) >= MAX_STARTED) {
        facts_count_dropped_event(ranges->facts);
        return;
    }

    struct started_range *started = g_new0(struct started_range, 1);
    started->range = open_range(ranges, lane, record, RANGE_START_END, time);
    g_hash_table_replace(ranges->started, &started->range.key, started);

    GArray *stack = stack_of(ranges, lane);
    if (has_room_in_scope(stack)) {
        enter_scope(ranges, stack, started->range);
        started->stack = stack;
    }
    ranges->tables->has_changed |= windows_are_open(ranges->windows);
}

void ranges_end(struct ranges *ranges, struct lane_reader *lane, uint64_t id, int64_t time)
{
    struct started_range *started = g_hash_table_lookup(ranges->started, &id);

    if (!started)
        return;
    if (lane->thread != started->range.row.thread)
        started->range.row.end_thread = lane_thread(ranges->lanes, lane);
    write_range(ranges, TABLE_RANGE, &started->range, time, 0);

    int depth = started->stack ? find_open(started->stack, RANGE_START_END, id) : -1;
    if (depth >= 0)
        leave_scope(ranges, started->stack, depth);
    g_hash_table_remove(ranges->started, &id);
}

void ranges_mark(struct ranges *ranges, struct lane_reader *lane, const struct range_record *record,
                 int64_t time)
{
    struct open_range mark = open_range(ranges, lane, record, RANGE_MARK, time);
    tables_add(ranges->tables, TABLE_RANGE, &mark.row);
}

void ranges_step(struct ranges *ranges, struct lane_reader *lane, int64_t number, int64_t time)
{
    struct open_range *step = &ranges->step;
    char name[32];

    if (step->row.style)
        write_range(ranges, TABLE_RANGE, step, time, 0);
    *step = (struct open_range){0};
    if (number < 0)
        return;

    g_snprintf(name, sizeof name, "step %" G_GINT64_FORMAT, number);
    range_name_parse(ranges->tables->catalog, name, &step->row);
    step->row.start = time;
    step->row.thread = lane_thread(ranges->lanes, lane);
    step->row.style = RANGE_STEP;
    step->window_stamp = windows_stamp(ranges->windows);
    windows_saw_step(ranges->windows);
}

static void write_pushed(struct ranges *ranges, const GArray *stack, enum table table, int64_t end)
{
    for (guint depth = 0; depth < stack->len; depth++)
        if (range_at(stack, depth)->row.style == RANGE_PUSH_POP)
            write_range(ranges, table, range_at(stack, depth), end, RANGE_UNFINISHED);
}

void ranges_abandon(struct ranges *ranges, struct lane_reader *lane, int64_t time)
{
    GArray *stack = stack_of(ranges, lane);

    write_pushed(ranges, stack, TABLE_RANGE, time);
    g_array_set_size(stack, 0);
}

void ranges_write_open(struct ranges *ranges, int64_t now)
{
    GPtrArray *lanes = lanes_all(ranges->lanes);
    struct started_range *started;
    GHashTableIter each;

    for (guint i = 0; i < lanes->len; i++)
        write_pushed(ranges, stack_of(ranges, lanes->pdata[i]), TABLE_OPEN_RANGE, now);
    g_hash_table_iter_init(&each, ranges->started);
    while (g_hash_table_iter_next(&each, NULL, (void **)&started))
        write_range(ranges, TABLE_OPEN_RANGE, &started->range, now, RANGE_UNFINISHED);
    if (ranges->step.row.style)
        write_range(ranges, TABLE_OPEN_RANGE, &ranges->step, now, RANGE_UNFINISHED);
}

static void move_range(struct open_range *range, struct catalog_copier *copier)
{
    catalog_copy_references(copier, TABLE_RANGE, &range->row);
    range->scope = catalog_copy(copier, TABLE_SCOPE, range->scope);
    range->forward = catalog_copy(copier, TABLE_SITE, range->forward);
}

void ranges_move(struct ranges *ranges, struct catalog_copier *copier)
{
    GPtrArray *lanes = lanes_all(ranges->lanes);
    struct started_range *started;
    GHashTableIter each;

    for (guint i = 0; i < lanes->len; i++) {
        const GArray *stack = stack_of(ranges, lanes->pdata[i]);
        for (guint depth = 0; depth < stack->len; depth++)
            move_range(range_at(stack, depth), copier);
    }
    g_hash_table_iter_init(&each, ranges->started);
    while (g_hash_table_iter_next(&each, NULL, (void **)&started))
        move_range(&started->range, copier);
    move_range(&ranges->step, copier);
    for (size_t i = 0; i < PARSED_NAMES; i++)
        ranges->parsed[i].serial = 0;
    for (struct forward_entry *op = ranges->forward; op < ranges->forward + FORWARD_OPERATORS;
         op++) {
        op->scope = catalog_copy(copier, TABLE_SCOPE, op->scope);
        op->site = catalog_copy(copier, TABLE_SITE, op->site);
    }
}
