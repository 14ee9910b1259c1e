#include "commands/flame/flame_tree.h"

#include <string.h>

#include "base/stats.h"

static guint hash_label(const void *key)
{
    const struct flame_label *label = key;
    return (g_direct_hash(label->text) * 31 + g_direct_hash(label->place)) * 31 +
           g_direct_hash(label->function);
}

static gboolean labels_equal(const void *left, const void *right)
{
    const struct flame_label *a = left, *b = right;

    return a->kind == b->kind && a->is_library == b->is_library && a->text == b->text &&
           a->function == b->function && a->place == b->place;
}

/* A child's key is its parent and its label, side by side in a pointer. */
static guint hash_child(const void *key)
{
    return (GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

struct flame *flame_begin(const struct flame_options *options)
{
    struct flame *flame = g_new(struct flame, 1);

    *flame = (struct flame){
        .options = *options,
        .labels = g_ptr_array_new_with_free_func(g_free),
        .nodes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct flame_node)), 1),
        .texts = g_string_chunk_new(4096),
        .label_numbers = g_hash_table_new(hash_label, labels_equal),
        .children = g_hash_table_new(hash_child, NULL),
    };
    flame_add_label(flame, &(struct flame_label){SHOWN_NOTE, false, "all", "", ""});
    return flame;
}

void flame_free(struct flame *flame)
{
    if (!flame)
        return;
    g_clear_pointer(&flame->label_numbers, g_hash_table_unref);
    g_clear_pointer(&flame->children, g_hash_table_unref);
    g_ptr_array_unref(flame->labels);
    g_array_unref(flame->nodes);
    g_string_chunk_free(flame->texts);
    g_free(flame);
}

uint32_t flame_add_label(struct flame *flame, const struct flame_label *label)
{
    struct flame_label copy = {label->kind, label->is_library,
                               g_string_chunk_insert_const(flame->texts, label->text),
                               g_string_chunk_insert_const(flame->texts, label->function),
                               g_string_chunk_insert_const(flame->texts, label->place)};
    void *number;

    if (g_hash_table_lookup_extended(flame->label_numbers, &copy, NULL, &number))
        return GPOINTER_TO_UINT(number);

    struct flame_label *kept = g_memdup2(&copy, sizeof copy);
    g_hash_table_insert(flame->label_numbers, kept, GUINT_TO_POINTER(flame->labels->len));
    g_ptr_array_add(flame->labels, kept);
    return flame->labels->len - 1;
}

uint32_t flame_child(struct flame *flame, uint32_t parent, uint32_t label)
{
    void *key = GSIZE_TO_POINTER((uint64_t)parent << 32 | label);
    uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(flame->children, key));

    if (index || flame->nodes->len >= FLAME_MAX_NODES)
        return index;

    struct flame_node child = {label, parent, .depth = flame_node_at(flame, parent)->depth + 1};
    g_hash_table_insert(flame->children, key, GUINT_TO_POINTER(flame->nodes->len));
    g_array_append_val(flame->nodes, child);
    return flame->nodes->len - 1;
}

/* A child is always made after its parent. */
static void add_up(struct flame *flame)
{
    for (guint i = flame->nodes->len; i-- > 0;) {
        struct flame_node *node = flame_node_at(flame, i);
        struct flame_node *parent = flame_node_at(flame, node->parent);

        add_saturating(&node->total, node->self);
        if (node == parent)
            break;
        add_saturating(&parent->total, node->total);
        add_saturating(&parent->count, node->count);
        parent->before += node->before;
        parent->after += node->after;
    }
}

/* Parents before children, and siblings side by side, heaviest first. */
static int compare_nodes(const void *left, const void *right, void *data)
{
    const struct flame *flame = data;
    const struct flame_node *a = flame_node_at(flame, *(const uint32_t *)left);
    const struct flame_node *b = flame_node_at(flame, *(const uint32_t *)right);

    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;

    int order = strcmp(flame_label_of(flame, a)->text, flame_label_of(flame, b)->text);
    return order ? order : strcmp(flame_label_of(flame, a)->place, flame_label_of(flame, b)->place);
}

static void put_in_order(struct flame *flame)
{
    struct placing {
        uint32_t size;        /* of its subtree */
        uint32_t place, next; /* its own new index, and its next child's */
    };
    guint count = flame->nodes->len;
    g_autofree struct placing *placings = g_new0(struct placing, count);
    g_autoptr(GArray) order = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), count);
    GArray *nodes = g_array_sized_new(FALSE, FALSE, sizeof(struct flame_node), count);

    for (uint32_t i = count - 1; i > 0; i--) {
        placings[flame_node_at(flame, i)->parent].size += ++placings[i].size;
        g_array_append_val(order, i);
    }
    g_array_sort_with_data(order, compare_nodes, flame);
    g_array_set_size(g_array_append_vals(nodes, flame_node_at(flame, 0), 1), count);
    placings[0].next = 1;
    for (guint i = 0; i < order->len; i++) {
        uint32_t index = g_array_index(order, uint32_t, i);
        struct flame_node node = *flame_node_at(flame, index);
        struct placing *own = &placings[index], *parent = &placings[node.parent];

        own->place = parent->next;
        own->next = own->place + 1;
        parent->next += own->size;
        node.parent = parent->place;
        g_array_index(nodes, struct flame_node, own->place) = node;
    }
    g_array_unref(flame->nodes);
    flame->nodes = nodes;
}

void flame_finish(struct flame *flame)
{
    g_clear_pointer(&flame->children, g_hash_table_unref);
    add_up(flame);
    put_in_order(flame);
}
