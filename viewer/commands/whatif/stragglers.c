/* --no-stragglers: in each step, what several ranks do takes each of them the median's time. */
#include <stdlib.h>

#include "base/order.h"
#include "commands/whatif/change.h"

/* What a rank spent on one thing in one step: on its nodes, and on the host code before them. */
struct share {
    size_t first, end; /* in the sorted nodes */
    int64_t before_ns, duration_ns;
};

struct levelling {
    const struct graph *graph;
    const node_id *sorted;
    struct pace *paces;
    size_t rank_count;
    struct share *shares; /* room for one for each rank */
    int64_t *times;
};

static int by_thing(const struct node *a, const struct node *b)
{
    bool is_range = node_bounds_range(a);

    return compare_int64(a->step, b->step) ?: compare_int64(a->kind, b->kind) ?:
           (a->name == b->name ? 0 : g_strcmp0(a->name, b->name)) ?:
           compare_int64(is_range ? 0 : a->site, is_range ? 0 : b->site);
}

static int by_thing_and_rank(const void *left, const void *right, void *all)
{
    const struct node *nodes = all;
    const struct node *a = &nodes[*(const node_id *)left], *b = &nodes[*(const node_id *)right];

    return by_thing(a, b) ?: compare_int64(a->process, b->process);
}

static int64_t host_code_before(const struct graph *graph, node_id id)
{
    const struct node *node = &graph->nodes[id];
    node_id before = node->edges[SLOT_ORDER] == EDGE_HOST ? node->after[SLOT_ORDER] : 0;

    return before ? MAX(graph->recorded[id].start - graph->recorded[before].end, 0) : 0;
}

/* Of two, the faster. `times` has `count` values; the rest, up to `total`, count as 0. */
static int64_t lower_median(int64_t *times, size_t count, size_t total)
{
    size_t middle = (total - 1) / 2, zeros = total - count;

    qsort(times, count, sizeof *times, compare_int64_items);
    return middle < zeros ? 0 : times[middle - zeros];
}

/* A range that most ranks lack is extra work. Kernels and calls that they lack are another stage's.
 */
static void level_shares(struct levelling *levelling, size_t count)
{
    const struct share *shares = levelling->shares;
    bool is_range = node_bounds_range(&levelling->graph->nodes[levelling->sorted[shares->first]]);
    bool is_mark = levelling->graph->nodes[levelling->sorted[shares->first]].kind == NODE_MARK;

    for (size_t i = 0; i < count; i++)
        levelling->times[i] = shares[i].before_ns;
    double before_ns =
        lower_median(levelling->times, count, is_range && !is_mark ? levelling->rank_count : count);
    for (size_t i = 0; i < count; i++)
        levelling->times[i] = shares[i].duration_ns;
    double duration_ns = MAX(lower_median(levelling->times, count, count), 1);

    for (const struct share *share = shares; share < shares + count; share++)
        for (size_t i = share->first; i < share->end; i++) {
            struct pace *pace = &levelling->paces[levelling->sorted[i]];

            pace->before *= share->before_ns ? (float)(before_ns / share->before_ns) : 1;
            pace->duration *= share->duration_ns ? (float)(duration_ns / share->duration_ns) : 1;
        }
}

/* Returns where the next thing begins. */
static size_t level_thing(struct levelling *levelling, size_t first)
{
    const struct graph *graph = levelling->graph;
    const struct node *nodes = graph->nodes, *thing = &nodes[levelling->sorted[first]];
    size_t count = 0, i = first;

    for (; i + 1 < graph->count && by_thing(thing, &nodes[levelling->sorted[i]]) == 0; i++) {
        node_id id = levelling->sorted[i];

        if (i == first || nodes[id].process != nodes[levelling->sorted[i - 1]].process)
            levelling->shares[count++] = (struct share){.first = i};

        struct share *share = &levelling->shares[count - 1];
        share->end = i + 1;
        add_saturating(&share->before_ns, host_code_before(graph, id));
        add_saturating(&share->duration_ns, timing_duration(&graph->recorded[id]));
    }
    level_shares(levelling, count);
    return i;
}

bool stragglers_level(const struct graph *graph, struct pace *paces)
{
    size_t processes = graph->run->processes->len;
    g_autofree node_id *sorted = g_memdup2(graph->order, graph->count * sizeof *sorted);
    g_autofree struct share *shares = g_new0(struct share, processes);
    g_autofree int64_t *times = g_new0(int64_t, processes);
    struct levelling levelling = {graph, sorted, paces, 0, shares, times};

    for (node_id id = 1; id < graph->count; id++)
        if (node_is_gpu_work(&graph->nodes[id]) && !times[graph->nodes[id].process]++)
            levelling.rank_count++;
    if (levelling.rank_count < 2)
        return false;
    for (node_id id = 1; id < graph->count; id++)
        levelling.rank_count += !times[graph->nodes[id].process]++;

    g_qsort_with_data(sorted, (int)graph->count - 1, sizeof *sorted, by_thing_and_rank,
                      graph->nodes);
    for (size_t first = 0; first + 1 < graph->count;)
        first = level_thing(&levelling, first);
    return true;
}
