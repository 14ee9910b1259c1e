/* What is worked out once a graph has all its nodes. */
#include <math.h>

#include "analysis/path/builder.h"

enum visit {
    UNSEEN,
    OPEN,
    PLACED
};

/* Only collectives have edges to later nodes. One that closes a cycle was mismatched, and is cut.
 */
static void sort_nodes(struct graph *graph)
{
    g_autofree uint8_t *visits = g_new0(uint8_t, graph->count);
    g_autofree node_id *stack = g_new(node_id, graph->count);
    size_t placed = 0;

    graph->order = g_renew(node_id, graph->order, graph->count);
    visits[0] = PLACED;
    for (node_id root = 1; root < graph->count; root++) {
        size_t depth = visits[root] == UNSEEN;

        for (stack[0] = root; depth;) {
            node_id id = stack[depth - 1], *after = graph->nodes[id].after, next = 0;

            visits[id] = OPEN;
            for (enum edge_slot slot = 0; slot < SLOTS; slot++)
                if (visits[after[slot]] == OPEN)
                    after[slot] = 0;
                else if (visits[after[slot]] == UNSEEN)
                    next = after[slot];
            if (next) {
                stack[depth++] = next;
                continue;
            }
            visits[id] = PLACED;
            graph->order[placed++] = id;
            depth--;
        }
    }
}

/* Clocks differ between ranks, so collectives_link() chose the causes that cross them. */
static bool crosses_ranks(const struct graph *graph, node_id id)
{
    const struct node *node = &graph->nodes[id];
    node_id awaited = node->after[SLOT_WAIT];

    return awaited && (node->kind == NODE_COLLECTIVE || graph->nodes[awaited].kind == NODE_ARRIVAL);
}

static void choose_causes(struct graph *graph)
{
    for (node_id id = 1; id < graph->count; id++) {
        const struct node *node = &graph->nodes[id];
        int64_t latest = INT64_MIN;

        if (node->edges[SLOT_ORDER] == EDGE_HOST || crosses_ranks(graph, id))
            continue;
        for (enum edge_slot slot = 0; slot < SLOTS; slot++) {
            int64_t ready = graph->recorded[node->after[slot]].end +
                            graph->typical[node->process][node->edges[slot]];
            if (node->after[slot] && ready > latest) {
                latest = ready;
                graph->recorded[id].cause = slot;
            }
        }
    }
}

/* A delay may be negative, as when a kernel starts before its launch returns. */
struct delays {
    struct stats late, early;
};

static int64_t median_delay(const struct delays *delays)
{
    double late = delays->late.count, early = delays->early.count;

    if (late >= early)
        return late ? llround(stats_quantile(&delays->late, (late - early) / 2 / late)) : 0;
    return -llround(stats_quantile(&delays->early, (early - late) / 2 / early));
}

static void measure_delays(struct graph *graph)
{
    size_t count = (size_t)graph->run->processes->len * EDGE_KINDS;
    g_autofree struct delays *all = g_new0(struct delays, count);

    for (node_id id = 1; id < graph->count; id++) {
        const struct node *node = &graph->nodes[id];
        enum edge_slot slot = graph->recorded[id].cause;
        int64_t delay = graph->recorded[id].start - graph->recorded[node->after[slot]].end;
        struct delays *delays = &all[node->process * EDGE_KINDS + node->edges[slot]];

        if (node->after[slot] && node->edges[slot] > EDGE_HOST)
            stats_add(delay < 0 ? &delays->early : &delays->late, ABS(delay));
    }
    for (size_t i = 0; i < count; i++) {
        graph->typical[i / EDGE_KINDS][i % EDGE_KINDS] = median_delay(&all[i]);
        stats_clear(&all[i].late);
        stats_clear(&all[i].early);
    }
}

/* The cause is the edge that was ready last, its typical delay included, and the typical delay is
 * that of the edges that were causes. Two rounds settle it. */
void graph_finish(struct graph *graph)
{
    sort_nodes(graph);
    memset(graph->typical, 0, graph->run->processes->len * sizeof *graph->typical);
    for (int round = 0; round < 2; round++) {
        choose_causes(graph);
        measure_delays(graph);
    }
}
