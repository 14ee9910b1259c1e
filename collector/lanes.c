#include "lanes.h"

enum {
    MAX_THREAD_NAMES = 1 << 16 /* of threads that have not ended */
};

struct lane_table {
    struct tables *tables;
    struct channel *channel;
    const struct process_info *process;
    struct text_pool *texts;

    GPtrArray *all;
    GHashTable *by_thread;
    GHashTable *names; /* by thread */
    uint64_t activity; /* changes with every call and poll */
    int64_t polls_since;
};

struct lane_table *lanes_new(struct tables *tables, struct facts *facts, struct channel *channel,
                             const struct process_info *process)
{
    struct lane_table *lanes = g_new(struct lane_table, 1);

    *lanes = (struct lane_table){
        .tables = tables,
        .channel = channel,
        .process = process,
        .texts = text_pool_new(facts),
        .all = g_ptr_array_new_with_free_func(g_free),
        .by_thread = g_hash_table_new(NULL, NULL),
        .names = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .polls_since = process->start,
    };
    return lanes;
}

void lanes_free(struct lane_table *lanes)
{
    text_pool_free(lanes->texts);
    g_ptr_array_unref(lanes->all);
    g_hash_table_unref(lanes->by_thread);
    g_hash_table_unref(lanes->names);
    g_free(lanes);
}

GPtrArray *lanes_all(const struct lane_table *lanes)
{
    return lanes->all;
}

struct lane_reader *lane_of_thread(const struct lane_table *lanes, int32_t thread)
{
    return g_hash_table_lookup(lanes->by_thread, GINT_TO_POINTER(thread));
}

void lanes_notice_new(struct lane_table *lanes)
{
    GPtrArray *all = lanes->all;
    uint32_t used = lanes->channel->lanes_used;

    while (all->len < MIN(used, lanes->process->lane_capacity)) {
        struct lane_reader *lane = g_new0(struct lane_reader, 1);
        lane->lane = channel_lane(lanes->channel, all->len);
        lane->ring.ring = &lane->lane->ring;
        lane->primary = lane;
        lane->index = all->len;
        g_ptr_array_add(all, lane);
    }
}

bool lanes_have_been_active(struct lane_table *lanes)
{
    uint64_t before = lanes->activity;

    lanes->activity = 0;
    for (guint i = 0; i < lanes->all->len; i++) {
        const struct lane_reader *lane = lanes->all->pdata[i];
        lanes->activity += lane->lane->call_version;
        for (enum poll poll = 0; poll < POLLS; poll++)
            lanes->activity += lane->lane->polls[poll];
    }
    return lanes->activity != before;
}

static void write_polls(struct lane_table *lanes, struct lane_reader *lane, int64_t now)
{
#define AS_POLL_NAME(name) #name,
    static const char *const names[POLLS] = {POLLED_CALLS(AS_POLL_NAME)};
    int64_t since = lanes->polls_since;

    for (enum poll poll = 0; poll < POLLS; poll++) {
        uint64_t count = lane->lane->polls[poll] - lane->polls_written[poll];
        if (!count)
            continue;
        lane->polls_written[poll] += count;
        struct poll_row row = {since, MAX(now - since, 0), lane_thread(lanes, lane),
                               tables_string(lanes->tables, names[poll]),
                               .count = (int64_t)(count & UINT32_MAX)};
        if (lanes->process->options.trace & TRACE_CALLS)
            tables_add(lanes->tables, TABLE_POLL, &row);
    }
}

void lanes_write_polls(struct lane_table *lanes, int64_t now)
{
    for (guint i = 0; i < lanes->all->len; i++)
        write_polls(lanes, lanes->all->pdata[i], now);
    lanes->polls_since = MAX(lanes->polls_since, now);
}

void lanes_restate(struct lane_table *lanes)
{
    for (guint i = 0; i < lanes->all->len; i++)
        ((struct lane_reader *)lanes->all->pdata[i])->thread_is_written = false;
}

static void move_slots(uint32_t *slots, size_t count, enum table table,
                       struct catalog_copier *copier)
{
    for (size_t slot = 0; slot < count; slot++)
        if (slots[slot]) /* untouched pages stay so */
            slots[slot] = catalog_copy(copier, table, slots[slot]);
}

void lanes_move(struct lane_table *lanes, struct catalog_copier *copier)
{
    text_pool_forget_ids(lanes->texts);
    for (guint i = 0; i < lanes->all->len; i++) {
        struct lane_reader *lane = lanes->all->pdata[i];
        move_slots(lane->frames, FRAME_SLOTS, TABLE_FRAME, copier);
        move_slots(lane->stacks, STACK_SLOTS, TABLE_STACK, copier);
        lane->forward = catalog_copy(copier, TABLE_SITE, lane->forward);
        lane->wait_stack = catalog_copy(copier, TABLE_STACK, lane->wait_stack);
    }
}

void lanes_name_thread(struct lane_table *lanes, int32_t thread, const char *name)
{
    struct lane_reader *lane = lane_of_thread(lanes, thread);
    bool was_written = lane && lane->thread_is_written;

    if (g_hash_table_size(lanes->names) < MAX_THREAD_NAMES || lane)
        g_hash_table_insert(lanes->names, GINT_TO_POINTER(thread), g_strndup(name, 256));
    if (was_written)
        lane_write_thread(lanes, lane);
}

void lane_begin_thread(struct lane_table *lanes, struct lane_reader *lane, int32_t thread,
                       const char *name)
{
    struct lane_reader *primary = lane_of_thread(lanes, thread);
    lane->thread = thread;
    lane->thread_is_written = false;
    lane->primary = primary ? primary : lane;
    if (!primary)
        g_hash_table_insert(lanes->by_thread, GINT_TO_POINTER(thread), lane);
    if (!g_hash_table_contains(lanes->names, GINT_TO_POINTER(thread)))
        lanes_name_thread(lanes, thread, name);
}

void lane_end_thread(struct lane_table *lanes, struct lane_reader *lane, int64_t now)
{
    write_polls(lanes, lane, now);
    if (lane_of_thread(lanes, lane->thread) == lane) {
        g_hash_table_remove(lanes->by_thread, GINT_TO_POINTER(lane->thread));
        g_hash_table_remove(lanes->names, GINT_TO_POINTER(lane->thread));
    }
    lane->thread = 0;
    lane->primary = lane;
}

void lane_write_thread(struct lane_table *lanes, struct lane_reader *lane)
{
    const char *name = g_hash_table_lookup(lanes->names, GINT_TO_POINTER(lane->thread));

    lane->thread_is_written = true;
    if (name)
        tables_add(lanes->tables, TABLE_THREAD,
                   &(struct thread_row){lane->thread, tables_string(lanes->tables, name)});
}

void lane_set_text(struct lane_table *lanes, struct lane_reader *lane, uint16_t slot,
                   const char *text)
{
    if (slot == 0 || slot >= TEXT_SLOTS)
        return;
    text_pool_release(lanes->texts, lane->texts[slot]);
    lane->texts[slot] = text_pool_acquire(lanes->texts, text);
}

string_id lanes_intern_text(struct lane_table *lanes, struct pooled_text *text)
{
    return text->id = tables_string(lanes->tables, text->bytes);
}

/* The fence pairs with the one in the preload's call_abandon(). */
bool lane_open_call(const struct lane_reader *lane, struct call_record *call)
{
    uint32_t version = atomic_load_explicit(&lane->lane->call_version, memory_order_acquire);

    if (version % 2 == 0)
        return false;
    *call = lane->lane->call;
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&lane->lane->call_version, memory_order_relaxed) == version;
}
