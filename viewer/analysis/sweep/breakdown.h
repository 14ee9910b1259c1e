/* Where a GPU's time went. docs/advice.md defines the terms. */
#pragma once

#include "run/run.h"

enum idle_cause {
    IDLE_STARVED,   /* the host had not begun to launch the next operation */
    IDLE_LAUNCHING, /* that launch was on its way */
    IDLE_QUEUED,    /* it had been launched, and yet did not start */
    IDLE_IN_GRAPH,  /* like those on either side, but in the midst of a graph replay */
    IDLE_UNKNOWN,   /* its launch is not in the trace */
    IDLE_CAUSES
};

/* Nothing but int64_t sums. Times are lengths of unions, so that streams may overlap.
 *
 *     span = compute + exposed_communication + exposed_copy + idle
 *
 * As in Holistic Trace Analysis, communication is NCCL and every other kernel is compute. */
struct gpu_time {
    int64_t count;            /* of kernels, copies and memsets with times */
    int64_t untimed_count;    /* of those without, which are in no other figure */
    int64_t collective_count; /* among the former */
    int64_t span_ns;          /* first start to last end, less what was not recorded or selected */
    int64_t busy_ns;
    int64_t compute_ns;
    int64_t communication_ns;
    int64_t hidden_communication_ns; /* while compute ran */
    int64_t exposed_communication_ns;
    int64_t custom_collective_ns;   /* a part of compute_ns */
    int64_t exposed_collective_ns;  /* NCCL or a custom collective ran, and no other kernel */
    int64_t delaying_collective_ns; /* the part of that when the next work was already launched */
    int64_t copy_ns;                /* and memsets */
    int64_t exposed_copy_ns;        /* while no kernel ran */
    /* The GPU waited for data: a copy to or from another memory ran and no kernel did, or pages
     * migrated on demand, which stalls the kernel that wants them. Apart from exposed collectives.
     */
    int64_t exposed_transfer_ns;
    int64_t idle_ns;
    int64_t idle_by_cause[IDLE_CAUSES];
};

struct breakdown {
    struct gpu_time total;       /* the sum over devices */
    size_t active_devices;       /* those whose `count` is not 0 */
    struct gpu_time by_device[]; /* as run->devices; processes that share a GPU are pooled */
};

/* Reads the GPU's events. For g_free(). */
struct breakdown *break_down(struct run *run);

/* For one whose total count is 0: "the trace has no GPU times", for example. */
const char *breakdown_why_empty(const struct run *run, const struct breakdown *breakdown);
