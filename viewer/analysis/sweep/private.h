/* The parts of a sweep: sweep.c drives it, rows.c reads rows, merge.c puts them in
 * order, device.c follows one GPU, and host.c what the host was in meanwhile. */
#pragma once

#include <stdatomic.h>

#include "analysis/sweep/sweep.h"

/* Sorted stretches of work and of host spans, merged by start. */
struct merge {
    GPtrArray *heap;
    void (*take_work)(const struct work *work, size_t count, void *data);
    void (*take_span)(const struct host_span *span, void *data);
    void *data;
    size_t bytes;
    int64_t done_until;
};

struct chunk {
    bool is_work;
    char *next, *end;
    max_align_t items[]; /* struct work or struct host_span */
};

/* With room for `capacity` items; append them at `end`, in order of start. */
struct chunk *chunk_new(bool is_work, size_t capacity);

/* Orders the items that start together, so that the result does not depend on how they were stored.
 */
void chunk_order_ties(struct chunk *chunk);

size_t chunk_length(const struct chunk *chunk);

/* Takes ownership. */
void merge_add(struct merge *merge, struct chunk *chunk);

/* Hands on every item that starts before `time`. */
void merge_until(struct merge *merge, int64_t time);

/* Discards what it holds. */
void merge_clear(struct merge *merge);

struct row_reader {
    const struct run *run;
    enum host_detail host_detail;
    struct kernel_classes *kernel_classes;
    atomic_uchar *call_classes; /* by name: the class plus one, or 0 until it is asked for */
    const GPtrArray *periods;
};

/* These take only the rows that a sweep has use for. The first gives NULL if there are none. */
struct chunk *chunk_of_batch(const struct row_reader *reader, const struct batch *batch);
void chunk_add_item(struct chunk *chunk, const struct row_reader *reader, const struct item *item);

/* Host spans in order of start. Begin with {0}. */
struct span_list {
    struct host_span *spans;
    size_t count, capacity;
    bool thinned; /* short spans were left out for lack of room */
};

/* To make room it may forget those that ended by `needed_from`. */
void span_list_add(struct span_list *list, const struct host_span *span, int64_t needed_from);
void span_list_clear(struct span_list *list);

/* Shows the observer each piece of the starvation, and forgets the spans that ended by then. */
void span_list_explain(struct span_list *list, const struct run *run, struct starvation *starvation,
                       const struct sweep_observer *observer);

/* How much of `time` the thread that launched `work` spent in one call that outlasted the work. */
int64_t span_list_waiting_time(const struct span_list *list, const struct work *work,
                               struct interval time);

/* How much of `time` the profiler of the process that launched `work` took. */
int64_t span_list_profiler_time(const struct span_list *list, const struct work *work,
                                struct interval time);

struct device_sweep;

struct device_sweep *device_sweep_new(struct run *run, const struct sweep_observer *observer);

/* Both in one order of start. */
void device_sweep_add_work(struct device_sweep *device, const struct work *work, size_t count);
void device_sweep_add_span(struct device_sweep *device, const struct host_span *span);

/* Sets `time`, and frees it. */
void device_sweep_finish(struct device_sweep *device, struct gpu_time *time);
