/* What doctor runs under the recorder, in a process of its own. It uses only the driver, which
 * compiles the kernel, so it needs no toolkit. */
#pragma once

#include <stdbool.h>

#define TRIAL_KERNEL "cutrace_spin_ns"

enum {
    TRIAL_KERNEL_NS = 1000000,
    TRIAL_LAUNCHES = 20,
    TRIAL_COPY_BYTES = 1 << 20, /* once to the GPU, and once back */
    TRIAL_GRAPH_KERNELS = 2,
    TRIAL_GRAPH_LAUNCHES = 10,
    TRIAL_TIMEOUT_S = 60
};

/* Starts the driver and, if `uses_gpu`, does the work above on the first GPU. A call that fails is
 * named on stderr, and ends the process. */
void trial_workload_run(bool uses_gpu);
