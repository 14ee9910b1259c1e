#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "options/trigger.h"

#define MATCHES(pattern, name) assert_true(trigger_matches(pattern, name, ""))
#define MISSES(pattern, name) assert_false(trigger_matches(pattern, name, ""))

static void a_pattern_matches_a_whole_name_apart_from_its_counter(void **state)
{
    (void)state;
    MATCHES("step", "step");
    MATCHES("step", "step 12");
    MATCHES("step", "step {n}");
    MATCHES("ProfilerStep", "ProfilerStep#7");
    MATCHES("epoch", "epoch 2/10");
    MATCHES("batch", "batch[3]");
    MISSES("step", "optimizer step");
    MISSES("step", "steps");
    MISSES("step", "step 12 forward");
    MISSES("step", "ste");
}

static void a_pattern_that_gives_the_counter_matches_only_that_one(void **state)
{
    (void)state;
    MATCHES("step 1", "step 1");
    MISSES("step 1", "step 2");
    MISSES("step 1", "step 12");
    MATCHES("step 1*", "step 12");
}

static void wildcards_stand_for_text_a_byte_and_a_number(void **state)
{
    (void)state;
    MATCHES("*step", "optimizer step");
    MATCHES("a*b*c", "a bb cb c");
    MATCHES("*", "");
    MATCHES("st?p", "stop");
    MISSES("st?p", "stp");
    MATCHES("layer {n} forward", "layer 12 forward");
    MISSES("layer {n} forward", "layer x forward");
}

static void a_domain_narrows_the_match(void **state)
{
    (void)state;
    assert_true(trigger_matches("step", "step", "NCCL"));
    assert_true(trigger_matches("step@NCCL", "step 3", "NCCL"));
    assert_true(trigger_matches("step@*", "step", "NCCL"));
    assert_false(trigger_matches("step@NCCL", "step", "cuBLAS"));
    MISSES("step@NCCL", "step");
    MATCHES("a@b", "a@b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_matches_a_whole_name_apart_from_its_counter),
        cmocka_unit_test(a_pattern_that_gives_the_counter_matches_only_that_one),
        cmocka_unit_test(wildcards_stand_for_text_a_byte_and_a_number),
        cmocka_unit_test(a_domain_narrows_the_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
