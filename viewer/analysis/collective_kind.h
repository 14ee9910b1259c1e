/* Which collective operation a kernel carries out, from the best evidence that the trace has. */
#pragma once

#include "run/run.h"

/* The NVTX domain in which NCCL names each of its calls. */
#define NCCL_DOMAIN "NCCL"

struct collective_kind {
    const char *name;   /* as NCCL spells it: "AllReduce" */
    bool waits_for_all; /* no rank can finish before every rank has begun */
};

/* For a kernel, range or kind in any spelling, such as "_allgather_base". NULL if it names none. */
const struct collective_kind *collective_kind_of_name(const char *name);

/* Remembers the kind of each name of a run. For one thread at a time. */
struct collective_kinds;

struct collective_kinds *collective_kinds_new(const struct run *run);
void collective_kinds_free(struct collective_kinds *kinds);
typedef struct collective_kinds CollectiveKinds;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CollectiveKinds, collective_kinds_free)

/* For a kernel that communicates. Never NULL, and equal kinds have one address. */
const struct collective_kind *collective_kind_of(struct collective_kinds *kinds,
                                                 const struct gpu_row *work);

/* The size of the larger of its buffers, from its elements; 0 if those are not known. */
int64_t collective_bytes(const struct run *run, const struct gpu_row *work);
