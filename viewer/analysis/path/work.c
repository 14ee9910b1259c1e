/* The GPU's side of the graph: what a kernel or copy came after. */
#include "analysis/path/builder.h"

/* Work that starts this long after its launch and its stream were ready waited for something else:
 * for work on another stream, if some ended this shortly before. */
#define SUSPECT_DELAY_NS 20000

/* A stream's first work that starts this late was behind some from before the trace. */
#define BACKLOG_DELAY_NS 1000000

enum {
    MAX_BRANCHES = 64 /* of a graph, that run at once */
};

struct graph_end {
    struct point point;
    bool is_followed;
};

static void set_edge(struct process_builder *own, struct node *node, enum edge_slot slot,
                     struct point point, enum edge_kind edge)
{
    node->after[slot] = builder_node(own, point);
    node->edges[slot] = edge;
}

static struct point inferred_wait(struct process_builder *own, const struct stream *stream,
                                  int64_t ready, int64_t start)
{
    struct point other = {0};

    if (start - ready > SUSPECT_DELAY_NS)
        other = streams_last_done(own, stream, start);
    if (other.end > ready && start - other.end <= SUSPECT_DELAY_NS) {
        own->builder->inferred_edges++;
        return other;
    }
    if (!stream->work->len && start - ready > BACKLOG_DELAY_NS &&
        (own->process->row.source != SOURCE_RECORDED || own->process->windows->len))
        return (struct point){start, .number = own->builder->base};
    return (struct point){0};
}

static void order_on_stream(struct process_builder *own, struct node *node, struct stream *stream,
                            struct point launch, int64_t start)
{
    struct point awaited = streams_legacy_wait(own, stream, start);
    int64_t ready = MAX(MAX(stream->tail.end, launch.end), awaited.end);

    own->builder->recorded_edges += awaited.number != 0;
    awaited = builder_join(own, awaited, inferred_wait(own, stream, ready, start));
    set_edge(own, node, SLOT_WAIT, awaited, EDGE_EVENT);
    set_edge(own, node, SLOT_ORDER, stream->tail, EDGE_STREAM);

    enum node_kind before = own->builder->graph.nodes[node->after[SLOT_ORDER]].kind;
    if (before == NODE_JOIN)
        node->edges[SLOT_ORDER] = EDGE_EVENT;
    else if (before == NODE_COPY || node->kind == NODE_COPY)
        node->edges[SLOT_ORDER] = EDGE_STREAM_COPY;
}

/* A CUDA graph's edges are not recorded, and its nodes come by start. One follows the last to have
 * ended, and any branch that has ended with nothing after it. False if none has ended. */
static bool order_in_graph(struct process_builder *own, struct node *node, GArray *ends,
                           int64_t start)
{
    struct graph_end *all = (struct graph_end *)ends->data, last = {0};
    struct point awaited = {0};
    guint kept = 0;

    for (guint i = 0; i < ends->len; i++) {
        if (all[i].point.end > start) {
            all[kept++] = all[i];
            continue;
        }
        if (!all[i].is_followed)
            awaited = builder_join(own, awaited, all[i].point);
        if (all[i].point.end >= last.point.end)
            last = all[i];
    }
    if (!last.point.number)
        return false;
    own->builder->inferred_edges += kept || awaited.number != last.point.number;
    all[kept++] = (struct graph_end){last.point, true};
    g_array_set_size(ends, kept);
    set_edge(own, node, SLOT_ORDER, awaited.number ? awaited : last.point, EDGE_GRAPH);
    return true;
}

static void order_graph_node(struct process_builder *own, struct node *node,
                             struct host_thread *thread, struct stream *stream, int64_t start)
{
    if (!thread->graph_nodes)
        thread->graph_nodes = g_array_new(FALSE, FALSE, sizeof(struct graph_end));
    if (!thread->in_graph) {
        g_array_set_size(thread->graph_nodes, 0);
        thread->graph_entry = stream->tail;
        order_on_stream(own, node, stream, thread->launch, start);
    } else if (order_in_graph(own, node, thread->graph_nodes, start)) {
        node->after[SLOT_LAUNCH] = 0;
    } else {
        set_edge(own, node, SLOT_ORDER, thread->graph_entry, EDGE_STREAM);
    }
}

/* What follows a graph comes after all its branches. */
static struct point end_graph_node(struct process_builder *own, struct host_thread *thread,
                                   struct point tail, struct point point)
{
    GArray *ends = thread->graph_nodes;
    bool has_branches = false;

    for (guint i = 0; i < ends->len; i++)
        has_branches |= !g_array_index(ends, struct graph_end, i).is_followed;
    if (ends->len < MAX_BRANCHES)
        g_array_append_val(ends, ((struct graph_end){.point = point}));
    thread->in_graph = true;
    return has_branches ? builder_join(own, tail, point) : point;
}

/* Until its partners are found, the whole kernel counts as the transfer. */
static struct point add_collective(struct process_builder *own, struct node node,
                                   const struct gpu_row *work)
{
    struct builder *builder = own->builder;
    struct node transfer = {node.name, .kind = NODE_COLLECTIVE, .site = node.site,
                            .capture_site = node.capture_site, .lane = node.lane};

    node.kind = NODE_ARRIVAL;
    transfer.after[SLOT_ORDER] =
        builder_node(own, builder_add(own, node, work->start, work->start));

    struct point point = builder_add(own, transfer, work->start, work->start + work->duration);
    struct rank_kernel part = {
        collective_kind_of(builder->collective_kinds, work),
        catalog_collective(builder->graph.run->catalog, work->collective)->group,
        builder_node(own, point)};
    g_array_append_val(builder->collectives, part);
    return point;
}

struct point work_add_node(struct process_builder *own, struct host_thread *thread,
                           struct stream *stream, const struct gpu_row *work)
{
    struct builder *builder = own->builder;
    bool is_kernel = work->kind == GPU_KERNEL, in_graph = thread && thread->use == USE_GRAPH_LAUNCH;
    struct point launch = thread ? thread->launch : (struct point){0};
    struct node node = {names_gpu_work(builder->graph.run->names, work),
                        .kind = is_kernel ? NODE_KERNEL : NODE_COPY, .site = work->site,
                        .capture_site = work->capture_site, .lane = work->stream};

    set_edge(own, &node, SLOT_LAUNCH, launch,
             in_graph    ? EDGE_GRAPH_LAUNCH
             : is_kernel ? EDGE_LAUNCH
                         : EDGE_COPY_LAUNCH);
    if (in_graph)
        order_graph_node(own, &node, thread, stream, work->start);
    else
        order_on_stream(own, &node, stream, launch, work->start);

    struct point point = is_kernel && kernel_communicates(kernel_class_of(builder->classes, work))
                             ? add_collective(own, node, work)
                             : builder_add(own, node, work->start, work->start + work->duration);
    stream->tail = in_graph ? end_graph_node(own, thread, stream->tail, point) : point;
    g_array_append_val(stream->work, stream->tail);
    if (!thread)
        stream_forget_done(stream, work->start);
    return point;
}
