#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/intervals.h"

enum {
    COUNT = 100000,
    LONGEST = 12,
    HORIZON = 8 * COUNT,
};

/* Stretches in order of time, as a block's streams are, of lengths up to `longest_stretch`. */
static GArray *draw_intervals(int longest_stretch)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(longest_stretch);
    GArray *intervals = intervals_new();

    for (int time = 0, left = 0; intervals->len < COUNT; left--) {
        if (!left) {
            left = g_rand_int_range(random, 1, longest_stretch + 1);
            time = g_rand_int_range(random, 0, HORIZON - LONGEST - 4 * left);
        }
        time += g_rand_int_range(random, 0, 4);

        struct interval interval = {time, time + g_rand_int_range(random, 0, LONGEST)};
        g_array_append_val(intervals, interval);
    }
    return intervals;
}

static int64_t count_covered_instants(const GArray *intervals)
{
    g_autofree bool *is_covered = g_new0(bool, HORIZON);
    int64_t count = 0;

    for (guint i = 0; i < intervals->len; i++) {
        struct interval interval = g_array_index(intervals, struct interval, i);
        for (int64_t time = interval.first; time < interval.last; is_covered[time++] = true)
            count += !is_covered[time];
    }
    return count;
}

static void sorting_keeps_ties_in_their_order(void **state G_GNUC_UNUSED)
{
    for (int longest_stretch = 1; longest_stretch <= COUNT; longest_stretch *= 10) {
        g_autoptr(GArray) intervals = draw_intervals(longest_stretch);
        g_autoptr(GArray) drawn = g_array_copy(intervals);
        struct interval *items = (struct interval *)intervals->data;

        for (int i = 0; i < COUNT; i++)
            items[i].last = i;
        intervals_sort(items, COUNT);
        for (int i = 1; i < COUNT; i++) {
            assert_int_equal(items[i].first,
                             g_array_index(drawn, struct interval, items[i].last).first);
            assert_true(
                items[i - 1].first < items[i].first ||
                (items[i - 1].first == items[i].first && items[i - 1].last < items[i].last));
        }
    }
}

static void united_intervals_are_apart_and_cover_the_same(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) intervals = draw_intervals(30);
    int64_t expected = count_covered_instants(intervals), reach = -1, length = 0;

    intervals_unite(intervals);
    for (guint i = 0; i < intervals->len; i++) {
        struct interval interval = g_array_index(intervals, struct interval, i);

        assert_true(interval.first > reach);
        reach = interval.last;
        length += interval.last - interval.first;
    }
    assert_int_equal(length, expected);
}

static void coverage_is_exact_however_late_things_settle(void **state G_GNUC_UNUSED)
{
    enum {
        BATCH = 500
    };
    g_autoptr(GArray) intervals = draw_intervals(30);
    struct interval *items = (struct interval *)intervals->data;
    int64_t expected = count_covered_instants(intervals);

    intervals_sort(items, COUNT);
    for (int64_t lag = 1; lag < 10L * HORIZON; lag *= 10) {
        struct coverage coverage = {0};

        /* Each pair of batches comes the wrong way round. */
        for (size_t at = 0; at < COUNT; at += 2 * (size_t)BATCH) {
            coverage_add(&coverage, items + at + BATCH, BATCH, items[at].first - lag + 1);
            coverage_add(&coverage, items + at, BATCH, items[at].first - lag + 1);
        }
        assert_int_equal(coverage_finish(&coverage), expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_keeps_ties_in_their_order),
        cmocka_unit_test(united_intervals_are_apart_and_cover_the_same),
        cmocka_unit_test(coverage_is_exact_however_late_things_settle),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
