#include "commands/flame/flame.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/attribution/collapse.h"
#include "base/stats.h"
#include "commands/flame/flame_tree.h"

struct growth {
    struct run *run;
    struct flame *flame;
    GHashTable *labels; /* from a struct shown_frame, to spare making its texts for every stack */
    GPtrArray *path;
};

static guint hash_frame(const void *key)
{
    const struct shown_frame *frame = key;
    return (g_direct_hash(frame->name) * 31 + g_direct_hash(frame->file)) * 31 + (guint)frame->line;
}

static gboolean frames_equal(const void *left, const void *right)
{
    const struct shown_frame *a = left, *b = right;

    return a->kind == b->kind && a->name == b->name && a->file == b->file && a->line == b->line &&
           a->module == b->module;
}

static uint32_t make_label(struct flame *flame, const struct shown_frame *frame)
{
    bool with_line = !flame->options.no_lines && frame->file && frame->line;
    g_autofree char *text = shown_frame_label(frame, with_line);
    g_autofree char *place = with_line ? g_strdup_printf("%s:%" PRId64, frame->file, frame->line)
                                       : g_strdup(frame->file ? frame->file : frame->module);
    bool is_abridged = frame->kind == SHOWN_NATIVE && !g_str_has_prefix(text, frame->name);

    return flame_add_label(flame, &(struct flame_label){frame->kind, frame->library != NULL,
                                                        *text ? text : "(unnamed)",
                                                        is_abridged ? frame->name : "",
                                                        place ? place : ""});
}

static uint32_t label_for(struct growth *growth, const struct shown_frame *frame)
{
    void *number;

    if (!g_hash_table_lookup_extended(growth->labels, frame, NULL, &number)) {
        number = GUINT_TO_POINTER(make_label(growth->flame, frame));
        g_hash_table_insert(growth->labels, g_memdup2(frame, sizeof *frame), number);
    }
    return GPOINTER_TO_UINT(number);
}

static void add_stack(const struct flame_stack *stack, void *data)
{
    struct growth *growth = data;
    struct flame *flame = growth->flame;
    GPtrArray *path = growth->path;
    uint32_t at = 0;

    g_ptr_array_set_size(path, 0);
    if (stack->weight && !flame->options.all_frames)
        collapse_library_frames(stack->frames, stack->depth, path);
    else if (stack->weight)
        for (size_t i = 0; i < stack->depth; i++)
            g_ptr_array_add(path, (void *)&stack->frames[i]);

    for (guint i = 0; i < path->len; i++) {
        const struct shown_frame *frame =
            path->pdata[flame->options.inverted ? path->len - 1 - i : i];
        uint32_t child = flame_child(flame, at, label_for(growth, frame));

        if (!child) {
            run_warn(growth->run,
                     "the flame graph is full at %d frames; the lightest stacks end "
                     "early. Filter the run to see them whole",
                     FLAME_MAX_NODES);
            break;
        }
        at = child;
        if (frame->origin == ORIGIN_WAITER || frame->origin == ORIGIN_FORWARD)
            add_saturating(&flame_node_at(flame, at)->inferred, stack->weight);
    }
    add_saturating(&flame_node_at(flame, at)->self, stack->weight);
    add_saturating(&flame_node_at(flame, at)->count, stack->count);
}

struct flame *flame_of_run(struct run *run, struct attribution *attribution,
                           const struct flame_options *options)
{
    g_autoptr(GHashTable) labels = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL);
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    struct growth growth = {run, flame_begin(options), labels, path};

    if (options->weight == FLAME_MEMORY)
        flame_memory_stacks(run, attribution, add_stack, &growth);
    else if (options->weight == FLAME_IDLE)
        flame_idle_stacks(run, options->breakdown, attribution, add_stack, &growth);
    else if (options->weight == FLAME_CRITICAL)
        flame_critical_stacks(run, options->steps, attribution, add_stack, &growth);
    else
        flame_stacks(run, attribution, options->weight, add_stack, &growth);
    flame_finish(growth.flame);
    return growth.flame;
}

/* Two builds of a program lie in different places, so only a frame's text makes it the same. */
static void merge_side(struct flame *merged, const struct flame *side, double scale, bool is_after)
{
    g_autofree uint32_t *labels = g_new(uint32_t, side->labels->len);
    g_autofree uint32_t *nodes = g_new0(uint32_t, side->nodes->len);

    for (guint i = 0; i < side->labels->len; i++) {
        const struct flame_label *label = side->labels->pdata[i];
        labels[i] = flame_add_label(
            merged, &(struct flame_label){label->kind, label->is_library, label->text, "", ""});
    }
    for (guint i = 0; i < side->nodes->len; i++) {
        const struct flame_node *node = flame_node_at(side, i);
        uint32_t child = i ? flame_child(merged, nodes[node->parent], labels[node->label]) : 0;

        nodes[i] = child ? child : nodes[node->parent];

        struct flame_node *into = flame_node_at(merged, nodes[i]);
        *(is_after ? &into->after : &into->before) += scale * node->self;
    }
}

struct flame *flame_compare(const struct flame *before, double before_scale,
                            const struct flame *after, double after_scale)
{
    struct flame *merged = flame_begin(&after->options);

    merged->is_comparison = true;
    merge_side(merged, after, after_scale, true);
    merge_side(merged, before, before_scale, false);
    for (guint i = 0; i < merged->nodes->len; i++) {
        struct flame_node *node = flame_node_at(merged, i);
        node->self = (int64_t)fmin(ceil(fmax(node->before, node->after)), TRACE_MAX_TIME);
    }
    flame_finish(merged);
    return merged;
}
