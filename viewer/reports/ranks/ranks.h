/* The processes of a job side by side, and whether one of them holds up the rest.
 *
 *     g_autoptr(Steps) steps = steps_find(run, NULL, NULL);
 *     steps_measure(steps, run, WARMUP_AUTOMATIC);
 *     g_autoptr(Ranks) ranks = ranks_compare(run);
 *
 * That gives what `report ranks` shows: step times are in steps->by_process. */
#pragma once

#include "run/run.h"

/* Times are lengths of unions over all of the process's streams and GPUs. */
struct rank_figures {
    int64_t gpu_count;
    int64_t span_ns, busy_ns;
    int64_t recorded_ns; /* the span, with the gaps in which work ran that the filters left out */
    int64_t compute_ns;  /* kernels other than collectives */
    int64_t collective_count, collective_ns;
    int64_t exposed_ns; /* collectives without compute beside them */

    /* Sums over the matched collectives. The last rank to arrive spends the least time in one. */
    int64_t wait_ns; /* beyond what the last to arrive spent */
    int64_t late_ns; /* by how much it arrived after the median rank */
    int64_t late_count;
};

/* A kernel whose total time differs between processes. */
struct uneven_kernel {
    const char *name;
    int64_t min_ns, max_ns;
    const struct process *least, *most;
};

struct ranks {
    int64_t world_size;    /* 0 if it is not known */
    int64_t present_count; /* of distinct ranks */

    /* Of the collectives in which all members wait for each other. Both are 0 unless every rank is
     * present. */
    int64_t matchable_count, matched_count;
    int64_t numbered_count, matched_by_number; /* the part of those that NCCL described */
    bool has_subgroups;                        /* some matched ones were not of every rank */
    bool has_waits; /* whether enough were matched for wait_ns and late_ns to mean anything */

    const struct process *straggler; /* NULL unless the evidence is there */
    char *verdict;                   /* a sentence or two: who, or why nobody is named */

    GArray *uneven; /* struct uneven_kernel, greatest difference first; no collectives */
    struct rank_figures by_process[];
};

struct ranks *ranks_compare(struct run *run);
void ranks_free(struct ranks *ranks);
typedef struct ranks Ranks;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranks, ranks_free)
