#include "merge.h"

enum {
    PASS_BYTES = 4 << 20,     /* then checkpoints and the like get their turn */
    RELEASE_BYTES = 64 << 10, /* how often a writer that waits is given room */
};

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

/* Of the lanes with a record due, earliest first. */
static size_t build_heap(struct lane_reader **heap, const GPtrArray *lanes, uint64_t ticks)
{
    size_t count = 0;

    for (guint i = 0; i < lanes->len; i++) {
        struct lane_reader *lane = lanes->pdata[i];
        lane->overdue = lane->ring.known_head;
        ring_look(&lane->ring);
        if ((lane->due = peek_due(lane, ticks)))
            heap[count++] = lane;
    }
    for (size_t at = count / 2; at-- > 0;)
        sift_down(heap, count, at);
    return count;
}

static void release_rings(const GPtrArray *lanes, struct facts *facts)
{
    for (guint i = 0; i < lanes->len; i++) {
        struct lane_reader *lane = lanes->pdata[i];
        if (lane->ring.tail != lane->ring.ring->tail)
            ring_release(&lane->ring);
        if (lane->ring.corrupt)
            facts_note_corruption(facts);
        lane->ring.corrupt = false;
    }
}

enum pass_result merge_lanes(struct parts *parts, uint64_t ticks, size_t catalog_limit)
{
    struct lane_reader *heap[CHANNEL_MAX_LANES];
    const GPtrArray *lanes = lanes_all(parts->lanes);
    size_t count = build_heap(heap, lanes, ticks), drained = 0;

    while (count && drained < PASS_BYTES && catalog_bytes(parts->tables.catalog) < catalog_limit) {
        struct lane_reader *lane = heap[0];

        decode_record(parts, lane, &lane->next, lane->due);
        drained += lane->next.size;
        ring_advance(&lane->ring, &lane->next);
        if (lane->ring.tail % RELEASE_BYTES < lane->next.size)
            ring_release(&lane->ring);
        if (!(lane->due = peek_due(lane, ticks)))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
    release_rings(lanes, parts->facts);
    return count ? PASS_BEHIND : drained ? PASS_CAUGHT_UP : PASS_IDLE;
}
