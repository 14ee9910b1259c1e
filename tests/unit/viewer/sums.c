#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdlib.h>

#include "base/stats.h"
#include "base/tally.h"

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void check_against_sorting(GRand *random, int count)
{
    g_autofree int64_t *values = g_new(int64_t, count);
    struct stats parts[2] = {{0}};
    int64_t total = 0;
    double deviations = 0, share = g_rand_double(random);

    for (int i = 0; i < count; i++) {
        total += values[i] = (int64_t)exp(g_rand_double_range(random, 0, 25));
        stats_add(&parts[g_rand_double(random) < share], values[i]);
    }
    stats_merge(&parts[0], &parts[1]);
    qsort(values, count, sizeof *values, compare);
    for (int i = 0; i < count; i++)
        deviations += pow(values[i] - (double)total / count, 2);

    int low = (count - 1) / 2, high = count / 2;
    double median = (values[low] + values[high]) / 2.0,
           stddev = sqrt(deviations / MAX(count - 1, 1));
    assert_int_equal(parts->count, count);
    assert_int_equal(parts->total, total);
    assert_int_equal(parts->min, values[0]);
    assert_int_equal(parts->max, values[count - 1]);
    assert_true(fabs(stats_stddev(parts) - stddev) <= 1e-9 * stddev);
    assert_true(fabs(stats_quantile(parts, 0.5) - median) <=
                (count > STATS_EXACT_COUNT ? 0.01 * median : 0));
    stats_clear(&parts[0]);
    stats_clear(&parts[1]);
}

static void merged_statistics_agree_with_sorting(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int count = 1; count < 1200; count++)
        check_against_sorting(random, count);
}

static void a_key_is_never_split_between_its_row_and_the_other_row(G_GNUC_UNUSED void **state)
{
    g_autoptr(Tally) tally = tally_new(&tally_of_stats, 100, 2);

    for (int key = 0; key < 150; key++) {
        stats_add(tally_at(tally, 0, TALLY_KEY(key)), 1);
        stats_add(tally_at(tally, 1, TALLY_KEY(149 - key)), 2);
    }
    assert_int_equal(tally_finish(tally), 101);
    for (size_t row = 0; row < 100; row++) {
        assert_int_equal(((struct stats *)tally_value(tally, row))->total, 3);
        assert_ptr_equal(tally_find(tally, tally_key(tally, row)), tally_value(tally, row));
    }
    assert_null(tally_key(tally, 100));
    assert_int_equal(((struct stats *)tally_value(tally, 100))->total, 150);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_statistics_agree_with_sorting),
        cmocka_unit_test(a_key_is_never_split_between_its_row_and_the_other_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
