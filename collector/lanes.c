#include "lanes.h"

#include "decode.h"
#include "facts.h"
#include "ranges.h"

enum {
    PASS_BYTES = 4 << 20,       /* then checkpoints and the like get their turn */
    RELEASE_BYTES = 64 << 10,   /* how often a writer that waits is given room */
    MAX_THREAD_NAMES = 1 << 16, /* of threads that have not ended */
};

struct lanes {
    GPtrArray *all;
    GHashTable *by_thread;
    GHashTable *names;                           /* by thread */
    struct lane_reader *heap[CHANNEL_MAX_LANES]; /* those with a record due, earliest first */
    uint64_t stir;
};

static void forget_interned(struct text_slot *slot)
{
    g_clear_pointer(&slot->as_range, g_free);
    slot->id = 0;
}

static void lane_free(void *data)
{
    struct lane_reader *lane = data;

    for (size_t slot = 0; slot < TEXT_SLOTS; slot++) {
        g_free(lane->texts[slot].text);
        g_free(lane->texts[slot].as_range);
    }
    g_array_unref(lane->open_ranges);
    g_free(lane);
}

struct lanes *lanes_new(void)
{
    struct lanes *lanes = g_new0(struct lanes, 1);

    lanes->all = g_ptr_array_new_with_free_func(lane_free);
    lanes->by_thread = g_hash_table_new(NULL, NULL);
    lanes->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return lanes;
}

void lanes_free(struct lanes *lanes)
{
    g_ptr_array_unref(lanes->all);
    g_hash_table_unref(lanes->by_thread);
    g_hash_table_unref(lanes->names);
    g_free(lanes);
}

GPtrArray *lanes_all(const struct collector *collector)
{
    return collector->lanes->all;
}

struct lane_reader *lane_of_thread(const struct collector *collector, int32_t thread)
{
    return g_hash_table_lookup(collector->lanes->by_thread, GINT_TO_POINTER(thread));
}

static void notice_new_lanes(struct collector *collector)
{
    GPtrArray *all = collector->lanes->all;
    uint32_t used = collector->channel->lanes_used;

    while (all->len < MIN(used, collector->process.lane_capacity)) {
        struct lane_reader *lane = g_new0(struct lane_reader, 1);
        lane->lane = channel_lane(collector->channel, all->len);
        lane->ring.ring = &lane->lane->ring;
        lane->primary = lane;
        lane->open_ranges = ranges_new_stack();
        g_ptr_array_add(all, lane);
    }
}

/* A record that was there on an earlier pass is due whatever time it claims. */
static const struct record *peek_due(struct lane_reader *lane, uint64_t ticks)
{
    const struct record *record = ring_peek(&lane->ring, &lane->next);

    if (record && lane->next.time > ticks) {
        if ((int64_t)(lane->overdue - lane->ring.tail) <= 0)
            return NULL;
        lane->next.time = ticks;
    }
    return record;
}

