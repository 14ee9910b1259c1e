/* Which of a job's ranks a run has. */
#pragma once

#include "run/run.h"

struct ranks_present {
    int64_t world_size; /* 0 if it is not known, or the processes disagree */
    int64_t present_count;
    GArray *missing; /* struct interval of rank numbers; the caller frees it */
};

struct ranks_present ranks_present(const struct run *run);

/* "0, 4-7" for intervals of numbers, cut short if there are many. For g_free(). */
char *ranks_format(const GArray *numbers);
