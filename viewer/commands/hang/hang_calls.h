/* Compares the ranks' NCCL calls, by communicator and number. */
#pragma once

#include "analysis/collectives/communicators.h"

/* Ranks that made the same call, or have not made it. */
struct dispute_side {
    const char *kind; /* NULL if they have not */
    int64_t bytes;
    GPtrArray *processes;
};

/* A collective, or a send and its receive, on which the ranks do not agree. */
struct dispute {
    const struct communicator *communicator;
    int64_t number;
    bool is_pair;
    GPtrArray *sides; /* struct dispute_side, the smallest first; NULL if there is no dispute */
};

struct call_comparison {
    struct communicators *communicators;
    struct dispute mismatch; /* of kind or size */

    bool knows_progress;    /* otherwise the rest is empty */
    GPtrArray *awaited;     /* struct process: others wait for them, and they for none */
    struct dispute absence; /* a call that others have made: one of theirs, if there are such */
};

struct call_comparison *calls_compare(struct run *run);
void call_comparison_free(struct call_comparison *comparison);

static inline const struct dispute_side *dispute_side(const struct dispute *dispute, size_t index)
{
    return g_ptr_array_index(dispute->sides, index);
}
