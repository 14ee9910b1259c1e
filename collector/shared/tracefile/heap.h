/* A binary heap of pointers, least first, for merging sorted sources: take from the first source,
 * then call heap_sift_first() or, if it has run out, heap_pop(). All of it is inlined, so that the
 * order is too. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef bool heap_precedes(const void *left, const void *right);

#define HEAP_INLINE static inline __attribute__((always_inline))

HEAP_INLINE void heap_push(GPtrArray *heap, void *item, heap_precedes *precedes)
{
    size_t at = heap->len;

    g_ptr_array_add(heap, item);
    for (; at && precedes(item, heap->pdata[(at - 1) / 2]); at = (at - 1) / 2)
        heap->pdata[at] = heap->pdata[(at - 1) / 2];
    heap->pdata[at] = item;
}

/* Restores the order after the first item has grown. The heap must not be empty. */
HEAP_INLINE void heap_sift_first(GPtrArray *heap, heap_precedes *precedes)
{
    void **items = heap->pdata, *item = items[0];
    size_t count = heap->len, at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(items[child + 1], items[child]);
        if (!precedes(items[child], item))
            break;
        items[at] = items[child];
    }
    items[at] = item;
}

/* Removes the first item and returns it, without freeing it. */
HEAP_INLINE void *heap_pop(GPtrArray *heap, heap_precedes *precedes)
{
    void *first = g_ptr_array_steal_index_fast(heap, 0);

    if (heap->len)
        heap_sift_first(heap, precedes);
    return first;
}
