#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "commands/flame/flame_print.h"
#include "commands/flame/flame_tree.h"

struct leaf {
    const char *name;
    int64_t weight;
};

/* Each leaf is a kernel under "main", which is in the file `place`. */
static struct flame *flame_of(const char *place, const struct leaf *leaves)
{
    struct flame *flame = flame_begin(&(struct flame_options){0});
    struct flame_label caller = {SHOWN_PYTHON, false, "main", "", place};
    uint32_t parent = flame_child(flame, 0, flame_add_label(flame, &caller));

    for (; leaves->name; leaves++) {
        struct flame_label label = {SHOWN_KERNEL, false, leaves->name, "", ""};
        uint32_t child = flame_child(flame, parent, flame_add_label(flame, &label));
        flame_node_at(flame, child)->self = leaves->weight;
    }
    flame_finish(flame);
    return flame;
}

static void comparison_scales_each_run_and_keeps_what_has_gone(void **state)
{
    static const char *const expected[][2] = {{"all", "more1"},    {"main", "more1"},
                                              {"slower", "more3"}, {"steady", "same"},
                                              {"gone", "less4"},   {"new", "more4"}};
    g_autoptr(Flame) before = flame_of(
        "/old/a.py", (struct leaf[]){{"steady", 400}, {"slower", 300}, {"gone", 200}, {0}});
    g_autoptr(Flame) after =
        flame_of("/new/a.py", (struct leaf[]){{"steady", 200}, {"slower", 250}, {"new", 30}, {0}});
    g_autoptr(Flame) merged = flame_compare(before, 0.5, after, 1);

    (void)state;
    assert_int_equal(merged->nodes->len, G_N_ELEMENTS(expected));
    for (guint i = 0; i < merged->nodes->len; i++) {
        assert_string_equal(flame_label_of(merged, flame_node_at(merged, i))->text, expected[i][0]);
        assert_string_equal(flame_style(merged, flame_node_at(merged, i)), expected[i][1]);
    }
    assert_int_equal(flame_node_at(merged, 0)->before, 450);
    assert_int_equal(flame_node_at(merged, 0)->after, 480);
    assert_int_equal(flame_node_at(merged, 0)->total, 250 + 200 + 100 + 30);
}

static void json_drops_the_lightest_nodes_and_keeps_the_totals(void **state)
{
    g_autoptr(Flame) flame =
        flame_of("", (struct leaf[]){{"light", 1}, {"heavy", 90}, {"middling", 9}, {0}});
    g_autofree char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    struct json *json = json_new(stream, JSON_COMPACT);

    (void)state;
    flame_write_json(json, NULL, flame, 4);
    json_free(json);
    fclose(stream);
    assert_non_null(strstr(text, "\"nodes\":[[0,0,\"note\",100,"));
    assert_non_null(strstr(text, "middling"));
    assert_null(strstr(text, "light"));
    assert_non_null(strstr(text, "\"omitted\":1"));
}

static void a_full_tree_still_finds_its_nodes(void **state)
{
    g_autoptr(Flame) flame = flame_begin(&(struct flame_options){0});

    (void)state;
    for (uint32_t i = 1; i < FLAME_MAX_NODES; i++)
        assert_int_equal(flame_child(flame, i - 1, 0), i);
    assert_int_equal(flame_child(flame, FLAME_MAX_NODES - 1, 0), 0);
    assert_int_equal(flame_child(flame, 7, 0), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comparison_scales_each_run_and_keeps_what_has_gone),
        cmocka_unit_test(json_drops_the_lightest_nodes_and_keeps_the_totals),
        cmocka_unit_test(a_full_tree_still_finds_its_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
