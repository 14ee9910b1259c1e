/* A run's distinct stacks, each with its weight: what flame graphs and profiles are made of. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/steps/steps.h"
#include "analysis/sweep/breakdown.h"

enum flame_weight {
    FLAME_GPU_TIME,   /* of kernels, copies and memsets */
    FLAME_CPU_TIME,   /* of CUDA calls */
    FLAME_GPU_COUNT,  /* kernels, copies and memsets */
    FLAME_CALL_COUNT, /* CUDA calls, polls included */
    FLAME_MEMORY,     /* bytes held at each GPU's peak */
    FLAME_IDLE,       /* for which a GPU starved */
    FLAME_CRITICAL,   /* on the critical path of the steady steps */
};

static inline bool flame_weight_is_time(enum flame_weight weight)
{
    return weight == FLAME_GPU_TIME || weight == FLAME_CPU_TIME || weight == FLAME_CRITICAL ||
           weight == FLAME_IDLE;
}

struct flame_stack {
    const struct shown_frame *frames; /* attribution_frames(), then the call, then the GPU work */
    size_t depth;                     /* at least 1 */
    int64_t weight;                   /* nanoseconds, bytes, or `count` again; may be 0 */
    int64_t count;
};

/* Reads the run once, then calls `visit` for each stack, heaviest first. Two stacks may look alike.
 * The weights add up to the summary's totals exactly: past TALLY_CAP stacks, the rest come as one
 * named "(other)", with a warning. The frames are gone when `visit` returns; their texts stay. */
void flame_stacks(struct run *run, struct attribution *attribution, enum flame_weight weight,
                  void (*visit)(const struct flame_stack *stack, void *data), void *data);

/* The same for FLAME_MEMORY, whose stacks end where the memory was allocated. */
void flame_memory_stacks(struct run *run, struct attribution *attribution,
                         void (*visit)(const struct flame_stack *stack, void *data), void *data);

/* The same for FLAME_IDLE. The weights add up to the starved time, and the counts are of samples.
 * `breakdown` is as in struct flame_options. */
void flame_idle_stacks(struct run *run, struct breakdown **breakdown,
                       struct attribution *attribution,
                       void (*visit)(const struct flame_stack *stack, void *data), void *data);

/* The same for FLAME_CRITICAL. `steps` must have been measured. */
void flame_critical_stacks(struct run *run, const struct steps *steps,
                           struct attribution *attribution,
                           void (*visit)(const struct flame_stack *stack, void *data), void *data);
