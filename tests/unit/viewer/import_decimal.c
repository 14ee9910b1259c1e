#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

#include "import/decimal.h"

static void microseconds_become_exact_nanoseconds(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *text;
        int64_t nanoseconds;
    } cases[] = {
        {"0", 0},
        {"68.0", 68000},
        {"-1.5", -1500},
        {"1712195495519689.047", INT64_C(1712195495519689047)},
        {"1.712195495519689047e15", INT64_C(1712195495519689047)},
        {"9223372036854775.807", INT64_MAX},
        {"0.0004999", 0},
        {"0.0005", 1},
        {"21.952999999999999", 21953},
        {"5e-4", 1},
        {"5e-5", 0},
        {"1500E-3", 1500},
        {"0e99999999999999999999", 0},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t value = -7;
        assert_true(decimal_parse(cases[i].text, strlen(cases[i].text), 3, &value));
        assert_int_equal(value, cases[i].nanoseconds);
    }
}

static void other_text_and_overflow_are_refused(G_GNUC_UNUSED void **state)
{
    static const char *const texts[] = {
        "", "-", ".5", "1e", "1e+", "7 ", "0x10", "1e16", "9223372036854775.8075"};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        int64_t value = -7;
        assert_false(decimal_parse(texts[i], strlen(texts[i]), 3, &value));
        assert_int_equal(value, -7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(microseconds_become_exact_nanoseconds),
        cmocka_unit_test(other_text_and_overflow_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
