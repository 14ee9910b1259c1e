/* Finds the same collective on each of its ranks. Where NCCL has not told its communicator and
 * number, that is the next of its kind and group on every rank, if they have one size, overlap and
 * end together. What has no such partners is passed over. */
#pragma once

#include "analysis/collective_kind.h"
#include "analysis/collectives/clock_tolerance.h"
#include "reports/ranks/ranks.h"
#include "run/events.h"

struct collective_matcher;

/* Every rank below ranks->world_size must be in the run. Waits and counts go into `ranks`. */
struct collective_matcher *collective_matcher_new(struct run *run, struct ranks *ranks);
void collective_matcher_free(struct collective_matcher *matcher);

/* Takes kernels that communicate, in order of start. */
void collective_matcher_add(struct collective_matcher *matcher, const struct item *item);
