#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "import/sorter.h"

enum {
    ITEMS = 20000
};

/* Ranges with many ties, numbered in `sequence`. */
static struct sorter *sort_random_ranges(size_t memory_bytes)
{
    struct sorter *sorter = sorter_new(memory_bytes);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int64_t i = 0; i < ITEMS; i++) {
        struct import_item item = {.type = ITEM_RANGE, .range.sequence = i};

        item.process = g_rand_int_range(random, 0, 3);
        item.range.start = g_rand_int_range(random, -200, 200);
        item.range.duration = g_rand_int_range(random, 0, 4);
        item.range.counters[i % RANGE_COUNTERS] = -i;
        sorter_add(sorter, &item);
    }
    sorter_finish(sorter);
    return sorter;
}

/* One number that rises in the promised order. */
static int64_t rank_of(const struct import_item *item)
{
    const struct range_row *range = &item->range;
    return ((item->process * 400 + range->start) * 4 - range->duration) * ITEMS + range->sequence;
}

static void check_order(size_t memory_bytes)
{
    struct sorter *sorter = sort_random_ranges(memory_bytes);
    int64_t previous = INT64_MIN, count = 0;

    for (struct import_item item; sorter_next(sorter, &item); count++) {
        assert_true(rank_of(&item) > previous);
        assert_int_equal(item.range.counters[item.range.sequence % RANGE_COUNTERS],
                         -item.range.sequence);
        previous = rank_of(&item);
    }
    assert_int_equal(count, ITEMS);
    assert_int_equal(sorter_error(sorter), 0);
    sorter_free(sorter);
}

static void items_come_back_whole_and_in_order(G_GNUC_UNUSED void **state)
{
    check_order(16 << 20);
}

static void temporary_files_give_the_same_order(G_GNUC_UNUSED void **state)
{
    check_order(32 << 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_come_back_whole_and_in_order),
        cmocka_unit_test(temporary_files_give_the_same_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
