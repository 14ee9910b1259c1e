/* Self and total time by operator, as torch.profiler's key_averages() has them. Named ranges count
 * as operators do. Work with no operator's range around it goes to the operators that its stack
 * names, which have no calls or CPU time. One pass in order of time. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "base/tally.h"

/* The parts of a key. */
enum operator_key {
    OPERATOR_NAME,
    OPERATOR_SHAPES, /* a text, or NULL */
    OPERATOR_IS_RANGE
};

struct operator_sums {
    int64_t count;       /* of its ranges */
    int64_t self_cpu_ns; /* without nested operators, ranges and CUDA calls */
    int64_t total_cpu_ns;
    int64_t self_gpu_ns; /* of the work launched directly inside it, by its own thread */
    int64_t total_gpu_ns;
    int64_t launch_count; /* the kernels, copies and memsets in `self_gpu_ns` */
    double flops;

    /* Of the calls with both known arithmetic and GPU time. */
    double rated_flops;
    int64_t rated_ns;
};

struct operator_totals {
    int64_t gpu_ns, outside_gpu_ns; /* all GPU work, and that which no operator launched */
    int64_t by_stack_gpu_ns;        /* that whose operators came from stacks */
    bool has_operators, has_shapes;
};

/* Returns an unfinished tally of struct operator_sums, whose names last as long as `attribution`.
 */
struct tally *sum_operators(struct run *run, struct attribution *attribution, bool by_shape,
                            struct operator_totals *totals);
