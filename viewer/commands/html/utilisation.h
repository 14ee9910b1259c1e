/* What each GPU was doing over time, in a bounded number of equal bins. */
#pragma once

#include "analysis/kernel_class.h"

/* An instant counts as the first of these that ran in it, so together they are the busy time. */
enum usage {
    USAGE_COMPUTE,
    USAGE_COMMUNICATION,
    USAGE_COPY,
    USAGES
};

/* As in a breakdown, NCCL alone is communication. */
static inline enum usage usage_of(enum kernel_class class)
{
    return class == KERNEL_COPY   ? USAGE_COPY
           : class == KERNEL_NCCL ? USAGE_COMMUNICATION
                                  : USAGE_COMPUTE;
}

struct usage_bin {
    int64_t ns[USAGES];
};

struct utilisation {
    int64_t start, bin_ns;
    size_t bin_count;
    struct usage_bin **by_device; /* NULL for one that did nothing */

    /* For utilisation.c alone. */
    size_t device_count, max_bins;
    struct usage_bin *covered; /* by device: the time up to which each has been counted */
};

/* `start` is that of the first work. */
struct utilisation *utilisation_new(size_t device_count, int64_t start);
void utilisation_free(struct utilisation *utilisation);

/* Takes timed GPU rows, each device's in the order of their starts. */
void utilisation_add(struct utilisation *utilisation, const struct gpu_row *work, enum usage usage);
