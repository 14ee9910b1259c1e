#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "channel/channel.h"
#include "tick_clock.h"

enum {
    MANY_MARKS = 40000 /* more than it remembers */
};

static void nanoseconds_convert_to_themselves_however_old(void **state)
{
    struct tick_clock *clock = tick_clock_new(false);
    static int64_t times[MANY_MARKS];
    int64_t now;

    (void)state;
    for (size_t i = 0; i < MANY_MARKS; i++) {
        times[i] = clock_ns(CLOCK_MONOTONIC);
        tick_clock_mark(clock, &now);
    }
    for (size_t i = 0; i < MANY_MARKS; i++)
        assert_int_equal(tick_clock_ns(clock, times[i]), times[i]);
    tick_clock_free(clock);
}

static void ticks_fall_between_the_marks_around_them_and_keep_their_order(void **state)
{
    struct tick_clock *clock = tick_clock_new(counter_is_trusted());
    uint64_t ticks[1000];
    int64_t ns[1000];

    (void)state;
    for (size_t i = 0; i < 1000; i++)
        ticks[i] = tick_clock_mark(clock, &ns[i]);
    for (size_t i = 1; i < 1000; i++) {
        uint64_t third = (ticks[i] - ticks[i - 1]) / 3;
        int64_t earlier = tick_clock_ns(clock, ticks[i - 1] + third);
        assert_int_equal(tick_clock_ns(clock, ticks[i]), ns[i]);
        assert_in_range(earlier, ns[i - 1], tick_clock_ns(clock, ticks[i] - third));
        assert_true(tick_clock_ns(clock, ticks[i] - third) <= ns[i]);
    }
    tick_clock_free(clock);
}

static void wild_ticks_count_as_the_first_or_latest_mark(void **state)
{
    int64_t before = clock_ns(CLOCK_MONOTONIC), latest;
    struct tick_clock *clock = tick_clock_new(counter_is_trusted());

    (void)state;
    tick_clock_mark(clock, &latest);
    assert_in_range(tick_clock_ns(clock, 0), before, latest);
    assert_int_equal(tick_clock_ns(clock, UINT64_MAX), latest);
    tick_clock_free(clock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nanoseconds_convert_to_themselves_however_old),
        cmocka_unit_test(ticks_fall_between_the_marks_around_them_and_keep_their_order),
        cmocka_unit_test(wild_ticks_count_as_the_first_or_latest_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
