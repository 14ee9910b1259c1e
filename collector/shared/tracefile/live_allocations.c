#include "live_allocations.h"

#include "wide_hash.h"

enum {
    MAX_APPLIED = 1 << 19
};

struct live_allocation {
    int64_t key; /* its address, or without one its size, negated */
    int32_t device;
    bool of_framework; /* its first block in a CUDA allocation has that allocation's address */
    struct live_allocation *older; /* of the same size */
    int64_t value[];
};

struct live_allocations {
    GHashTable *newest; /* a set of struct live_allocation */
    size_t value_size;
};

static struct live_allocation named_by(const struct memory_row *row)
{
    int64_t key = row->address ? row->address : row->bytes > 0 ? -row->bytes : row->bytes;

    return (struct live_allocation){key, (int32_t)row->device, row->flags & MEMORY_FRAMEWORK, NULL};
}

static gboolean are_same(const void *left, const void *right)
{
    const struct live_allocation *a = left, *b = right;

    return a->key == b->key && a->device == b->device && a->of_framework == b->of_framework;
}

static void free_with_older(void *data)
{
    for (struct live_allocation *allocation = data, *older; allocation; allocation = older) {
        older = allocation->older;
        g_free(allocation);
    }
}

struct live_allocations *live_allocations_new(size_t value_size)
{
    struct live_allocations *live = g_new(struct live_allocations, 1);

    live->newest = g_hash_table_new_full(wide_hash_at, are_same, free_with_older, NULL);
    live->value_size = value_size;
    return live;
}

void live_allocations_free(struct live_allocations *live)
{
    if (!live)
        return;
    g_hash_table_unref(live->newest);
    g_free(live);
}

void *live_allocations_add(struct live_allocations *live, const struct memory_row *row)
{
    struct live_allocation *allocation = g_malloc0(sizeof *allocation + live->value_size);

    *allocation = named_by(row);
    if (!row->address)
        g_hash_table_steal_extended(live->newest, allocation, (void **)&allocation->older, NULL);
    g_hash_table_add(live->newest, allocation);
    return allocation->value;
}

static struct live_allocation *look_up(const struct live_allocations *live,
                                       const struct memory_row *row)
{
    struct live_allocation wanted = named_by(row);

    return g_hash_table_lookup(live->newest, &wanted);
}

void *live_allocations_find(const struct live_allocations *live, const struct memory_row *row)
{
    struct live_allocation *allocation = look_up(live, row);

    return allocation ? allocation->value : NULL;
}

void live_allocations_remove(struct live_allocations *live, const struct memory_row *row)
{
    struct live_allocation wanted = named_by(row), *allocation;

    if (!g_hash_table_steal_extended(live->newest, &wanted, (void **)&allocation, NULL))
        return;
    if (allocation->older)
        g_hash_table_add(live->newest, allocation->older);
    g_free(allocation);
}

bool live_allocations_apply(struct live_allocations *live, const struct memory_row *row)
{
    if (row->flags & MEMORY_RESTATED && look_up(live, row))
        return false;
    if (row->bytes < 0)
        live_allocations_remove(live, row);
    else if (row->bytes && row->address && live_allocations_count(live) < MAX_APPLIED)
        *(struct memory_row *)live_allocations_add(live, row) = *row;
    return true;
}

size_t live_allocations_count(const struct live_allocations *live)
{
    return g_hash_table_size(live->newest);
}

struct live_walk live_walk_begin(struct live_allocations *live)
{
    struct live_walk walk;

    g_hash_table_iter_init(&walk.each, live->newest);
    return walk;
}

void *live_walk_next(struct live_walk *walk)
{
    struct live_allocation *allocation;

    return g_hash_table_iter_next(&walk->each, (void **)&allocation, NULL) ? allocation->value
                                                                           : NULL;
}

void live_walk_remove(struct live_walk *walk)
{
    g_hash_table_iter_remove(&walk->each);
}
