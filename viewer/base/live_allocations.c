#include "base/live_allocations.h"

#include <glib.h>

#include "tracefile/wide_hash.h"

enum {
    MAX_KEPT = 1 << 19
};

struct live_allocations {
    GHashTable *rows;
};

static guint hash_block(const void *row)
{
    return wide_hash_at(&((const struct memory_row *)row)->address);
}

/* A framework's first block in a CUDA allocation has that allocation's address. */
static gboolean is_same_block(const void *left, const void *right)
{
    const struct memory_row *a = left, *b = right;

    return a->address == b->address && a->device == b->device &&
           !((a->flags ^ b->flags) & MEMORY_FRAMEWORK);
}

struct live_allocations *live_allocations_new(void)
{
    struct live_allocations *live = g_new(struct live_allocations, 1);

    live->rows = g_hash_table_new_full(hash_block, is_same_block, g_free, NULL);
    return live;
}

void live_allocations_free(struct live_allocations *live)
{
    if (!live)
        return;
    g_hash_table_unref(live->rows);
    g_free(live);
}

bool live_allocations_apply(struct live_allocations *live, const struct memory_row *row)
{
    if (row->flags & MEMORY_RESTATED && g_hash_table_contains(live->rows, row))
        return false;
    if (row->bytes < 0)
        g_hash_table_remove(live->rows, row);
    else if (row->bytes && row->address && live_allocations_count(live) < MAX_KEPT)
        g_hash_table_add(live->rows, g_memdup2(row, sizeof *row));
    return true;
}

size_t live_allocations_count(const struct live_allocations *live)
{
    return g_hash_table_size(live->rows);
}

void live_allocations_each(const struct live_allocations *live,
                           void (*visit)(const struct memory_row *allocation, void *data),
                           void *data)
{
    GHashTableIter each;
    void *row;

    for (g_hash_table_iter_init(&each, live->rows); g_hash_table_iter_next(&each, &row, NULL);)
        visit(row, data);
}
