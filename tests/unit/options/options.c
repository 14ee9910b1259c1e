#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <string.h>

#include "options/job.h"

#define ENVIRONMENT(...) ((char *[]){__VA_ARGS__, NULL})

static struct options options;
static char error[OPTION_ERROR_SIZE];

static void unset_and_empty_variables_give_the_defaults(void **state)
{
    (void)state;
    assert_true(options_read(&options, ENVIRONMENT("CUTRACE_STACKS=", "CUTRACE_STEPX=a"), error));
    assert_int_equal(options.stacks, STACKS_NATIVE | STACKS_PYTHON);
    assert_int_equal(options.trace, TRACE_CALLS | TRACE_GPU | TRACE_NVTX | TRACE_TENSORS);
    assert_string_equal(options.step, "");
    assert_true(options_read(&options, NULL, error));
}

static void times_and_sizes_are_read_with_their_units(void **state)
{
    (void)state;
    assert_true(options_read(
        &options,
        ENVIRONMENT("CUTRACE_DELAY=1.5", "CUTRACE_DURATION=0.3ms", "CUTRACE_KEEP_LAST=5m"), error));
    assert_int_equal(options.delay_ns, 1500000000);
    assert_int_equal(options.duration_ns, 300000);
    assert_int_equal(options.keep_last.ns, 300000000000);
    assert_true(options_read(&options, ENVIRONMENT("CUTRACE_KEEP_LAST=1.5GiB"), error));
    assert_int_equal(options.keep_last.bytes, 3 << 29);
    assert_int_equal(options.keep_last.ns, 0);
}

static void a_wrong_value_is_named_with_its_variable(void **state)
{
    static char *const wrong[] = {"CUTRACE_STACKS=deep",        "CUTRACE_TRACE=calls,",
                                  "CUTRACE_QUIET=maybe",        "CUTRACE_DELAY=-1s",
                                  "CUTRACE_DELAY=99999999999d", "CUTRACE_DURATION=0",
                                  "CUTRACE_KEEP_LAST=200",      "CUTRACE_RANKS=1,,2",
                                  "CUTRACE_RUN_ID=../a",        "CUTRACE_STEPS=3"};

    (void)state;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_false(options_read(&options, ENVIRONMENT(wrong[i]), error));
        assert_non_null(memmem(error, strlen(error), wrong[i], strcspn(wrong[i], "=")));
    }
}

static void a_text_that_does_not_fit_is_refused_rather_than_cut(void **state)
{
    char variable[2 * OPTION_TEXT_SIZE] = "CUTRACE_STEP=";

    (void)state;
    memset(strchr(variable, '\0'), 'x', OPTION_TEXT_SIZE - 1);
    assert_true(options_read(&options, ENVIRONMENT(variable), error));
    *strchr(variable, '\0') = 'x';
    assert_false(options_read(&options, ENVIRONMENT(variable), error));
}

static void only_listed_ranks_are_included(void **state)
{
    (void)state;
    assert_true(options_read(&options, ENVIRONMENT("CUTRACE_RANKS=0,4-6"), error));
    for (int rank = -1; rank < 9; rank++)
        assert_int_equal(options_include_rank(&options, rank),
                         rank == 0 || (rank >= 4 && rank <= 6));
}

static void the_innermost_launcher_gives_the_rank(void **state)
{
    struct rank rank =
        job_rank(ENVIRONMENT("SLURM_PROCID=1", "SLURM_NTASKS=2", "RANK=9", "WORLD_SIZE=16"));

    (void)state;
    assert_int_equal(rank.rank, 9);
    assert_int_equal(rank.world_size, 16);
    assert_int_equal(job_rank(ENVIRONMENT("RANK=first")).rank, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unset_and_empty_variables_give_the_defaults),
        cmocka_unit_test(times_and_sizes_are_read_with_their_units),
        cmocka_unit_test(a_wrong_value_is_named_with_its_variable),
        cmocka_unit_test(a_text_that_does_not_fit_is_refused_rather_than_cut),
        cmocka_unit_test(only_listed_ranks_are_included),
        cmocka_unit_test(the_innermost_launcher_gives_the_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
