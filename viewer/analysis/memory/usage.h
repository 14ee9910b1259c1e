/* Memory over time, its peak and what held it. One pass in order of time. */
#pragma once

#include "analysis/memory/growth.h"
#include "analysis/steps/steps.h"

/* The level from `time` until the next point. */
struct memory_point {
    int64_t time;
    int64_t allocated;
    int64_t reserved; /* a framework's cache, `allocated` included; -1 if it is not known */
};

enum memory_moment {
    AT_PEAK,
    AT_REFUSAL, /* the last time that memory ran out */
    AT_END,
    MEMORY_MOMENTS
};

/* The allocations made at one site. */
struct memory_holder {
    site_id site;
    struct memory_amount at[MEMORY_MOMENTS];
    int64_t release_count;
    int64_t leaked_per_step; /* bytes; only a framework's tensors on a GPU are judged */
    int64_t leaked_count;
};

/* What was allocated as steps ended. */
struct memory_steps {
    int64_t count;
    int64_t first, last, lowest, highest;
    int64_t rise_count; /* steps that ended higher than the one before */
};

/* Requests that a framework's allocator had no memory for. All but `count` describe the last. */
struct memory_refusal {
    int64_t count, bytes;
    site_id site;
    struct memory_point level;
};

/* One process's memory on one device, as either CUDA or a framework handed it out. */
struct memory_usage {
    const struct process *process;
    int64_t device; /* -1 for the host */
    bool of_framework;

    /* The trace has no totals and began with memory in use, so the levels are lower bounds. */
    bool is_lower_bound;
    bool matched_by_size; /* it has no addresses, so holders are a guess */

    struct memory_point start, peak, end; /* the peak is the first time at the highest level */
    int64_t peak_reserved;                /* -1 if it is not known */
    int64_t allocation_count, release_count;
    struct memory_steps steps;
    struct memory_refusal refusal;

    GArray *series;  /* struct memory_point, by time; has the start, the peak's level and the end */
    GArray *holders; /* struct memory_holder, by site; what they lack was allocated unseen */
};

/* Returns struct memory_usage pointers, by process and device, for g_ptr_array_unref(). The run's
 * period is cut into `slices`, and a series keeps the lowest, highest and last point of each.
 * Filters choose the devices and the moments that count; levels always include all allocations.
 * `steps` may be NULL. */
GPtrArray *memory_usage_by_allocator(struct run *run, const struct steps *steps, size_t slices);

/* Whether it is CUDA's account of a GPU on which one of `usages` has a framework's tensors too. */
bool memory_usage_backs_tensors(const GPtrArray *usages, const struct memory_usage *usage);

static inline int64_t memory_level_at(const struct memory_usage *usage, enum memory_moment moment)
{
    return moment == AT_PEAK      ? usage->peak.allocated
           : moment == AT_REFUSAL ? usage->refusal.level.allocated
                                  : usage->end.allocated;
}
