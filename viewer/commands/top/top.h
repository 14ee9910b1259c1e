/* A run's last few seconds, as `cutrace top` shows them. Times are cut to the period. */
#pragma once

#include "analysis/activity.h"

struct snapshot_sums {
    int64_t call_count, failed_count, kernel_count, copied_bytes;
    int64_t busy_ns;
};

struct snapshot_kernel {
    const char *name;
    int64_t count, total_ns;
};

struct snapshot {
    struct interval period;
    size_t alive_count;
    struct snapshot_sums *by_process, *by_device;
    GArray *kernels; /* struct snapshot_kernel, copies included, in no order */
    GArray *threads; /* struct thread_activity: those in a call, or active in the period */
};

/* How much longer than its period a snapshot may look back. */
#define SNAPSHOT_LAG_NS INT64_C(500000000)

struct snapshot *snapshot_take(struct run *run, int64_t period_ns);
void snapshot_free(struct snapshot *snapshot);
typedef struct snapshot Snapshot;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)
