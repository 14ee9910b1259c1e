#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tracefile/range_name.h"

static struct catalog *catalog;

static struct range_row parse_and_check(const char *text, const char *folded)
{
    struct range_row range = {0};
    g_autoptr(GString) expanded = g_string_new(NULL);

    range_name_parse(catalog, text, &range);
    range_name_expand(catalog, &range, expanded);
    assert_string_equal(catalog_text(catalog, range.name), folded);
    assert_string_equal(expanded->str, text);
    return range;
}

static void counters_fold_and_expand_again(void **state)
{
    (void)state;
    parse_and_check("step 1234", "step {n}");
    parse_and_check("ProfilerStep#0", "ProfilerStep#{n}");
    parse_and_check("epoch 2/10 iter_007", "epoch {n}/{n} iter_{n}");
    parse_and_check("batch[3]", "batch[{n}]");
    parse_and_check("42", "{n}");
    parse_and_check("n 1 2 3 4 5 6 7 8 9", "n {n} {n} {n} {n} {n} {n} {n} {n} 9");
}

static void numbers_that_describe_stay(void **state)
{
    static const char *const names[] = {
        "conv2d",       "layer_1", "layers.0.attn",           "lr 0.5", "3x3 conv",
        "size [64, 3]", "{n} 5",   "id 12345678901234567890", ""};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        parse_and_check(names[i], names[i]);
}

static void emit_nvtx_fields_are_parsed(void **state)
{
    (void)state;
    struct range_row forward = parse_and_check(
        "aten::mm, seq = 5, op_id = 9, sizes = [[2, 3], [3, 4]], input_op_ids = [(7,0), (0,-1)]",
        "aten::mm");
    assert_int_equal(forward.sequence, 6);
    assert_int_equal(forward.flags, RANGE_IS_OPERATOR);
    assert_string_equal(catalog_text(catalog, catalog_inputs(catalog, forward.inputs)->dims),
                        "[[2, 3], [3, 4]]");

    struct range_row backward = parse_and_check("MmBackward0, seq = 5, op_id = 31", "MmBackward0");
    assert_int_equal(backward.flags, RANGE_IS_OPERATOR | RANGE_IS_BACKWARD);
    assert_int_equal(parse_and_check("aten::empty, op_id = 2", "aten::empty").sequence, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_fold_and_expand_again),
        cmocka_unit_test(numbers_that_describe_stay),
        cmocka_unit_test(emit_nvtx_fields_are_parsed),
    };

    catalog = catalog_new(SIZE_MAX);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    catalog_free(catalog);
    return failed;
}
