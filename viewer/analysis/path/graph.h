/* What waited for what: host threads, streams, graphs and collectives as one dependency graph.
 * docs/critical-path.md lists the edges. A long run comes as several graphs, so memory is bounded.
 */
#pragma once

#include "analysis/steps/steps.h"

typedef uint32_t node_id; /* 0 is none */

enum node_kind {
    /* On a thread. The host code before each of these is its first edge. */
    NODE_CALL,
    NODE_RANGE_BEGIN,
    NODE_RANGE_END,
    NODE_MARK, /* a step begins or ends */

    NODE_RETURN, /* the rest of a call, once what it waited for is done */
    NODE_KERNEL,
    NODE_COPY,       /* or memset */
    NODE_ARRIVAL,    /* a collective's kernel starts, and waits for the other ranks */
    NODE_COLLECTIVE, /* the transfer that follows */
    NODE_JOIN,       /* takes no time; it is done when both its edges are */
    NODE_BACKLOG,    /* work from before the graph is done */
};

/* Edges of one kind in one process have one typical delay. */
enum edge_kind {
    EDGE_INSTANT,
    EDGE_HOST, /* its delay is host code, so it is work, and kept as recorded */
    EDGE_LAUNCH,
    EDGE_COPY_LAUNCH,
    EDGE_GRAPH_LAUNCH,
    EDGE_STREAM,
    EDGE_STREAM_COPY, /* to or from a copy, which changes engines */
    EDGE_GRAPH,
    EDGE_EVENT,
    EDGE_WAKE,
    EDGE_QUEUE, /* a launch that waited for room */
    EDGE_KINDS
};

enum edge_slot {
    SLOT_ORDER, /* what came before on the same thread or stream */
    SLOT_WAIT,  /* what it waited for elsewhere */
    SLOT_LAUNCH,
    SLOTS
};

struct node {
    const char *name; /* of the call, GPU work or range; a mark has that of the range around it */
    node_id after[SLOTS];
    uint8_t edges[SLOTS]; /* enum edge_kind */
    uint8_t kind;
    uint32_t site; /* a range's edge or a mark has that of its thread's next call */
    union {
        uint32_t capture_site; /* of GPU work */
        uint32_t outer;        /* the scope around a range */
    };
    uint32_t process;
    uint32_t lane; /* its thread, or its stream as GPU rows number it */
    uint32_t step; /* how many its process had begun */
};

/* When a node ran, as recorded or in a replay. */
struct timing {
    int64_t start, end;
    uint8_t cause; /* the slot of the edge that it waited for last */
};

struct graph_step {
    node_id begin, end; /* its marks */
    node_id backlog;    /* the GPU is done with what was launched before it */
    node_id done;       /* host and GPU are both done with it */
    int64_t step_ns;
};

struct graph {
    const struct run *run;
    const struct process *lead; /* whose steps these are; other ranks come in at collectives */
    size_t count;               /* of nodes, with number 0 */
    struct node *nodes;
    struct timing *recorded;
    node_id *order;                 /* all but 0, each after those that it waits for */
    int64_t (*typical)[EDGE_KINDS]; /* the median delay, by process */
    GArray *steps;                  /* struct graph_step; never empty */
};

/* What the graphs that were read cover. */
struct graph_coverage {
    const struct process *lead;
    bool has_steps;                /* otherwise the whole run stands for one */
    bool steps_are_whole;          /* otherwise each is too large for a graph, and comes in parts */
    double step_count;             /* 0 if there was no graph */
    int64_t steady_count;          /* that the lead has */
    size_t rank_count, rank_total; /* followed, and in the run */
    int64_t recorded_edges, inferred_edges; /* across streams, and from the GPU to the host */
    int64_t unmatched_collectives;          /* whose other ranks were not found */
};

/* Reads the steady steps of the slowest process, and gives each graph to `visit` until that returns
 * false. `steps` must have been measured. */
struct graph_coverage graphs_read(struct run *run, const struct steps *steps,
                                  bool (*visit)(const struct graph *graph, void *data), void *data);

/* Why there is no path, where the coverage has no steps. */
const char *path_why_missing(const struct run *run);

static inline const struct graph_step *graph_step_at(const struct graph *graph, size_t index)
{
    return &g_array_index(graph->steps, struct graph_step, index);
}

static inline bool node_is_gpu_work(const struct node *node)
{
    return node->kind == NODE_KERNEL || node->kind == NODE_COPY || node->kind == NODE_COLLECTIVE;
}

static inline bool graph_is_lead_work(const struct graph *graph, node_id id)
{
    return node_is_gpu_work(&graph->nodes[id]) && graph->nodes[id].process == graph->lead->index;
}

static inline int64_t timing_duration(const struct timing *timing)
{
    return timing->end - timing->start;
}
