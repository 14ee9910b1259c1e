/* Statistics of durations or sizes. A struct of zeros is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For sums of a trace's numbers, which a damaged one can make overflow. */
static inline void add_saturating(int64_t *sum, int64_t value)
{
    if (__builtin_add_overflow(*sum, value, sum))
        *sum = value < 0 ? INT64_MIN : INT64_MAX;
}

/* The same for each field of a struct of `size` bytes that holds nothing but int64_t. */
static inline void add_fields_saturating(void *into, const void *from, size_t size)
{
    for (size_t i = 0; i < size / sizeof(int64_t); i++)
        add_saturating((int64_t *)into + i, ((const int64_t *)from)[i]);
}

/* 100 * part / whole, or 0 if there is no whole. */
static inline double percent_of(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

enum {
    STATS_EXACT_COUNT = 256
};

struct stats {
    int64_t count, total, min, max; /* exact */

    /* For stats.c alone. */
    unsigned __int128 squares;
    void *spread; /* the values while they are few, then a histogram */
    uint32_t first_bucket, bucket_count;
};

/* A negative value counts as 0. */
void stats_add(struct stats *stats, int64_t value);
void stats_add_repeated(struct stats *stats, int64_t value, uint32_t times);
void stats_merge(struct stats *into, const struct stats *from);

/* Frees what it holds, and leaves it empty. */
void stats_clear(struct stats *stats);

/* These three give 0 if there are no values. */
double stats_mean(const struct stats *stats);
double
stats_stddev(const struct stats *stats); /* of a sample, dividing by count - 1, as nsys does */

/* The median is quantile 0.5. Exact up to STATS_EXACT_COUNT values, and within 1% beyond. */
double stats_quantile(const struct stats *stats, double quantile);
