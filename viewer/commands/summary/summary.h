/* The totals of a run, and its kernels, copies, calls and ranges by name. One parallel scan. */
#pragma once

#include "analysis/products/product_sums.h"
#include "cli/input.h"

struct summary_sums {
    int64_t count;
    int64_t total_ns;
    int64_t timed_count; /* fewer than `count` for polls, and for GPU work that lost its times */
    int64_t bytes;       /* copies */
    int64_t timed_bytes;
    int64_t failed_count; /* calls */
};

/* Its texts belong to the run. */
struct summary_row {
    const char *name;
    const char *detail; /* a range's domain, or a failure's name; may be NULL */
    int64_t code;       /* a failure's */
    struct summary_sums sums;

    /* The line that launched most of a kernel, or NULL. */
    const struct user_line *line;
    double line_percent; /* of the kernel's time, or of its count if it has none */
};

enum summary_list {
    SUMMARY_KERNELS,
    SUMMARY_LAUNCHES, /* kernels as launch calls name them, with the time of those calls */
    SUMMARY_COPIES,   /* and memsets */
    SUMMARY_CALLS,
    SUMMARY_FAILURES, /* calls by result */
    SUMMARY_RANGES,
    SUMMARY_MARKS,
    SUMMARY_LISTS
};

/* Nothing but int64_t sums. */
struct summary_totals {
    int64_t kernel_count, kernel_total_ns;
    int64_t memcpy_count, memcpy_total_ns, memcpy_bytes;
    int64_t memset_count, memset_total_ns;
    int64_t cuda_api_count, cuda_api_total_ns, failed_count;
    int64_t range_count, mark_count;
    int64_t dropped_count;
    int64_t event_count; /* GPU work, ranges, and calls that are not polls */
};

struct gpu_use {
    int64_t count;       /* of kernels, copies and memsets */
    int64_t span_ns;     /* from the first start to the last end, in each recording window */
    int64_t busy_ns;     /* while at least one ran */
    int64_t first_start; /* 0 if none has times */
};

struct summary {
    struct advice *advice; /* NULL unless it was asked for */
    struct summary_totals totals;
    struct summary_totals *by_process;
    struct gpu_use gpu; /* all devices pooled */
    struct gpu_use *by_device;
    struct product_totals products; /* of the steady steps, if there are any */
    GArray *lists[SUMMARY_LISTS];   /* struct summary_row, by time, then count, then name */
};

/* Finds the sums, the advice and the line behind each kernel in one reading. The lines belong to
 * the input. Only the advice keeps to its judged periods. */
struct summary *summarise_and_advise(struct input *input);

void summary_free(struct summary *summary);
