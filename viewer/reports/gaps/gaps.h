/* Where the GPUs waited for the host. Each list divides all of the starved time in its own way. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/sweep/breakdown.h"

enum gap_list {
    GAPS_BY_RANGE,    /* the innermost that the program named */
    GAPS_BY_ACTIVITY, /* the profiler's overhead, or else the call, or else the operator */
    GAPS_BY_LAUNCH,   /* the site of the launch that ended the wait */
    GAP_LISTS
};

struct gap_row {
    const char *name; /* NULL where nothing was open; for a launch, its call */
    const char *kind; /* of an activity: "call", "operator" or "profiler" */
    site_id site;     /* of a launch */
    int64_t count;    /* of the waits that it had a part in */
    int64_t total_ns;
    int64_t max_ns;    /* its largest part in one wait */
    int64_t max_start; /* when that wait began */
};

struct gaps {
    struct breakdown *breakdown;
    GArray *lists[GAP_LISTS]; /* struct gap_row, the longest first */
};

/* `periods` are as a sweep takes them. */
struct gaps *gaps_find(struct run *run, const GPtrArray *periods);
void gaps_free(struct gaps *gaps);
typedef struct gaps Gaps;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gaps, gaps_free)

/* The operator that a launch's line called, or the autograd node that made it; NULL if none. */
const char *gaps_operator(struct attribution *attribution, site_id site);

/* GAPS_BY_LAUNCH with one row for each line, range and name, for g_array_unref(). A row is named
 * for its operator, or else its call. */
GArray *gaps_merge_launches(const struct gaps *gaps, struct attribution *attribution);
