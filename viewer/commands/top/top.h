/* A run's last few seconds, as `cutrace top` shows them. Times are cut to the period. */
#pragma once

#include "analysis/activity.h"

struct pulse_sums {
    int64_t call_count, failed_count, kernel_count, copied_bytes;
    int64_t busy_ns;
};

struct pulse_kernel {
    const char *name;
    int64_t count, total_ns;
};

struct pulse {
    struct interval period;
    size_t alive_count;
    struct pulse_sums *by_process, *by_device;
    GArray *kernels; /* struct pulse_kernel, copies included, in no order */
    GArray *threads; /* struct thread_activity: those in a call, or active in the period */
};

/* How much longer than its period a pulse may look back. */
#define PULSE_LAG_NS INT64_C(500000000)

struct pulse *pulse_take(struct run *run, int64_t period_ns);
void pulse_free(struct pulse *pulse);
typedef struct pulse Pulse;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pulse, pulse_free)
