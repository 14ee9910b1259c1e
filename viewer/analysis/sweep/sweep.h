/* Walks each GPU's work in order of time, and tells what overlapped it, where the GPU was idle and
 * what the host was doing then. The breakdown, the gaps and the advice are all sums over this.
 *
 * It rides on a parallel scan, not a cursor, so that the summary can share the reading with it. */
#pragma once

#include "analysis/kernel_class.h"
#include "analysis/sweep/breakdown.h"
#include "analysis/sweep/call_class.h"
#include "run/events.h"

enum {
    LAUNCH_UNKNOWN = -1,
    LONG_CALL_NS = 500000, /* no call takes this long, unless it waits or something is amiss */
};

enum transfer {
    TRANSFER_NONE,      /* a kernel, a memset or a copy within one memory */
    TRANSFER_COPY,      /* or a prefetch */
    TRANSFER_MIGRATION, /* of pages that the program did not ask for; has the site of their kernel
                         */
};

/* What the sweep keeps of a timed GPU row. */
struct work {
    int64_t start, end;
    int64_t launch_start, launch_end; /* or LAUNCH_UNKNOWN */
    int64_t launch_thread;
    int64_t bytes;
    uint32_t name, site, shape, collective, product, launch_call; /* ids */
    uint32_t process, device;                                     /* indices */
    uint8_t kind;                                                 /* enum gpu_kind */
    uint8_t class;                                                /* enum kernel_class */
    uint8_t launch_class;                                         /* enum call_class */
    uint8_t transfer;                                             /* enum transfer */
    bool selected;                                                /* always, for an observer */
    bool in_period;
};

enum host_layer {
    HOST_RANGE,
    HOST_OPERATOR,
    HOST_CALL,
    HOST_PROFILER, /* its own overhead */
    HOST_LAYERS
};

/* Something that a host thread was in. */
struct host_span {
    int64_t start, end;
    int64_t thread;
    int64_t bytes;
    const char *name;
    uint32_t site; /* of a call */
    uint32_t process;
    uint8_t layer;
    uint8_t call_class;
};

/* The starved part of an idle gap: from the end of `before` until `after` began to be launched. */
struct starvation {
    struct interval time;
    const struct work *before, *after;
    const struct host_span
        *blocked_in; /* the call that was waiting when the GPU ran dry, or NULL */
};

/* A stretch of a starvation during which the launching threads stayed in the same things. */
struct starved_piece {
    const struct starvation *whole;
    struct interval time;
    const struct host_span *open[HOST_LAYERS]; /* innermost, but the outermost operator; or NULL */
};

/* A stretch during which a collective ran and nothing computed. No two overlap on one device. */
struct exposure {
    struct work collective;
    struct interval time;
    int64_t delaying_ns; /* the part after the next other work had been launched */
    int64_t awaited_ns;  /* that, or the part that the host spent waiting before it launched more */
};

/* The IDLE_LAUNCHING part of an idle gap. */
struct launch_wait {
    const struct work *before, *after;
    struct interval time;
    int64_t profiler_ns; /* the part that was its overhead; looked for from LONG_CALL_NS up */
};

enum host_detail {
    HOST_DETAIL_NONE,
    HOST_DETAIL_COARSE, /* ranges, overhead, and calls that wait, copy, allocate or are long */
    HOST_DETAIL_ALL,
};

/* Any function may be NULL. All but `batch` are called one at a time, in the same order for a
 * device on every reading; what they are given lasts until they return. */
struct sweep_observer {
    void *data;
    enum host_detail host_detail;

    /* Once for each operation, as it ends. For `alone_ns` nothing else ran on its device, or it was
     * the transfer that an exposed_transfer_ns is charged to. No instant is given to two. */
    void (*ran)(const struct work *work, int64_t alone_ns, void *data);
    void (*starved)(const struct starved_piece *piece, void *data);
    void (*launching)(const struct launch_wait *wait, void *data);
    void (*exposed)(const struct exposure *exposure, void *data);

    /* Is given the selected `batch_events`, as by a run_scan() of its own, but that the fields
     * which only identify a stream, an event, a context, a correlation or a graph's node, and a
     * call's shape, may read as zero. */
    void (*batch)(const struct batch *batch, void *data);
    unsigned batch_events;

    /* If set, only work launched in these is swept, and what runs beside it. `batch` gets all.
     */
    const GPtrArray *periods;

    /* If set, sweep_shard_count() pointers. Each stands for `data` on the GPUs of some processes,
     * except in `batch`, and calls that have different ones may run at once. */
    void *const *shard_data;
};

/* It depends on the run alone, and not on the cores, so that results do not either. */
unsigned sweep_shard_count(struct run *run);

/* For g_free(). */
struct breakdown *sweep_run(struct run *run, const struct sweep_observer *observer);

static inline int64_t work_duration(const struct work *work)
{
    return work->end - work->start;
}

static inline int64_t span_duration(const struct host_span *span)
{
    return span->end - span->start;
}

static inline int64_t interval_length(struct interval interval)
{
    return interval.last - interval.first;
}

/* As names_gpu_work(). */
static inline const char *work_name(const struct run *run, const struct work *work)
{
    return names_gpu_work(
        run->names,
        &(struct gpu_row){.kind = work->kind, .name = work->name, .shape = work->shape});
}

/* Which of enum event_set its rows are. */
unsigned batch_event_set(const struct batch *batch);
