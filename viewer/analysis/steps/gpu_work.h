/* The GPU work that each step launched. */
#pragma once

#include "analysis/steps/search.h"

/* When the GPU was done with a step's work, and with work before it that no step launched. */
struct gpu_extent {
    int64_t last, backlog_end;
};

/* The first step that has not ended by `time`, or the number of steps. */
guint steps_first_ending_after(const struct process_steps *own, int64_t time);

/* Sets each step's gpu_count and gpu_busy_ns, and fills the arrays, which are by step and zero. */
void steps_charge_gpu_work(struct process_steps *own, struct run *run,
                           const struct process *process, struct gpu_extent *extents,
                           struct interlude *interludes);
