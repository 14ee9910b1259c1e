/* What changed between two runs. docs/diff.md has the rules. */
#pragma once

#include "analysis/steps/steps.h"

enum diff_side {
    BEFORE,
    AFTER,
    DIFF_SIDES
};

enum diff_list {
    DIFF_KERNELS, /* and copies and memsets */
    DIFF_CALLS,
    DIFF_RANGES,
    DIFF_LISTS
};

enum diff_measure {
    MEASURE_STEP, /* the median step time after warm-up, of the slowest process */
    MEASURE_GPU,  /* these two are per step where the lists are */
    MEASURE_CALLS,
    MEASURE_ELAPSED, /* from the first call or GPU work to the end of the last */
    DIFF_MEASURES
};

enum change {
    CHANGE_SAME, /* within 1% */
    CHANGE_SLOWER,
    CHANGE_FASTER,
    CHANGE_APPEARED,
    CHANGE_GONE,
};

struct diff_row {
    const char *name; /* belongs to one of the runs */
    double ns[DIFF_SIDES], count[DIFF_SIDES];
    enum change change;
};

struct diff {
    /* If both have steps, the lists hold what was done in a step after warm-up, on average. */
    bool per_step;
    int64_t steady_steps[DIFF_SIDES], warmup_steps[DIFF_SIDES]; /* over all processes */

    double measures[DIFF_MEASURES][DIFF_SIDES]; /* nanoseconds; 0 where there is none */
    enum diff_measure headline;                 /* the one that a threshold applies to */

    GArray *lists[DIFF_LISTS]; /* struct diff_row, greatest change first */
    GPtrArray *doubts;         /* char *: why the comparison may mislead */
};

/* The steps must have been measured. `whole_runs` compares totals even if both have steps. */
struct diff *diff_runs(struct run *const runs[DIFF_SIDES],
                       const struct steps *const steps[DIFF_SIDES], bool whole_runs);
void diff_free(struct diff *diff);
typedef struct diff Diff;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

/* A rise counts only if it is above both. */
struct threshold {
    double percent;
    int64_t floor_ns;
};

bool diff_exceeds(const struct diff *diff, enum diff_measure measure,
                  const struct threshold *threshold);
