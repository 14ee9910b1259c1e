/* The loops of a process that has no markers. docs/steps.md has the rules. */
#pragma once

#include "analysis/steps/repeats.h"
#include "analysis/steps/search.h"

struct loop {
    const struct repeat *anchor; /* happens once in each iteration */
    bool *body;                  /* by a repeat's index: whether most iterations have it */
    int64_t calls, gpu_ns;       /* of the body */
    bool calls_model;
};

/* The struct loop of each whose iterations could be steps, with the most GPU time first. */
GArray *loops_find(const struct repeats *repeats);

/* A struct step for each iteration, up to `limit` of them. */
GArray *loop_cut(const struct loop *loop, const struct repeats *repeats, size_t limit);

/* Says where in the code it is. */
struct loop_summary loop_summarise(const struct loop *loop, const struct repeats *repeats);
