/* NCCL's communicators, as recorded processes described them, and who belongs to each. */
#pragma once

#include "run/events.h"

struct communicator {
    string_id group;    /* its hash, as in a collective_row */
    int64_t size;       /* 0 if it is not known */
    GPtrArray *members; /* struct process: those that are in the run, in NCCL's order */
};

struct communicators {
    GPtrArray *all; /* struct communicator, in order of their first members */
    GHashTable *by_group;
};

/* Scans the run, if it has any. */
struct communicators *communicators_find(struct run *run);
void communicators_free(struct communicators *communicators);
typedef struct communicators Communicators;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Communicators, communicators_free)

/* NULL if the collective names none of them. */
static inline const struct communicator *communicator_of(const struct communicators *communicators,
                                                         const struct collective_row *collective)
{
    return g_hash_table_lookup(communicators->by_group, GSIZE_TO_POINTER(collective->group));
}

/* Whether every member is here, each as a process of its own, so that places mean what NCCL's do.
 */
static inline bool communicator_is_whole(const struct communicator *communicator)
{
    return communicator->members->len == communicator->size;
}

/* A member's place, counted from 1 as a collective_row's `peer` is; 0 for any other process. */
int64_t communicator_place(const struct communicator *communicator, const struct process *process);
