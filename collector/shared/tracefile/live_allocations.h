/* The allocations of one process that have not been released, each with a value of the caller's.
 *
 * A memory row names one by its address, its device and whether a framework made it. Without an
 * address, it names the newest of its size. */
#pragma once

#include <glib.h>

#include "schema.h"

struct live_allocations;

struct live_allocations *live_allocations_new(size_t value_size);
void live_allocations_free(struct live_allocations *live);

/* These return the value, which lasts until the allocation is removed. A new one is zeroed, and
 * replaces any at the same address. NULL if there is none. */
void *live_allocations_add(struct live_allocations *live, const struct memory_row *row);
void *live_allocations_find(const struct live_allocations *live, const struct memory_row *row);

void live_allocations_remove(struct live_allocations *live, const struct memory_row *row);

/* For a set whose values are rows: adds or removes as the row says, if it has an address and fewer
 * than 2^19 are live. False if it only restates an allocation that is known. */
bool live_allocations_apply(struct live_allocations *live, const struct memory_row *row);

/* The rest see only the newest of those that have a size in common and no address. */
size_t live_allocations_count(const struct live_allocations *live);

/* Visits each value, in no order:
 *     for (struct live_walk walk = live_walk_begin(live); (value = live_walk_next(&walk));) */
struct live_walk {
    struct live_allocations *live;
    size_t bucket;
    struct live_allocation **link; /* to the one that was given last, or else to the next */
    bool has_given;
};
struct live_walk live_walk_begin(struct live_allocations *live);
void *live_walk_next(struct live_walk *walk);
void live_walk_remove(struct live_walk *walk);
