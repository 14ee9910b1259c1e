/* Divides the time for which a GPU starved among what the launching threads were seen doing.
 *
 * Only samples taken during a wait explain it, so work that the GPU's queue hid is never blamed. A
 * wait too short to hold one is explained like the last of its length before the same launch. */
#pragma once

#include "analysis/host/samples.h"
#include "analysis/sweep/sweep.h"

struct starved_part {
    const struct sample *sample; /* NULL if none explains it */
    struct host_activity activity;
    int64_t ns;
    int64_t runnable_ns; /* a part of that */
    int64_t sample_count;
    bool is_exact; /* a range names its cause */
};

struct starvation_divider *starvation_divider_new(const struct host_samples *samples);
void starvation_divider_free(struct starvation_divider *divider);

/* The parts, as struct starved_part, add up to the piece, and last until the next call. Give it a
 * starvation's pieces in order. */
const GArray *starvation_divide(struct starvation_divider *divider,
                                const struct starved_piece *piece);
