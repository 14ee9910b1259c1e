/* Times an operation from a chosen depth of stack. */
#pragma once

#include <stdint.h>
#include <time.h>

/* As long as a typical one of PyTorch's. */
#define KERNEL_NAME                                                       \
    "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_" \
    "addIfEESt5arrayIPcLm3EEEEviT0_T1_"

static inline uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void register_kernel(void);
void launch_through_runtime(void);
void launch_through_cupti(void);

/* Does `operation` `count` times from 100 call sites in turn, each `extra_frames` frames above it.
 */
void repeat(void (*operation)(void), int extra_frames, long count);

/* The median time of one, in nanoseconds, over bursts that each fit a tracer's buffer. */
double time_bursts(void (*operation)(void), int extra_frames);