static void sift_down(struct lane_reader **heap, size_t count, size_t at)
{
    struct lane_reader *sinking = heap[at];

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->next.time < heap[child]->next.time;
        if (sinking->next.time <= heap[child]->next.time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static size_t build_heap(struct lanes *lanes, uint64_t ticks)
{
    size_t count = 0;

    for (guint i = 0; i < lanes->all->len; i++) {
        struct lane_reader *lane = lanes->all->pdata[i];
        lane->overdue = lane->ring.known_head;
        ring_look(&lane->ring);
        if ((lane->due = peek_due(lane, ticks)))
            lanes->heap[count++] = lane;
    }
    for (size_t at = count / 2; at-- > 0;)
        sift_down(lanes->heap, count, at);
    return count;
}

static void release_rings(struct collector *collector)
{
    for (guint i = 0; i < collector->lanes->all->len; i++) {
        struct lane_reader *lane = collector->lanes->all->pdata[i];
        if (lane->ring.tail != lane->ring.ring->tail)
            ring_release(&lane->ring);
        if (lane->ring.corrupt)
            facts_note_corruption(collector);
        lane->ring.corrupt = false;
    }
}

enum pass_result lanes_drain(struct collector *collector, uint64_t ticks)
{
    struct lane_reader **heap = collector->lanes->heap;
    size_t drained = 0;

    notice_new_lanes(collector);
    size_t count = build_heap(collector->lanes, ticks);
    while (count && drained < PASS_BYTES) {
        struct lane_reader *lane = heap[0];

        decode_record(collector, lane, &lane->next, lane->due);
        drained += lane->next.size;
        ring_advance(&lane->ring, &lane->next);
        if (lane->ring.tail % RELEASE_BYTES < lane->next.size)
            ring_release(&lane->ring);
        if (!(lane->due = peek_due(lane, ticks)))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
    release_rings(collector);
    return count ? PASS_BEHIND : drained ? PASS_CAUGHT_UP : PASS_IDLE;
}

bool lanes_have_stirred(struct collector *collector)
{
    struct lanes *lanes = collector->lanes;
    uint64_t before = lanes->stir;

    lanes->stir = 0;
    for (guint i = 0; i < lanes->all->len; i++) {
        const struct lane_reader *lane = lanes->all->pdata[i];
        lanes->stir += lane->lane->call_version;
        for (enum poll poll = 0; poll < POLLS; poll++)
            lanes->stir += lane->lane->polls[poll];
    }
    return lanes->stir != before;
}

static void write_polls(struct collector *collector, struct lane_reader *lane)
{
#define AS_POLL_NAME(name) #name,
    static const char *const names[POLLS] = {POLLED_CALLS(AS_POLL_NAME)};
    int64_t since = MAX(collector->last_checkpoint, collector->process.start);

    for (enum poll poll = 0; poll < POLLS; poll++) {
        uint64_t count = lane->lane->polls[poll] - lane->polls_written[poll];
        if (!count)
            continue;
        lane->polls_written[poll] += count;
        struct poll_row row = {since, MAX(collector->now - since, 0), lane_thread(collector, lane),
                               collector_string(collector, names[poll]),
                               (int64_t)(count & UINT32_MAX)};
        if (collector->options->trace & TRACE_CALLS)
            collector_write(collector, TABLE_POLL, &row);
    }
}

void lanes_write_polls(struct collector *collector)
{
    for (guint i = 0; i < collector->lanes->all->len; i++)
        write_polls(collector, collector->lanes->all->pdata[i]);
}

void lanes_restate(struct collector *collector)
{
    for (guint i = 0; i < collector->lanes->all->len; i++)
        ((struct lane_reader *)collector->lanes->all->pdata[i])->thread_is_written = false;
}

static void move_slots(uint32_t *slots, size_t count, enum table table,
                       struct catalog_copier *copier)
{
    for (size_t slot = 0; slot < count; slot++)
        if (slots[slot]) /* untouched pages stay so */
            slots[slot] = catalog_copy(copier, table, slots[slot]);
}

void lanes_move(struct collector *collector, struct catalog_copier *copier)
{
    for (guint i = 0; i < collector->lanes->all->len; i++) {
        struct lane_reader *lane = collector->lanes->all->pdata[i];
        for (size_t slot = 0; slot < TEXT_SLOTS; slot++)
            if (lane->texts[slot].id || lane->texts[slot].as_range)
                forget_interned(&lane->texts[slot]);
        move_slots(lane->frames, FRAME_SLOTS, TABLE_FRAME, copier);
        move_slots(lane->stacks, STACK_SLOTS, TABLE_STACK, copier);
    }
}

void lanes_name_thread(struct collector *collector, int32_t thread, const char *name)
{
    struct lane_reader *lane = lane_of_thread(collector, thread);
    bool was_written = lane && lane->thread_is_written;

    if (g_hash_table_size(collector->lanes->names) < MAX_THREAD_NAMES || lane)
        g_hash_table_insert(collector->lanes->names, GINT_TO_POINTER(thread), g_strndup(name, 256));
    if (was_written) {
        lane->thread_is_written = false;
        lane_thread(collector, lane);
    }
}

void lane_begin_thread(struct collector *collector, struct lane_reader *lane, int32_t thread,
                       const char *name)
{
    if (lane->thread)
        lane_end_thread(collector, lane, collector->now);

    struct lane_reader *primary = lane_of_thread(collector, thread);
    lane->thread = thread;
    lane->thread_is_written = false;
    lane->primary = primary ? primary : lane;
    if (!primary)
        g_hash_table_insert(collector->lanes->by_thread, GINT_TO_POINTER(thread), lane);
    if (!g_hash_table_contains(collector->lanes->names, GINT_TO_POINTER(thread)))
        lanes_name_thread(collector, thread, name);
}

void lane_end_thread(struct collector *collector, struct lane_reader *lane, int64_t time)
{
    write_polls(collector, lane);
    ranges_abandon(collector, lane, time);
    if (lane_of_thread(collector, lane->thread) == lane) {
        g_hash_table_remove(collector->lanes->by_thread, GINT_TO_POINTER(lane->thread));
        g_hash_table_remove(collector->lanes->names, GINT_TO_POINTER(lane->thread));
    }
    lane->thread = 0;
    lane->primary = lane;
}

int64_t lane_thread(struct collector *collector, struct lane_reader *lane)
{
    if (G_UNLIKELY(!lane->thread_is_written)) {
        const char *name =
            g_hash_table_lookup(collector->lanes->names, GINT_TO_POINTER(lane->thread));
        lane->thread_is_written = true;
        if (name)
            collector_write(collector, TABLE_THREAD,
                            &(struct thread_row){lane->thread, collector_string(collector, name)});
    }
    return lane->thread;
}

void lane_set_text(struct lane_reader *lane, uint16_t slot, const char *text)
{
    if (slot == 0 || slot >= TEXT_SLOTS)
        return;
    g_free(lane->texts[slot].text);
    lane->texts[slot].text = g_strdup(text);
    forget_interned(&lane->texts[slot]);
}

string_id lane_text(struct collector *collector, struct lane_reader *lane, uint16_t slot)
{
    struct text_slot *text = &lane->texts[slot < TEXT_SLOTS ? slot : 0];

    if (G_UNLIKELY(!text->id && text->text))
        text->id = collector_string(collector, text->text);
    return text->id;
}

bool lane_open_call(const struct lane_reader *lane, struct call_record *call)
{
    uint32_t version = atomic_load_explicit(&lane->lane->call_version, memory_order_acquire);

    if (version % 2 == 0)
        return false;
    *call = lane->lane->call;
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&lane->lane->call_version, memory_order_relaxed) == version;
}
