#include "analysis/path/replay.h"

static int64_t scaled(int64_t nanoseconds, float factor)
{
    if (factor == 1)
        return nanoseconds;
    return (int64_t)CLAMP((double)nanoseconds * factor, -TRACE_MAX_TIME, TRACE_MAX_TIME);
}

static int64_t ready_time(const struct graph *graph, const struct timing *timings, node_id id,
                          enum edge_slot slot, struct pace pace)
{
    const struct node *node = &graph->nodes[id];
    const struct timing *before = &timings[node->after[slot]];
    int64_t delay = pace.duration ? graph->typical[node->process][node->edges[slot]] : 0;

    if (node->edges[slot] == EDGE_HOST)
        delay =
            scaled(graph->recorded[id].start - graph->recorded[node->after[slot]].end, pace.before);
    return MAX(before->end + delay, before->start);
}

static struct timing replay_node(const struct graph *graph, const struct timing *timings,
                                 node_id id, struct pace pace)
{
    const struct node *node = &graph->nodes[id];
    struct timing timing = {.start = INT64_MIN};

    for (enum edge_slot slot = 0; slot < SLOTS; slot++) {
        if (!node->after[slot] || (slot == SLOT_WAIT && !pace.duration && node->kind > NODE_MARK))
            continue;

        int64_t ready = ready_time(graph, timings, id, slot, pace);
        if (ready > timing.start)
            timing = (struct timing){ready, .cause = slot};
    }
    /* A host that was far ahead would hide for many steps that it had become the limit. */
    if (node->kind == NODE_BACKLOG && graph_first_replayed_step(graph))
        timing.start = 0;
    else if (timing.start == INT64_MIN)
        timing.start = node->kind == NODE_JOIN ? 0 : graph->recorded[id].start;
    timing.start = MIN(timing.start, TRACE_MAX_TIME);
    timing.end = timing.start + scaled(timing_duration(&graph->recorded[id]), pace.duration);
    return timing;
}

void graph_replay(const struct graph *graph, const struct pace *paces, struct timing *timings)
{
    timings[0] = (struct timing){0};
    for (size_t i = 0; i + 1 < graph->count; i++) {
        node_id id = graph->order[i];
        timings[id] = replay_node(graph, timings, id, paces ? paces[id] : (struct pace){1, 1});
    }
}

struct interval graph_step_time(const struct graph *graph, const struct timing *timings,
                                size_t index)
{
    const struct graph_step *step = graph_step_at(graph, index);
    int64_t begun = timings[step->begin].end, done = timings[step->done].end;

    if (index)
        begun = MAX(begun, timings[graph_step_at(graph, index - 1)->done].end);
    if (done > timings[step->end].end && timings[step->backlog].end < done)
        begun = MAX(begun, timings[step->backlog].end);
    if (graph->steps->len == 1 &&
        graph->recorded[step->done].end - step->step_ns > graph->recorded[step->begin].end)
        begun = MAX(begun, graph->recorded[step->done].end - step->step_ns);
    return (struct interval){MIN(begun, done), done};
}

int64_t graph_replayed_ns(const struct graph *graph, const struct timing *timings)
{
    int64_t total = 0;

    for (size_t i = graph_first_replayed_step(graph); i < graph->steps->len; i++) {
        struct interval time = graph_step_time(graph, timings, i);
        add_saturating(&total, time.last - time.first);
    }
    return total;
}
