#include "base/stats.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/order.h"

/* 64 buckets to each power of two: a bucket's middle is within 0.8% of all that it holds. */
enum {
    PRECISION_BITS = 6,
    OCTAVE = 1 << PRECISION_BITS
};

static uint32_t bucket_of(int64_t value)
{
    int shift = 63 - __builtin_clzll(value | OCTAVE) - PRECISION_BITS;

    return shift * OCTAVE + (value >> shift);
}

static double bucket_middle(uint32_t bucket)
{
    int shift = MAX((int)(bucket / OCTAVE) - 1, 0);

    return ldexp(bucket - shift * OCTAVE + 0.5, shift) - 0.5;
}

static void widen(struct stats *stats, uint32_t bucket)
{
    uint32_t first = bucket / OCTAVE * OCTAVE, end = first + OCTAVE;
    g_autofree uint32_t *old = stats->spread;

    if (old) {
        first = MIN(first, stats->first_bucket);
        end = MAX(end, stats->first_bucket + stats->bucket_count);
    }

    uint32_t *buckets = g_new0(uint32_t, end - first);
    if (old)
        memcpy(buckets + stats->first_bucket - first, old, stats->bucket_count * sizeof *old);
    stats->spread = buckets;
    stats->first_bucket = first;
    stats->bucket_count = end - first;
}

static void add_to_bucket(struct stats *stats, uint32_t bucket, uint32_t count)
{
    if (!stats->spread || bucket - stats->first_bucket >= stats->bucket_count)
        widen(stats, bucket);

    uint32_t *cell = (uint32_t *)stats->spread + (bucket - stats->first_bucket);
    *cell += MIN(count, UINT32_MAX - *cell);
}

static void become_histogram(struct stats *stats)
{
    g_autofree int64_t *values = g_steal_pointer(&stats->spread);

    for (int64_t i = 0; i < stats->count; i++)
        add_to_bucket(stats, bucket_of(values[i]), 1);
}

/* For a value that there is no bucket for yet. */
__attribute__((noinline)) static void add_to_spread(struct stats *stats, int64_t value)
{
    int64_t count = stats->count;

    if (count == STATS_EXACT_COUNT)
        become_histogram(stats);
    if (count >= STATS_EXACT_COUNT) {
        add_to_bucket(stats, bucket_of(value), 1);
    } else {
        if ((count & (count - 1)) == 0)
            stats->spread = g_renew(int64_t, stats->spread, MAX(2 * count, 1));
        ((int64_t *)stats->spread)[count] = value;
    }
    stats->min = count ? stats->min : value;
}

void stats_add(struct stats *stats, int64_t value)
{
    value = MAX(value, 0);

    uint32_t *buckets = stats->spread, place = bucket_of(value) - stats->first_bucket;
    if (G_LIKELY(place < stats->bucket_count))
        buckets[place] += buckets[place] < UINT32_MAX;
    else
        add_to_spread(stats, value);
    stats->min = MIN(stats->min, value);
    stats->max = MAX(stats->max, value);
    stats->count++;
    add_saturating(&stats->total, value);
    stats->squares += (unsigned __int128)(uint64_t)value * (uint64_t)value;
}

void stats_add_repeated(struct stats *stats, int64_t value, uint32_t times)
{
    int64_t total;

    value = MAX(value, 0);
    for (; times && (times == 1 || stats->count <= STATS_EXACT_COUNT); times--)
        stats_add(stats, value);
    if (!times)
        return;
    add_to_bucket(stats, bucket_of(value), times);
    stats->min = MIN(stats->min, value);
    stats->max = MAX(stats->max, value);
    stats->count += times;
    add_saturating(&stats->total, __builtin_mul_overflow(value, times, &total) ? INT64_MAX : total);
    stats->squares += (unsigned __int128)value * value * times;
}

void stats_merge(struct stats *into, const struct stats *from)
{
    if (from->count <= STATS_EXACT_COUNT) {
        for (int64_t i = 0; i < from->count; i++)
            stats_add(into, ((const int64_t *)from->spread)[i]);
        return;
    }
    if (into->count <= STATS_EXACT_COUNT)
        become_histogram(into);
    for (uint32_t i = 0; i < from->bucket_count; i++)
        add_to_bucket(into, from->first_bucket + i, ((const uint32_t *)from->spread)[i]);
    into->min = into->count ? MIN(into->min, from->min) : from->min;
    into->max = MAX(into->max, from->max);
    into->count += from->count;
    add_saturating(&into->total, from->total);
    into->squares += from->squares;
}

void stats_clear(struct stats *stats)
{
    g_free(stats->spread);
    *stats = (struct stats){0};
}

double stats_mean(const struct stats *stats)
{
    return stats->count ? (double)stats->total / stats->count : 0;
}

double stats_stddev(const struct stats *stats)
{
    if (stats->count < 2)
        return 0;

    /* In integers, since the two terms can agree in more digits than a double has. */
    unsigned __int128 squared = (unsigned __int128)stats->total * stats->total;
    unsigned __int128 whole_part = stats->squares - squared / stats->count;
    double deviations = (double)whole_part - (double)(squared % stats->count) / stats->count;
    return sqrt(MAX(deviations, 0) / (stats->count - 1));
}

static double value_at_rank(const struct stats *stats, int64_t rank)
{
    if (stats->count <= STATS_EXACT_COUNT) {
        int64_t values[STATS_EXACT_COUNT];
        memcpy(values, stats->spread, stats->count * sizeof *values);
        qsort(values, stats->count, sizeof *values, compare_int64_items);
        return values[rank];
    }

    const uint32_t *buckets = stats->spread;
    uint32_t i = 0;
    while (i + 1 < stats->bucket_count && rank >= buckets[i])
        rank -= buckets[i++];

    double middle = bucket_middle(stats->first_bucket + i);
    return CLAMP(middle, stats->min, stats->max);
}

double stats_quantile(const struct stats *stats, double quantile)
{
    if (!stats->count)
        return 0;

    double rank = quantile * (stats->count - 1), low = value_at_rank(stats, (int64_t)rank);
    return low + (rank - floor(rank)) * (value_at_rank(stats, (int64_t)ceil(rank)) - low);
}
