#include "commands/whatif/candidates.h"

#include <math.h>

#include "analysis/path/totals.h"
#include "base/order.h"
#include "base/signature.h"

enum {
    SPEED_UP = 2,
    MOST_KERNELS = 10,
    MOST_RANGES = 8,
    MOST_LINES = 5,
};

/* Times by target: a table from texts to int64_t, which owns both. */
static GHashTable *targets_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void targets_add(GHashTable *targets, const char *target, int64_t time)
{
    int64_t *sum = g_hash_table_lookup(targets, target);

    if (!sum)
        g_hash_table_insert(targets, g_strdup(target), sum = g_new0(int64_t, 1));
    add_saturating(sum, time);
}

static int longest_first(const void *a, const void *b, void *targets)
{
    return compare_int64(*(int64_t *)g_hash_table_lookup(targets, b),
                         *(int64_t *)g_hash_table_lookup(targets, a))
               ?: strcmp(a, b);
}

static void add_longest(GArray *changes, GHashTable *targets, int most, double speed_up)
{
    g_autoptr(GList) all =
        g_list_sort_with_data(g_hash_table_get_keys(targets), longest_first, targets);

    for (const GList *each = all; each && most--; each = each->next)
        if (*(char *)each->data && *(int64_t *)g_hash_table_lookup(targets, each->data) > 0)
            changes_add(changes, each->data, speed_up);
}

/* A range around the whole step would always win, and say nothing. */
static bool spans_step(const struct graph *graph, const char *range)
{
    const struct graph_step *step = graph_step_at(graph, 0);
    int64_t length = graph->recorded[step->end].end - graph->recorded[step->begin].end, begun = -1;

    for (node_id id = step->begin; id < step->end; id++) {
        const struct node *node = &graph->nodes[id];

        if (node->process != graph->lead->index || g_strcmp0(node->name, range) != 0)
            continue;
        if (node->kind == NODE_RANGE_BEGIN)
            begun = graph->recorded[id].end;
        else if (node->kind == NODE_RANGE_END && begun >= 0 &&
                 graph->recorded[id].end - begun >= length)
            return true;
    }
    return begun < 0;
}

static gboolean is_whole_step(void *range, void *time G_GNUC_UNUSED, void *graph)
{
    return spans_step(graph, range);
}

static void add_path_candidates(GArray *changes, const struct graph *graph,
                                struct attribution *attribution)
{
    g_autoptr(GHashTable) kernels = targets_new(), ranges = targets_new();
    g_auto(PathTotals) totals;

    path_totals_init(&totals, graph->run);
    path_walk_recorded(graph, path_totals_add, &totals);

    g_autoptr(GArray) rows = path_rows(&totals, graph->run, attribution);
    for (guint i = 0; i < rows->len; i++) {
        const struct path_row *row = &g_array_index(rows, struct path_row, i);
        g_autofree char *base = row->part == PART_KERNEL ? name_base(row->name) : NULL;

        if (base)
            targets_add(kernels, base, row->total_ns);
        if (row->range && g_hash_table_size(ranges) < 8 * MOST_RANGES)
            targets_add(ranges, row->range, row->total_ns);
    }
    g_hash_table_foreach_remove(ranges, is_whole_step, (void *)graph);
    add_longest(changes, kernels, MOST_KERNELS, SPEED_UP);
    add_longest(changes, ranges, MOST_RANGES, SPEED_UP);
}

/* Only lines that do nothing but wait or read back: one that launches kernels cannot just go. */
static void add_waiting_lines(GArray *changes, const struct graph *graph,
                              struct attribution *attribution)
{
    g_autoptr(GHashTable) lines = targets_new();

    for (node_id id = 1; id < graph->count; id++) {
        const struct node *node = &graph->nodes[id];
        bool computes = node->kind == NODE_KERNEL || node->kind == NODE_COLLECTIVE;
        const struct user_line *line = computes || node->kind == NODE_RETURN
                                           ? attribution_line(attribution, node->site)
                                           : NULL;

        if (line && shown_is_user_code(&line->frame) && line->frame.line)
            targets_add(lines, line->brief,
                        computes ? -TRACE_MAX_TIME
                                 : graph->recorded[id].end -
                                       graph->recorded[node->after[SLOT_ORDER]].end);
    }
    add_longest(changes, lines, MOST_LINES, INFINITY);
}

GArray *candidates_find(const struct graph *graph, struct attribution *attribution)
{
    GArray *changes = changes_new();

    add_waiting_lines(changes, graph, attribution);
    changes_add_no_stragglers(changes);
    changes_add(changes, "host", SPEED_UP);
    changes_add(changes, "communication", SPEED_UP);
    changes_add(changes, "copies", SPEED_UP);
    add_path_candidates(changes, graph, attribution);
    return changes;
}
