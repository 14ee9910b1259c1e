#include <stdlib.h>

#include "analysis/sweep/private.h"
#include "base/order.h"
#include "tracefile/heap.h"

enum {
    LONGEST_STRETCH = 128
};

G_STATIC_ASSERT(offsetof(struct work, start) == 0 && offsetof(struct host_span, start) == 0);

static size_t item_size(const struct chunk *chunk)
{
    return chunk->is_work ? sizeof(struct work) : sizeof(struct host_span);
}

static size_t bytes_of(const struct chunk *chunk)
{
    return (size_t)(chunk->end - (const char *)chunk->items);
}

size_t chunk_length(const struct chunk *chunk)
{
    return bytes_of(chunk) / item_size(chunk);
}

static int64_t start_of(const char *item)
{
    return *(const int64_t *)item;
}

/* The one launched first ends a gap: the GPU was not starved once that was on its way. */
static int compare_tied_work(const void *left, const void *right)
{
    const struct work *a = left, *b = right;

    return compare_int64(a->launch_start, b->launch_start) ?: compare_int64(a->end, b->end)
           ?: compare_int64(a->process, b->process) ?: compare_int64(a->name, b->name)
           ?: compare_int64(a->site, b->site);
}

/* Outer before inner. */
static int compare_tied_spans(const void *left, const void *right)
{
    const struct host_span *a = left, *b = right;

    int order = compare_int64(b->end, a->end) ?: compare_int64(a->thread, b->thread);
    return order ?: g_strcmp0(a->name, b->name);
}

struct chunk *chunk_new(bool is_work, size_t capacity)
{
    struct chunk *chunk =
        g_malloc(sizeof *chunk + capacity * item_size(&(struct chunk){.is_work = is_work}));

    chunk->is_work = is_work;
    chunk->next = chunk->end = (char *)chunk->items;
    return chunk;
}

void chunk_order_ties(struct chunk *chunk)
{
    size_t size = item_size(chunk);

    for (char *first = chunk->next, *end; first < chunk->end; first = end) {
        for (end = first + size; end < chunk->end && start_of(end) == start_of(first);)
            end += size;
        if (end > first + size)
            qsort(first, (size_t)(end - first) / size, size,
                  chunk->is_work ? compare_tied_work : compare_tied_spans);
    }
}

static inline bool precedes(const void *left, const void *right)
{
    const struct chunk *a = left, *b = right;

    if (start_of(a->next) != start_of(b->next))
        return start_of(a->next) < start_of(b->next);
    if (a->is_work != b->is_work)
        return b->is_work;
    return (a->is_work ? compare_tied_work : compare_tied_spans)(a->next, b->next) < 0;
}

void merge_add(struct merge *merge, struct chunk *chunk)
{
    if (chunk->next == chunk->end) {
        g_free(chunk);
        return;
    }
    merge->bytes += bytes_of(chunk);
    heap_push(merge->heap, chunk, precedes);
}

/* Hands on the first chunk's next item, and those after it that start before any other chunk's. */
static void take_stretch(struct merge *merge, int64_t time)
{
    struct chunk *const *chunks = (struct chunk *const *)merge->heap->pdata, *first = chunks[0];

    if (!first->is_work) {
        merge->take_span((const struct host_span *)first->next, merge->data);
        first->next += sizeof(struct host_span);
        return;
    }
    for (guint child = 1; child < MIN(merge->heap->len, 3); child++)
        time = MIN(time, start_of(chunks[child]->next));

    /* The rest must wait, or it would leave the cache between this loop and the taker's. */
    const struct work *work = (const struct work *)first->next, *end = work + 1;
    const struct work *limit = work + MIN((const struct work *)first->end - work, LONGEST_STRETCH);
    while (end < limit && end->start < time)
        end++;
    merge->take_work(work, (size_t)(end - work), merge->data);
    first->next = (char *)end;
}

void merge_until(struct merge *merge, int64_t time)
{
    GPtrArray *heap = merge->heap;

    merge->done_until = MAX(merge->done_until, time);
    while (heap->len) {
        struct chunk *first = heap->pdata[0];
        if (start_of(first->next) >= time)
            break;
        take_stretch(merge, time);
        if (first->next == first->end) {
            merge->bytes -= bytes_of(first);
            g_free(heap_pop(heap, precedes));
        } else {
            heap_sift_first(heap, precedes);
        }
    }
}

void merge_clear(struct merge *merge)
{
    while (merge->heap->len)
        g_free(g_ptr_array_steal_index_fast(merge->heap, 0));
    merge->bytes = 0;
}
