#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tracefile/column_reader.h"

/* Our writer never predicts a column from ids, but the format allows it. */
static void a_column_is_predicted_from_its_neighbour_as_that_was_stored(void **state G_GNUC_UNUSED)
{
    /* clang-format off */
    static const uint8_t block[] = {
        /* number, size, predictor, planes, first, base, scale, and then the planes */
        0, 5, PREDICT_PREVIOUS_END, 0, 2 * 50, 0, 1,
        1, 7, PREDICT_NOTHING,      1, 2 * 1,  0, 1, 2, 1,
    };
    /* clang-format on */
    static const uint32_t ids[] = {0, 700, 800};
    static const int64_t expected[] = {50, 700, 51, 800, 53, 700};
    const struct id_map maps[] = {{0}, {ids, G_N_ELEMENTS(ids)}};

    for (column_set wanted = 1; wanted <= 3; wanted += 2) {
        struct column_reader reader;
        int64_t rows[G_N_ELEMENTS(expected)], *next = rows;

        assert_true(column_reader_open(&reader, block, sizeof block, 3, 2, maps, wanted));
        for (size_t count; (count = column_reader_next(&reader, next));)
            next += 2 * count;
        assert_memory_equal(rows, expected, sizeof rows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_column_is_predicted_from_its_neighbour_as_that_was_stored),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
