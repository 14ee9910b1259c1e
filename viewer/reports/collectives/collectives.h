/* A run's collectives, NCCL's and custom ones, over all its processes. */
#pragma once

#include "analysis/steps/steps.h"
#include "analysis/sweep/breakdown.h"

/* Nothing but int64_t sums. */
struct collective_sums {
    int64_t count;
    int64_t count_in_steps; /* launched inside a step that is not partial */
    int64_t total_ns;
    int64_t exposed_ns; /* while no other kind of kernel ran on that GPU; overlaps count once */
    int64_t bytes, sized_ns; /* of those whose size is known */
    /* Of those whose number of ranks is known too. The time is the last rank's, where they match.
     */
    int64_t bus_bytes, bus_ns;
};

/* Its texts belong to the run. */
struct collective_group {
    const char *kind;
    const char *library; /* "NCCL" or "custom" */
    int64_t bytes;       /* of each; these three are 0 or NULL if unknown, and in `by_kind` */
    const char *element_type;
    int64_t group_size;
    struct collective_sums sums;
};

struct collectives {
    GArray *by_kind, *by_size; /* struct collective_group, longest first */
    struct collective_sums total;
    bool bus_includes_waits; /* some in the bus sums were not matched across ranks */
    int64_t whole_steps;     /* of the processes that have collectives, added up */
};

/* `breakdown` may be NULL. If it shows that there are none, the run is not read. */
struct collectives *collectives_sum(struct run *run, const struct steps *steps,
                                    const struct breakdown *breakdown);
void collectives_free(struct collectives *collectives);
