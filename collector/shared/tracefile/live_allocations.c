#include "live_allocations.h"

#include <string.h>

#include "wide_hash.h"

enum {
    MAX_APPLIED = 1 << 19,
    FIRST_BUCKETS = 64,
};

struct allocation_name {
    int64_t key; /* its address, or without one its size, negated */
    int32_t device;
    bool of_framework; /* its first block in a CUDA allocation has that allocation's address */
};

struct live_allocation {
    struct allocation_name name;
    struct live_allocation *next;  /* in its bucket */
    struct live_allocation *older; /* of the same size */
    int64_t value[];
};

/* A chained hash table of our own: a tensor comes or goes as often as a kernel runs, and GLib's
 * table made that cost more than all else that is done with one. */
struct live_allocations {
    struct live_allocation **buckets;
    size_t bucket_count, count;
    size_t value_size;
    struct live_allocation *spare; /* chained by `older` */
};

static struct allocation_name name_of(const struct memory_row *row)
{
    int64_t key = row->address ? row->address : row->bytes > 0 ? -row->bytes : row->bytes;

    return (struct allocation_name){key, (int32_t)row->device, row->flags & MEMORY_FRAMEWORK};
}

static bool are_same(struct allocation_name a, struct allocation_name b)
{
    return a.key == b.key && a.device == b.device && a.of_framework == b.of_framework;
}

/* What points to the allocation of that name, or the NULL at which it would be added. */
static struct live_allocation **link_to(const struct live_allocations *live,
                                        struct allocation_name name)
{
    struct live_allocation **link =
        &live->buckets[wide_hash_at(&name.key) & (live->bucket_count - 1)];

    while (*link && !are_same((*link)->name, name))
        link = &(*link)->next;
    return link;
}

static void grow(struct live_allocations *live)
{
    g_autofree struct live_allocation **old = live->buckets;
    size_t old_count = live->bucket_count;

    live->bucket_count = MAX(2 * old_count, FIRST_BUCKETS);
    live->buckets = g_new0(struct live_allocation *, live->bucket_count);
    for (size_t i = 0; i < old_count; i++) {
        for (struct live_allocation *allocation = old[i], *next; allocation; allocation = next) {
            next = g_steal_pointer(&allocation->next);
            *link_to(live, allocation->name) = allocation;
        }
    }
}

/* Takes one out of its chain, where `successor` then stands unless it is NULL. */
static void replace(struct live_allocations *live, struct live_allocation **link,
                    struct live_allocation *successor)
{
    struct live_allocation *gone = *link;

    if (successor)
        successor->next = gone->next;
    *link = successor ? successor : gone->next;
    live->count -= !successor;
}

static void keep_as_spare(struct live_allocations *live, struct live_allocation *allocation)
{
    allocation->older = live->spare;
    live->spare = allocation;
}

static void free_with_older(struct live_allocation *allocation)
{
    for (struct live_allocation *older; allocation; allocation = older) {
        older = allocation->older;
        g_free(allocation);
    }
}

struct live_allocations *live_allocations_new(size_t value_size)
{
    struct live_allocations *live = g_new0(struct live_allocations, 1);

    live->value_size = value_size;
    grow(live);
    return live;
}

void live_allocations_free(struct live_allocations *live)
{
    if (!live)
        return;
    for (struct live_walk walk = live_walk_begin(live); live_walk_next(&walk);)
        live_walk_remove(&walk);
    free_with_older(live->spare);
    g_free(live->buckets);
    g_free(live);
}

static struct live_allocation *allocation_new(struct live_allocations *live,
                                              struct allocation_name name)
{
    struct live_allocation *allocation = live->spare;

    if (allocation)
        live->spare = allocation->older;
    else
        allocation = g_malloc(sizeof *allocation + live->value_size);
    *allocation = (struct live_allocation){.name = name};
    memset(allocation->value, 0, live->value_size);
    return allocation;
}

void *live_allocations_add(struct live_allocations *live, const struct memory_row *row)
{
    if (2 * live->count >= live->bucket_count)
        grow(live);

    struct live_allocation **link = link_to(live, name_of(row)), *namesake = *link;
    struct live_allocation *allocation = allocation_new(live, name_of(row));

    if (!namesake) {
        *link = allocation;
        live->count++;
        return allocation->value;
    }
    replace(live, link, allocation);
    if (row->address)
        free_with_older(namesake);
    else
        allocation->older = namesake;
    return allocation->value;
}

void *live_allocations_find(const struct live_allocations *live, const struct memory_row *row)
{
    struct live_allocation *allocation = *link_to(live, name_of(row));

    return allocation ? allocation->value : NULL;
}

void live_allocations_remove(struct live_allocations *live, const struct memory_row *row)
{
    struct live_allocation **link = link_to(live, name_of(row)), *allocation = *link;

    if (!allocation)
        return;
    replace(live, link, allocation->older);
    keep_as_spare(live, allocation);
}

bool live_allocations_apply(struct live_allocations *live, const struct memory_row *row)
{
    if (row->flags & MEMORY_RESTATED && live_allocations_find(live, row))
        return false;
    if (row->bytes < 0)
        live_allocations_remove(live, row);
    else if (row->bytes && row->address && live->count < MAX_APPLIED)
        *(struct memory_row *)live_allocations_add(live, row) = *row;
    return true;
}

size_t live_allocations_count(const struct live_allocations *live)
{
    return live->count;
}

struct live_walk live_walk_begin(struct live_allocations *live)
{
    return (struct live_walk){live, .link = live->buckets};
}

void *live_walk_next(struct live_walk *walk)
{
    if (walk->has_given)
        walk->link = &(*walk->link)->next;
    while (!*walk->link && walk->bucket + 1 < walk->live->bucket_count)
        walk->link = &walk->live->buckets[++walk->bucket];
    walk->has_given = *walk->link;
    return walk->has_given ? (*walk->link)->value : NULL;
}

void live_walk_remove(struct live_walk *walk)
{
    struct live_allocation *allocation = *walk->link;

    replace(walk->live, walk->link, NULL);
    free_with_older(allocation);
    walk->has_given = false;
}
