#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tracefile/live_allocations.h"

enum {
    COUNT = 5000
};

static int begin(void **state)
{
    *state = live_allocations_new(sizeof(int64_t));
    return 0;
}

static int end(void **state)
{
    live_allocations_free(*state);
    return 0;
}

static void add(struct live_allocations *live, struct memory_row row, int64_t value)
{
    int64_t *held = live_allocations_add(live, &row);

    assert_int_equal(*held, 0);
    *held = value;
}

/* -1 if there is none. */
static int64_t value_of(const struct live_allocations *live, struct memory_row row)
{
    const int64_t *held = live_allocations_find(live, &row);

    return held ? *held : -1;
}

static struct memory_row nth(int64_t number)
{
    return (struct memory_row){.address = (number / 2 + 1) << 21, .device = number % 2};
}

static void a_walk_sees_each_once_while_it_removes_some(void **state)
{
    struct live_walk walk;
    int64_t sum = 0;

    for (int64_t i = 0; i < COUNT; i++)
        add(*state, nth(i), i);
    walk = live_walk_begin(*state);
    for (const int64_t *value; (value = live_walk_next(&walk));) {
        sum += *value;
        if (*value % 3)
            live_walk_remove(&walk);
    }
    assert_int_equal(sum, COUNT * (COUNT - 1) / 2);
    assert_int_equal(live_allocations_count(*state), (COUNT + 2) / 3);
    for (int64_t i = 0; i < COUNT; i++)
        assert_int_equal(value_of(*state, nth(i)), i % 3 ? -1 : i);
}

static void an_address_that_is_handed_out_again_forgets_its_past(void **state)
{
    struct memory_row row = nth(0);

    add(*state, row, 1);
    add(*state, row, 2);
    assert_int_equal(value_of(*state, row), 2);
    live_allocations_remove(*state, &row);
    assert_int_equal(value_of(*state, row), -1);
    add(*state, row, 3);
    assert_int_equal(live_allocations_count(*state), 1);
}

static void without_addresses_the_newest_of_a_size_goes_first(void **state)
{
    struct memory_row release = {.bytes = -64};

    for (int64_t i = 0; i < 3; i++)
        add(*state, (struct memory_row){.bytes = 64}, i);
    for (int64_t i = 2; i >= -1; i--) {
        assert_int_equal(value_of(*state, release), i);
        live_allocations_remove(*state, &release);
    }
    assert_int_equal(live_allocations_count(*state), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_walk_sees_each_once_while_it_removes_some),
        TEST(an_address_that_is_handed_out_again_forgets_its_past),
        TEST(without_addresses_the_newest_of_a_size_goes_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
