#include <math.h>

#include "commands/flame/flame_print.h"

enum {
    SHORT_NAME_WIDTH = 72
};

static const char *change_style(const struct flame_node *node)
{
    static const double steps[] = {0.02, 0.1, 0.25, 0.5};
    static const char *const more[] = {"same", "more1", "more2", "more3", "more4"};
    static const char *const less[] = {"same", "less1", "less2", "less3", "less4"};
    double change = fabs(node->after - node->before);
    size_t grade = 0;

    while (grade < G_N_ELEMENTS(steps) && change > steps[grade] * fmax(node->before, node->after))
        grade++;
    return node->after > node->before ? more[grade] : less[grade];
}

const char *flame_style(const struct flame *flame, const struct flame_node *node)
{
    static const char *const styles[SHOWN_KINDS] = {
        [SHOWN_RANGE] = "range",   [SHOWN_OPERATOR] = "operator", [SHOWN_PYTHON] = "python",
        [SHOWN_NATIVE] = "native", [SHOWN_NOTE] = "note",         [SHOWN_CALL] = "call",
        [SHOWN_KERNEL] = "kernel", [SHOWN_COPY] = "copy",
    };
    const struct flame_label *label = flame_label_of(flame, node);

    if (flame->is_comparison)
        return change_style(node);
    return label->is_library ? "library" : styles[label->kind];
}

/* The weight that a node must exceed, if only `max_nodes` may. The root always stays. */
static int64_t find_cutoff(const struct flame *flame, size_t max_nodes)
{
    for (int64_t cutoff = 0; cutoff < INT64_MAX / 2; cutoff += cutoff / 2 + 1) {
        size_t count = 1;

        for (guint i = 1; i < flame->nodes->len; i++)
            count += flame_node_at(flame, i)->total > cutoff;
        if (count <= max_nodes)
            return cutoff;
    }
    return INT64_MAX;
}

static void write_node(struct json *json, const struct flame *flame, const struct flame_node *node,
                       uint32_t label)
{
    json_begin_array(json, NULL);
    json_int(json, NULL, node->depth);
    json_int(json, NULL, label);
    json_text(json, NULL, flame_style(flame, node));
    json_int(json, NULL, node->total);
    json_int(json, NULL, node->self);
    json_int(json, NULL, node->count);
    json_int(json, NULL, node->inferred);
    if (flame->is_comparison) {
        json_real(json, NULL, node->before);
        json_real(json, NULL, node->after);
    }
    json_end_array(json);
}

static void write_label(struct json *json, const struct flame_label *label)
{
    g_autofree char *text = flame_label_fit(
        label, label->kind == SHOWN_KERNEL ? SHORT_NAME_WIDTH : 4 * SHORT_NAME_WIDTH);

    json_begin_array(json, NULL);
    json_text(json, NULL, text);
    json_text(json, NULL,
              *label->function || g_str_equal(text, label->text) ? label->function : label->text);
    json_text(json, NULL, label->place);
    json_end_array(json);
}

void flame_write_json(struct json *json, const char *key, const struct flame *flame,
                      size_t max_nodes)
{
    int64_t cutoff = find_cutoff(flame, max_nodes), omitted = 0;
    g_autoptr(GPtrArray) used = g_ptr_array_new();
    g_autofree uint32_t *numbers = g_new0(uint32_t, flame->labels->len); /* in `used`, plus one */

    json_begin_object(json, key);
    json_text(json, "measure", flame_measure(flame));
    json_bool(json, "is_time", flame_weight_is_time(flame->options.weight));
    json_bool(json, "is_bytes", flame->options.weight == FLAME_MEMORY);
    json_bool(json, "is_comparison", flame->is_comparison);
    json_begin_array(json, "nodes");
    for (guint i = 0; i < flame->nodes->len; i++) {
        const struct flame_node *node = flame_node_at(flame, i);

        if (i && node->total <= cutoff) {
            omitted++;
            continue;
        }
        if (!numbers[node->label]) {
            g_ptr_array_add(used, flame->labels->pdata[node->label]);
            numbers[node->label] = used->len;
        }
        write_node(json, flame, node, numbers[node->label] - 1);
    }
    json_end_array(json);
    json_begin_array(json, "labels");
    for (guint i = 0; i < used->len; i++)
        write_label(json, used->pdata[i]);
    json_end_array(json);
    json_int(json, "omitted", omitted);
    json_end_object(json);
}
