#include "merge.h"

#include "tracefile/heap.h"

enum {
    PASS_BYTES = 4 << 20,     /* then checkpoints and the like get their turn */
    RELEASE_BYTES = 64 << 10, /* how often a writer that waits is given room */
    BATCH_BYTES = 8 << 10,    /* between looks at the size of the catalog */
    HEAVY_BYTES = RING_BYTES / 4,
};

/* A record that was there on an earlier pass is due whatever time it claims. */
static inline const struct record *peek_due(struct lane_reader *lane, uint64_t ticks)
{
    const struct record *record = ring_peek(&lane->ring, &lane->next);

    if (record && lane->next.time > ticks) {
        if ((int64_t)(lane->overdue - lane->ring.tail) <= 0)
            return NULL;
        lane->next.time = ticks;
    }
    return record;
}

static inline bool is_due_sooner(const void *left, const void *right)
{
    const struct lane_reader *a = left, *b = right;

    return a->next.time < b->next.time;
}

/* Of the lanes with a record due, earliest first. */
static GPtrArray *build_heap(const GPtrArray *lanes, uint64_t ticks)
{
    GPtrArray *heap = g_ptr_array_sized_new(lanes->len);

    for (guint i = 0; i < lanes->len; i++) {
        struct lane_reader *lane = lanes->pdata[i];
        lane->overdue = lane->ring.known_head;
        ring_look(&lane->ring);
        if ((lane->due = peek_due(lane, ticks)))
            heap_push(heap, lane, is_due_sooner);
    }
    return heap;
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

/* Returns how many bytes it decoded: about BATCH_BYTES, unless the heap is left empty. */
static size_t drain_batch(struct parts *parts, GPtrArray *heap, uint64_t ticks)
{
    size_t drained = 0;

    while (heap->len && drained < BATCH_BYTES) {
        struct lane_reader *lane = heap->pdata[0];
        uint32_t size = lane->next.size;

        decode_record(parts, lane, &lane->next, lane->due);
        drained += size;
        ring_advance(&lane->ring, &lane->next);
        if (lane->ring.tail % RELEASE_BYTES < size)
            ring_release(&lane->ring);
        if (!(lane->due = peek_due(lane, ticks)))
            heap_pop(heap, is_due_sooner);
        else if (heap->len > 1)
            heap_sift_first(heap, is_due_sooner);
    }
    return drained;
}

enum pass_result merge_lanes(struct parts *parts, uint64_t ticks, size_t catalog_limit)
{
    const GPtrArray *lanes = lanes_all(parts->lanes);
    g_autoptr(GPtrArray) heap = build_heap(lanes, ticks);
    size_t drained = 0;

    while (heap->len && drained < PASS_BYTES &&
           catalog_bytes(parts->tables.catalog) < catalog_limit)
        drained += drain_batch(parts, heap, ticks);
    release_rings(lanes, parts->facts);
    if (heap->len)
        return PASS_BEHIND;
    return drained >= HEAVY_BYTES ? PASS_HEAVY : drained ? PASS_LIGHT : PASS_IDLE;
}
