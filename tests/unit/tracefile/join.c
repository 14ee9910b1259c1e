#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tracefile/join.h"

static struct join *join;

static int begin(void **unused)
{
    (void)unused;
    join = join_new();
    return 0;
}

static int end(void **unused)
{
    (void)unused;
    join_free(join);
    return 0;
}

/* Its start is its id, so that the launch that was found can be told. */
static void launch(uint32_t id, bool awaited)
{
    struct call_row call = {
        .start = id, .duration = 5, .thread = 9, .name = 1, .site = 3, .correlation = id};
    join_add_launch(join, &call, awaited);
}

static int64_t launch_of(uint32_t id)
{
    struct gpu_row work = {.correlation = id};
    return join_match(join, &work) ? work.launch_start : -1;
}

static int64_t oldest_awaited(void)
{
    struct call_row call;
    return join_oldest_awaited(join, &call) ? call.start : -1;
}

static void work_gets_its_launch_and_one_launch_serves_many(void **state)
{
    (void)state;
    launch(7, true);
    for (int node = 0; node < 3; node++) {
        struct gpu_row work = {.start = 100, .correlation = 7};
        struct gpu_row expected = {.start = 100,
                                   .correlation = 7,
                                   .launch_call = 1,
                                   .launch_start = 7,
                                   .launch_duration = 5,
                                   .launch_thread = 9,
                                   .site = 3};
        assert_true(join_match(join, &work));
        assert_memory_equal(&work, &expected, sizeof work);
    }
    assert_int_equal(join_awaited_count(join), 0);
    assert_int_equal(launch_of(8), -1);
    assert_int_equal(launch_of(0), -1);
}

static void a_forgotten_launch_is_never_taken_for_another_and_stays_counted(void **state)
{
    (void)state;
    launch(7, true);
    launch(7 + JOIN_CAPACITY, true);
    assert_int_equal(launch_of(7), -1);
    assert_int_equal(launch_of(7 + JOIN_CAPACITY), 7 + JOIN_CAPACITY);
    assert_int_equal(join_awaited_count(join), 1);
    assert_int_equal(oldest_awaited(), -1);
}

static void the_oldest_awaited_launch_is_found_across_the_wrap_of_ids(void **state)
{
    (void)state;
    launch(2, true);
    launch(UINT32_MAX - 2, false);
    launch(UINT32_MAX, true);
    assert_int_equal(join_awaited_count(join), 2);
    assert_int_equal(oldest_awaited(), UINT32_MAX);
    assert_int_equal(launch_of(UINT32_MAX), UINT32_MAX);
    assert_int_equal(oldest_awaited(), 2);
    assert_int_equal(launch_of(2), 2);
    assert_int_equal(oldest_awaited(), -1);
}

static void launches_keep_their_names_in_a_new_catalog(void **state)
{
    struct catalog *old = catalog_new(SIZE_MAX), *fresh = catalog_new(SIZE_MAX);
    struct catalog_copier *copier = catalog_copier_new(old, fresh);
    struct gpu_row work = {.correlation = 7};

    (void)state;
    catalog_string(old, "dead", -1);
    join_add_launch(join,
                    &(struct call_row){.name = catalog_string(old, "launch", -1), .correlation = 7},
                    true);
    join_move(join, copier);
    assert_true(join_match(join, &work));
    assert_int_equal(catalog_size(fresh, TABLE_STRING), 2);
    assert_string_equal(catalog_text(fresh, work.launch_call), "launch");
    catalog_copier_free(copier);
    catalog_free(fresh);
    catalog_free(old);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(work_gets_its_launch_and_one_launch_serves_many, begin,
                                        end),
        cmocka_unit_test_setup_teardown(
            a_forgotten_launch_is_never_taken_for_another_and_stays_counted, begin, end),
        cmocka_unit_test_setup_teardown(the_oldest_awaited_launch_is_found_across_the_wrap_of_ids,
                                        begin, end),
        cmocka_unit_test_setup_teardown(launches_keep_their_names_in_a_new_catalog, begin, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
