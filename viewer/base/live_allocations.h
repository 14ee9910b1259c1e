/* The allocations of one process that have not been released, as its memory rows come in order.
 * Those without an address cannot be followed, and are not kept; nor are more than 2^19 at once. */
#pragma once

#include "tracefile/schema.h"

struct live_allocations;

struct live_allocations *live_allocations_new(void);
void live_allocations_free(struct live_allocations *live);

/* False if the row only restates an allocation that is known. */
bool live_allocations_apply(struct live_allocations *live, const struct memory_row *row);

size_t live_allocations_count(const struct live_allocations *live);
void live_allocations_each(const struct live_allocations *live,
                           void (*visit)(const struct memory_row *allocation, void *data),
                           void *data);
