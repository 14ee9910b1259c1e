#include "analysis/path/walk.h"

#include "analysis/path/replay.h"

/* What a delay has beyond the typical one and this much has a cause that the trace lacks. */
#define JITTER_NS 20000

const char *const path_part_names[PATH_PARTS] = {"kernel", "copy",    "collective",
                                                 "host",   "latency", "unexplained"};

struct walk {
    const struct graph *graph;
    const struct timing *timings;
    path_visitor *visit;
    void *data;

    size_t step, first_step;
    struct interval left; /* of that step, what has no cause yet */
    int64_t now;          /* how far back the path has come, which may be between steps */
    int64_t shift;        /* added to those, gives the clock of the current node's process */
};

static void enter_step(struct walk *walk, size_t step)
{
    const struct graph *graph = walk->graph;
    int64_t done = walk->timings[graph_step_at(graph, step)->done].end;

    walk->step = step;
    walk->left = walk->timings == graph->recorded
                     ? (struct interval){done - graph_step_at(graph, step)->step_ns, done}
                     : graph_step_time(graph, walk->timings, step);
}

static bool is_over(const struct walk *walk)
{
    return walk->step == walk->first_step && walk->left.first >= walk->left.last;
}

static void explain_from(struct walk *walk, int64_t time, struct path_piece piece)
{
    walk->now = MIN(walk->now, time - walk->shift);
    while (!is_over(walk) && walk->now < walk->left.last) {
        int64_t first = MAX(walk->now, walk->left.first);

        piece.time = (struct interval){first + walk->shift, walk->left.last + walk->shift};
        if (first < walk->left.last)
            walk->visit(&piece, walk->data);
        walk->left.last = first;
        if (first == walk->left.first && walk->step > walk->first_step)
            enter_step(walk, walk->step - 1);
    }
}

static enum path_part part_of(const struct node *node)
{
    return node->kind == NODE_KERNEL       ? PART_KERNEL
           : node->kind == NODE_COPY       ? PART_COPY
           : node->kind == NODE_COLLECTIVE ? PART_COLLECTIVE
                                           : PART_HOST;
}

static void explain_delay(struct walk *walk, const struct node *node, enum edge_kind edge,
                          int64_t ready)
{
    int64_t usual = MAX(walk->graph->typical[node->process][edge], 0);

    if (edge != EDGE_HOST && walk->now + walk->shift - ready > usual + JITTER_NS)
        explain_from(walk, ready + usual, (struct path_piece){PART_UNEXPLAINED, .node = node});
    explain_from(
        walk, ready,
        (struct path_piece){edge == EDGE_HOST ? PART_HOST : PART_LATENCY, node, .edge = edge});
}

/* Until it comes to a node that waited for nothing. Returns that. */
static const struct node *walk_from_step(struct walk *walk)
{
    const struct timing *timings = walk->timings;
    node_id id = graph_step_at(walk->graph, walk->step)->done;

    walk->shift = 0;
    walk->now = timings[id].end;
    for (;;) {
        const struct node *node = &walk->graph->nodes[id];
        const struct timing *timing = &timings[id];

        explain_from(walk, timing->start, (struct path_piece){part_of(node), .node = node});
        id = node->after[timing->cause];
        if (!id || is_over(walk))
            return node;
        /* A transfer began when the last rank arrived, whatever that one's clock says. */
        if (node->kind == NODE_COLLECTIVE)
            walk->shift += timings[id].end - timing->start;
        else
            explain_delay(walk, node, node->edges[timing->cause], timings[id].end);
    }
}

static void walk_steps(struct walk *walk)
{
    for (enter_step(walk, walk->graph->steps->len - 1); !is_over(walk);) {
        size_t begun_in = walk->step;
        const struct node *node = walk_from_step(walk);
        const struct graph_step *step = graph_step_at(walk->graph, walk->step);

        if (walk->step < begun_in && walk->left.last == walk->timings[step->done].end)
            continue;
        if (walk->left.first < walk->left.last)
            walk->visit(&(struct path_piece){PART_UNEXPLAINED, node, .time = walk->left},
                        walk->data);
        if (walk->step == walk->first_step)
            return;
        enter_step(walk, walk->step - 1);
    }
}

void path_walk_recorded(const struct graph *graph, path_visitor *visit, void *data)
{
    walk_steps(&(struct walk){graph, graph->recorded, visit, .data = data});
}

void path_walk_replayed(const struct graph *graph, const struct timing *timings,
                        path_visitor *visit, void *data)
{
    walk_steps(&(struct walk){graph, timings, visit, data,
                              .first_step = graph_first_replayed_step(graph)});
}
