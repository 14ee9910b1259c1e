/* Joins the ranks at their collectives. The kernels of one have one kind and group, overlap, and
 * end together; unlike in `report ranks`, they need not span every rank. */
#include "analysis/collectives/clock_tolerance.h"
#include "analysis/path/builder.h"
#include "base/order.h"

static int by_series_and_end(const void *left, const void *right, void *recorded)
{
    const struct rank_kernel *a = left, *b = right;
    const struct timing *times = recorded;

    return g_strcmp0(a->kind->name, b->kind->name) ?: compare_int64(a->group, b->group) ?:
           compare_int64(times[a->node].end, times[b->node].end) ?: compare_int64(a->node, b->node);
}

/* They end together, so the shortest arrived last, whatever the clocks say. */
static void link_parts(struct builder *builder, const struct rank_kernel *parts, size_t count)
{
    struct graph *graph = &builder->graph;
    node_id last = 0, all = 0;

    for (size_t i = 0; i < count; i++) {
        node_id part = parts[i].node, arrival = graph->nodes[part].after[SLOT_ORDER];
        bool is_later = !last || timing_duration(&graph->recorded[part]) <
                                     timing_duration(&graph->recorded[last]);
        struct node join = {.kind = NODE_JOIN, .after = {all, arrival}};
        struct process_builder *own = &builder->processes[graph->nodes[part].process];

        last = is_later ? part : last;
        int64_t time = graph->recorded[last].start;
        all = builder_node(own, builder_add(own, join, time, time));
        graph->recorded[all].cause = is_later ? SLOT_WAIT : SLOT_ORDER;
    }

    int64_t transfer_ns = timing_duration(&graph->recorded[last]);
    for (size_t i = 0; i < count; i++) {
        struct timing *timing = &graph->recorded[parts[i].node];

        graph->nodes[parts[i].node].after[SLOT_WAIT] = all;
        *timing = (struct timing){timing->end - transfer_ns, timing->end, SLOT_WAIT};
    }
}

int64_t collectives_link(struct builder *builder)
{
    const struct graph *graph = &builder->graph;
    const struct rank_kernel *parts = (const struct rank_kernel *)builder->collectives->data;
    size_t count = builder->collectives->len;
    g_autofree size_t *seen_in = g_new0(size_t, graph->run->processes->len); /* `first` + 1 */
    int64_t slack_ns = collective_slack_ns(graph->run), unmatched = 0;

    g_array_sort_with_data(builder->collectives, by_series_and_end, graph->recorded);
    for (size_t first = 0, next; first < count; first = next) {
        int64_t end = graph->recorded[parts[first].node].end;

        for (next = first; next < count; next++) {
            const struct timing *timing = &graph->recorded[parts[next].node];
            size_t *seen = &seen_in[graph->nodes[parts[next].node].process];

            if (*seen == first + 1 || parts[next].kind != parts[first].kind ||
                parts[next].group != parts[first].group || timing->end - end > MATCH_TOLERANCE_NS ||
                timing->start - end > slack_ns)
                break;
            *seen = first + 1;
        }
        if (next - first > 1 && parts[first].kind->waits_for_all) {
            link_parts(builder, parts + first, next - first);
            continue;
        }
        for (size_t i = first; i < next; i++)
            unmatched += graph->nodes[parts[i].node].process == graph->lead->index;
    }
    return unmatched;
}
