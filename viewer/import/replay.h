/* Follows one process through time, to find what a foreign trace only implies: the ranges and
 * Python frames around each event, the launch of each piece of GPU work, and the forward operator
 * and waiting thread behind each piece of the backward pass. */
#pragma once

#include "item.h"
#include "tracefile/catalog.h"

struct replay;

struct replay *replay_new(struct catalog *catalog, const struct process_row *process);
void replay_free(struct replay *replay);

/* Takes items in the sorter's order. Completes the item's row and returns the table that it
 * belongs in, or TABLE_NONE if it was only a clue. */
enum table replay_item(struct replay *replay, struct import_item *item);

/* Of the launches so far that should give GPU work. */
struct launch_counts {
    uint64_t all, without_work;
};

struct launch_counts replay_launch_counts(const struct replay *replay);
