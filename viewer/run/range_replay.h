/* Which instances of ranges enclose a call or a launch. A site's scope has only their folded
 * names; this has their times, counters and inputs, and room for a sum of one's own on each.
 *
 *     struct query query = {.events = GPU_EVENTS, .context = RANGE_EVENTS, .gpu_by_launch = true};
 *     while ((item = cursor_next(cursor)))
 *         if (item->table == TABLE_RANGE)
 *             range_replay_add(replay, item);
 *         else
 *             charge(item->gpu, range_replay_around(replay, item));
 */
#pragma once

#include "run/events.h"

struct range_instance {
    const struct process *process;
    struct range_row row;
    max_align_t state[]; /* the caller's, zeroed at first */
};

struct range_replay;

/* `closed`, unless NULL, sees each instance once, when nothing more can fall inside it. That may
 * be long after its end, and as late as range_replay_free(). */
struct range_replay *range_replay_new(const struct run *run, size_t state_size,
                                      void (*closed)(struct range_instance *instance, void *data),
                                      void *data);
void range_replay_free(struct range_replay *replay);

/* Opens a range from the cursor; leave out the styles that you don't want. A range holds the times
 * from its start up to, but not at, its end. */
struct range_instance *range_replay_add(struct range_replay *replay, const struct item *range);

/* The next two return struct range_instance pointers, outermost first, in an array that is valid
 * until the next call of any function here. Times must not go backwards. */

/* Those open on one thread, or with PROCESS_WIDE the open RANGE_STEP ranges. */
#define PROCESS_WIDE INT64_MIN
const GPtrArray *range_replay_on_thread(struct range_replay *replay, const struct process *process,
                                        int64_t thread, int64_t time);

/* Those around a call, a memory event or a GPU row's launch: steps, then the ranges of its site's
 * waiter_thread, then those of its own thread. */
const GPtrArray *range_replay_around(struct range_replay *replay, const struct item *item);
