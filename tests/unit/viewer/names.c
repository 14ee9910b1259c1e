#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/signature.h"
#include "base/terminal.h"
#include "base/units.h"
#include "options/quantity.h"
#include "run/names.h"

#define CLAMP_KERNEL                                                                         \
    "void at::native::vectorized_elementwise_kernel<4, at::native::(anonymous namespace)::"  \
    "launch_clamp_scalar(at::TensorIteratorBase&, c10::Scalar)::{lambda()#1}::operator()() " \
    "const::"                                                                                \
    "{lambda(float)#1}, at::detail::Array<char*, 2> >(int, at::detail::Array<char*, 2>)"

static void expect(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    g_free(actual);
}

static void a_base_name_has_no_return_type_or_arguments(G_GNUC_UNUSED void **state)
{
    expect(name_base(CLAMP_KERNEL), "at::native::vectorized_elementwise_kernel");
    expect(name_base("std::enable_if<!(false), void>::type a::gemv<int>(int)"), "a::gemv");
    expect(name_base("void <unnamed>::softmax<(int)4>(float *)"), "softmax");
    expect(name_base("ns::Op<int>::operator()(int) const"), "ns::Op::operator()");
    expect(name_base("bool operator<(A, B)"), "operator<");
    expect(name_base("[CUDA memcpy Host-to-Device]"), "[CUDA memcpy Host-to-Device]");
    expect(name_base("my step (warm)"), "my step (warm)");
}

static void shortening_keeps_the_functor(G_GNUC_UNUSED void **state)
{
    expect(name_shorten(CLAMP_KERNEL, 60),
           "vectorized_elementwise_kernel<launch_clamp_scalar, float>");
    expect(name_shorten(CLAMP_KERNEL, 40), "vectorized_e…kernel<launch_clamp_scalar>");
    for (size_t width = 1; width < 300; width++) {
        g_autofree char *name = name_shorten(CLAMP_KERNEL, width);
        assert_in_range(terminal_columns(name), 1, width);
    }
}

static void a_name_that_would_explode_stays_mangled(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) bomb = g_string_new("_Z1f1PIiiE");
    g_autoptr(GString) deep = g_string_new("_Z1f");
    struct catalog *catalog = catalog_new(SIZE_MAX);

    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        g_string_append_printf(bomb, "S_IS%c_S%c_E", *digit, *digit);
    for (int i = 0; i < 16000; i++)
        g_string_append_c(deep, 'P');
    g_string_append_c(deep, 'i');

    string_id ids[] = {catalog_string(catalog, bomb->str, -1),
                       catalog_string(catalog, deep->str, -1)};
    struct names *names = names_new(catalog, false);
    assert_string_equal(names_demangled(names, ids[0]), bomb->str);
    assert_string_equal(names_demangled(names, ids[1]), deep->str);
    names_free(names);
    catalog_free(catalog);
}

static void units_round_to_three_figures(G_GNUC_UNUSED void **state)
{
    int64_t parsed;

    assert_string_equal(human_duration(999).text, "999 ns");
    assert_string_equal(human_duration(999500).text, "1.00 ms");
    assert_string_equal(human_duration(-15120910).text, "-15.1 ms");
    assert_string_equal(human_duration(125e9).text, "2m 05s");
    assert_string_equal(human_duration(7199e9).text, "2h 00m");
    assert_string_equal(human_count(-123456).text, "-123,456");
    assert_true(quantity_parse_time("1234567.123456789s", true, &parsed));
    assert_int_equal(parsed, INT64_C(1234567123456789));
    assert_false(quantity_parse_time("infs", true, &parsed));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_base_name_has_no_return_type_or_arguments),
        cmocka_unit_test(shortening_keeps_the_functor),
        cmocka_unit_test(a_name_that_would_explode_stays_mangled),
        cmocka_unit_test(units_round_to_three_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
