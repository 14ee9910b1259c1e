/* Ties GPU work to the call that launched it, through their common correlation id.
 *
 * Launches are remembered until JOIN_CAPACITY later ids have been issued, so give it launches and
 * work in roughly the order of time. One launch may serve many rows, as a graph's does. */
#pragma once

#include "catalog.h"

enum {
    JOIN_CAPACITY = 1 << 20
};

struct join;

struct join *join_new(void);
void join_free(struct join *join);

/* `awaited` says that the call must give a GPU record, so that its absence counts as a loss. */
void join_add_launch(struct join *join, const struct call_row *call, bool awaited);

/* Fills in the launch of `work`. False, with `work` unchanged, if that is not known. */
bool join_match(struct join *join, struct gpu_row *work);

/* How many awaited launches have had no GPU record so far. */
uint64_t join_awaited_count(const struct join *join);

/* The oldest of those still remembered, with its times, thread, name, kernel and site. */
bool join_oldest_awaited(struct join *join, struct call_row *call);

/* Moves the ids that it holds to another catalog. Old launches whose sites would take much room,
 * and awaited ones well past the copier's limit, keep only their call, thread and times. */
void join_move(struct join *join, struct catalog_copier *copier);

/* Whether that happened to the launch of `work`, which has been matched. */
bool join_forgot_site(const struct join *join, const struct gpu_row *work);
