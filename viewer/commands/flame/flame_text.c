#include <inttypes.h>
#include <string.h>

#include "base/signature.h"
#include "base/stats.h"
#include "base/terminal.h"
#include "commands/flame/flame_print.h"

const char *flame_measure(const struct flame *flame)
{
    static const char *const measures[] = {
        [FLAME_GPU_TIME] = "GPU time",
        [FLAME_CPU_TIME] = "CPU time in CUDA calls",
        [FLAME_GPU_COUNT] = "Kernels, copies and memsets",
        [FLAME_CALL_COUNT] = "CUDA calls",
        [FLAME_CRITICAL] = "Time on the critical path",
        [FLAME_MEMORY] = "GPU memory at the peak",
        [FLAME_IDLE] = "Host time while the GPU starved",
    };
    return measures[flame->options.weight];
}

struct human flame_amount(const struct flame *flame, int64_t weight)
{
    if (flame->options.weight == FLAME_MEMORY)
        return human_bytes(weight);
    return flame_weight_is_time(flame->options.weight) ? human_duration(weight)
                                                       : human_count(weight);
}

char *flame_label_fit(const struct flame_label *label, size_t width)
{
    if (label->kind == SHOWN_KERNEL)
        return name_shorten(label->text, width);

    return terminal_fit(label->text, width);
}

/* flamegraph.pl takes a line that ends in two numbers for a comparison, so "step 12" cannot be the
 * last frame as it stands. */
static void join_trailing_number(GString *line)
{
    size_t at = line->len;

    while (at && strchr("0123456789.", line->str[at - 1]))
        at--;
    if (at && at < line->len && line->str[at - 1] == ' ')
        line->str[at - 1] = '_';
}

void flame_write_folded(FILE *stream, const struct flame *flame)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) path = g_string_new(NULL);
    g_autoptr(GString) line = g_string_new(NULL);
    g_autofree size_t *path_ends = g_new0(size_t, flame->nodes->len);

    for (guint i = 0; i < flame->labels->len; i++) {
        const struct flame_label *label = flame->labels->pdata[i];
        g_ptr_array_add(texts, g_strdelimit(terminal_safe(label->text), ";", ':'));
    }
    for (guint i = 0; i < flame->nodes->len && !ferror(stream); i++) {
        const struct flame_node *node = flame_node_at(flame, i);

        g_string_truncate(path, path_ends[node->parent]);
        if (node->depth > 1)
            g_string_append_c(path, ';');
        g_string_append(path, i ? texts->pdata[node->label] : "");
        path_ends[i] = path->len;
        if (!node->self)
            continue;
        join_trailing_number(g_string_assign(line, i ? path->str : CATALOG_OTHER));
        fprintf(stream, "%s %" PRId64 "\n", line->str, node->self);
    }
}

enum {
    TREE_ROWS = 50,
    TREE_FIGURES_WIDTH = 19,
};

static size_t count_heavier(const struct flame *flame, int64_t weight)
{
    size_t count = 0;

    for (guint i = 1; i < flame->nodes->len; i++)
        count += flame_node_at(flame, i)->total > weight;
    return count;
}

static enum ink ink_of(const struct flame_label *label)
{
    if (label->is_library || label->kind == SHOWN_NOTE)
        return INK_DIM;
    if (label->kind == SHOWN_PYTHON || label->kind == SHOWN_NATIVE)
        return INK_BOLD;
    if (label->kind == SHOWN_KERNEL || label->kind == SHOWN_COPY)
        return INK_GREEN;
    return label->kind == SHOWN_RANGE ? INK_CYAN : INK_PLAIN;
}

/* A frame that has all of its caller's weight goes straight below it, without figures. */
static void write_branch(FILE *stream, const struct flame *flame, const struct flame_node *node,
                         bool forks, int indent)
{
    const struct flame_label *label = flame_label_of(flame, node);
    size_t room = terminal_width(stream) - TREE_FIGURES_WIDTH;
    int spaces = MIN(2 * indent, (int)room / 2);
    g_autofree char *text = flame_label_fit(label, room - spaces);

    if (forks)
        fprintf(stream, "%9s %7s  ", flame_amount(flame, node->total).text,
                human_percent(percent_of(node->total, flame_node_at(flame, 0)->total)).text);
    else
        fprintf(stream, "%*s", TREE_FIGURES_WIDTH, "");
    fprintf(stream, "%*s%s%s%s\n", spaces, "", ink(stream, ink_of(label)), text,
            ink(stream, INK_PLAIN));
}

void flame_write_tree(FILE *stream, const struct flame *flame)
{
    int64_t total = flame_node_at(flame, 0)->total, cutoff = total / 200;
    g_autofree int *indents = g_new0(int, flame->nodes->len);

    while (count_heavier(flame, cutoff) > TREE_ROWS && cutoff < total / 10)
        cutoff += cutoff / 8 + 1;
    fprintf(stream, "%s%s: %s%s\n", ink(stream, INK_BOLD), flame_measure(flame),
            flame_amount(flame, total).text, ink(stream, INK_PLAIN));
    for (guint i = 1; i < flame->nodes->len; i++) {
        const struct flame_node *node = flame_node_at(flame, i);
        bool forks = !node->parent || node->total < flame_node_at(flame, node->parent)->total;

        indents[i] = indents[node->parent] + (forks && node->parent);
        if (node->total > cutoff)
            write_branch(stream, flame, node, forks, indents[i]);
    }
    if (count_heavier(flame, cutoff) < flame->nodes->len - 1)
        fprintf(stream, "%sBranches up to %s are left out.%s\n", ink(stream, INK_DIM),
                human_percent(percent_of(cutoff, total)).text, ink(stream, INK_PLAIN));
}
