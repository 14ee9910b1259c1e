#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <string.h>

#include "options/schedule.h"

/* A letter for each step: '.' skips, 'w' warms up and 'R' records. */
static void expect_steps(const char *text, const char *expected)
{
    struct schedule schedule;
    char actions[64] = "";

    assert_null(schedule_parse(text, &schedule));
    for (size_t step = 0; step < strlen(expected); step++)
        actions[step] = ".wR"[schedule_action(&schedule, (int64_t)step)];
    assert_string_equal(actions, expected);
}

static void cycles_repeat_for_ever_unless_counted(void **state)
{
    (void)state;
    expect_steps("active=1", "RRRR");
    expect_steps("wait=2,warmup=1,active=3", "..wRRR..wRRR..w");
    expect_steps("active=2, wait=1, repeat=2", ".RR.RR......");
}

static void the_first_steps_and_the_first_wait_can_be_skipped(void **state)
{
    (void)state;
    expect_steps("skip_first=3,wait=2,warmup=1,active=1,repeat=2", ".....wR..wR.....");
    expect_steps("skip_first=3,skip_first_wait=1,wait=2,warmup=1,active=1,repeat=2",
                 "...wR..wR....");
}

static void the_largest_numbers_do_not_overflow(void **state)
{
    (void)state;
    expect_steps("skip_first_wait=1,wait=999999999999999,warmup=2,active=999999999999999", "wwRR");
}

static void a_malformed_schedule_is_refused(void **state)
{
    static const char *const malformed[] = {
        "",          "active", "active=", "active=0",        "active=-1",
        "active=1x", "=1",     "wait=3",  "active=1,rest=2", "active=1000000000000000"};
    struct schedule schedule;

    (void)state;
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        assert_non_null(schedule_parse(malformed[i], &schedule));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cycles_repeat_for_ever_unless_counted),
        cmocka_unit_test(the_first_steps_and_the_first_wait_can_be_skipped),
        cmocka_unit_test(the_largest_numbers_do_not_overflow),
        cmocka_unit_test(a_malformed_schedule_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
