/* Stream capture and graphs. Capture fixes each node's offset from the start of the graph, which
 * is all that a replay needs to know of the dependencies. */
#include "driver.h"

enum {
    NODE_GAP_NS = 300,
    GRAPH_LAUNCH_COST_NS = 9000
};

struct CUgraphNode_st {
    CUgraph graph;
    struct work work; /* its operation carries the graph's id and the node's */
    uint64_t offset;
    uint32_t side_stream; /* the id of the stream that captured it, unless that began the capture */
};

/* An executable graph is a clone under another type of handle. */
struct CUgraph_st {
    uint32_t id;
    GPtrArray *nodes;
    GPtrArray *streams; /* those capturing into it, the origin first */
};

static CUgraph graph_new(enum handle_type type)
{
    static uint32_t graphs_made;
    CUgraph graph = handle_new(type, sizeof *graph);
    *graph = (struct CUgraph_st){++graphs_made, g_ptr_array_new(), g_ptr_array_new()};
    return graph;
}

static CUgraphNode graph_add(CUgraph graph, const struct CUgraphNode_st *model)
{
    CUgraphNode node = handle_new(GRAPH_NODE, sizeof *node);
    *node = *model;
    node->graph = graph;
    node->work.operation.graph = graph->id;
    node->work.operation.node = (uint64_t)graph->id << 32 | graph->nodes->len;
    g_ptr_array_add(graph->nodes, node);
    return node;
}

static bool is_graph(CUgraph graph, enum handle_type type)
{
    LOCK_MACHINE();
    return handle_is(graph, type);
}

void capture_join(CUstream stream, CUgraph graph)
{
    stream->capture = graph;
    stream->saved_tail = stream->tail;
    stream->tail = 0;
    g_ptr_array_add(graph->streams, stream);
}

CUgraphNode capture_add(CUstream stream, const struct work *work)
{
    bool is_origin = stream == stream->capture->streams->pdata[0];
    struct CUgraphNode_st node = {.work = *work,
                                  .offset = time_after(stream->tail, NODE_GAP_NS),
                                  .side_stream = is_origin ? 0 : stream->id};
    stream->tail = time_after(node.offset, work->duration);
    return graph_add(stream->capture, &node);
}

bool node_id(CUgraphNode node, uint64_t *id)
{
    LOCK_MACHINE();
    if (!handle_is(node, GRAPH_NODE))
        return false;
    *id = node->work.operation.node;
    return true;
}

static void report_node(CUpti_CallbackIdResource id, CUgraphNode node, CUgraphNode original)
{
    CUpti_GraphData data = {.graph = node->graph,
                            .node = node,
                            .nodeType = CU_GRAPH_NODE_TYPE_MEMCPY,
                            .originalGraph = original ? original->graph : NULL,
                            .originalNode = original};
    if (node->work.function)
        data.nodeType = CU_GRAPH_NODE_TYPE_KERNEL;
    else if (node->work.operation.kind == CUPTI_ACTIVITY_KIND_MEMSET)
        data.nodeType = CU_GRAPH_NODE_TYPE_MEMSET;
    report_resource(id, current_context(), &data);
}

void report_node_created(CUgraphNode node)
{
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node, NULL);
}

static CUgraph copy_graph(CUgraph original, enum handle_type type)
{
    LOCK_MACHINE();
    CUgraph graph = graph_new(type);
    for (guint i = 0; i < original->nodes->len; i++)
        graph_add(graph, original->nodes->pdata[i]);
    return graph;
}

static CUresult clone_graph(CUgraph *clone, CUgraph original, enum handle_type type)
{
    if (!is_graph(original, GRAPH))
        return CUDA_ERROR_INVALID_VALUE;
    *clone = copy_graph(original, type);
    for (guint i = 0; i < original->nodes->len; i++) {
        CUgraphNode node = (*clone)->nodes->pdata[i];
        report_node_created(node);
        report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node, original->nodes->pdata[i]);
    }
    return CUDA_SUCCESS;
}

static CUresult destroy_graph(CUgraph graph, enum handle_type type)
{
    if (!is_graph(graph, type))
        return CUDA_ERROR_INVALID_VALUE;
    for (guint i = 0; i < graph->nodes->len; i++)
        report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, graph->nodes->pdata[i], NULL);

    LOCK_MACHINE();
    for (guint i = 0; i < graph->nodes->len; i++)
        handle_free(graph->nodes->pdata[i], GRAPH_NODE);
    g_ptr_array_unref(graph->nodes);
    g_ptr_array_unref(graph->streams);
    handle_free(graph, type);
    return CUDA_SUCCESS;
}

/* Appends what ran to `operations`, and sets when a full queue lets the caller go. */
static CUresult replay(CUgraph graph, CUstream stream, GArray *operations, uint64_t *room_at)
{
    LOCK_MACHINE();
    CUresult result =
        handle_is(graph, GRAPH_EXEC) ? stream_resolve(&stream) : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    if (stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

    uint64_t start = stream_next_start(stream, sim_now());
    for (guint i = 0; i < graph->nodes->len; i++) {
        CUgraphNode node = graph->nodes->pdata[i];
        struct work work = node->work;
        stream_run(stream, &work, time_after(start, node->offset));
        work.operation.correlation = launch_correlation();
        if (node->side_stream)
            work.operation.stream = node->side_stream;
        g_array_append_val(operations, work.operation);
    }
    *room_at = stream_throttle(stream);
    return CUDA_SUCCESS;
}

DRIVER_STREAM_CALL(cuStreamBeginCapture_v2, _ptsz, (CUstream stream, CUstreamCaptureMode mode),
                   (stream, mode))
{
    (void)mode;
    backlog_finish();
    LOCK_MACHINE();
    CUresult result = stream_resolve(&stream);
    if (result)
        return result;
    if (stream == &stream->context->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    capture_join(stream, graph_new(GRAPH));
    return CUDA_SUCCESS;
}

DRIVER_STREAM_CALL(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph *graph), (stream, graph))
{
    LOCK_MACHINE();
    CUresult result = stream_resolve(&stream);
    if (result)
        return result;
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    GPtrArray *streams = stream->capture->streams;
    if (stream != streams->pdata[0])
        return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;

    *graph = stream->capture;
    while (streams->len) {
        CUstream member = g_ptr_array_steal_index_fast(streams, 0);
        member->capture = NULL;
        member->tail = member->saved_tail;
    }
    return CUDA_SUCCESS;
}

static CUresult describe_capture(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                 CUgraph *graph)
{
    LOCK_MACHINE();
    CUresult result = stream_resolve(&stream);
    if (result)
        return result;
    *status = stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (id && stream->capture)
        *id = stream->capture->id;
    if (graph)
        *graph = stream->capture;
    return CUDA_SUCCESS;
}

DRIVER_STREAM_CALL(cuStreamIsCapturing, _ptsz, (CUstream stream, CUstreamCaptureStatus *status),
                   (stream, status))
{
    return describe_capture(stream, status, NULL, NULL);
}

/* Nodes have offsets in place of edges, so there are no dependencies to give. */
DRIVER_STREAM_CALL(cuStreamGetCaptureInfo_v3, _ptsz,
                   (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                    const CUgraphNode **dependencies, const CUgraphEdgeData **edges, size_t *count),
                   (stream, status, id, graph, dependencies, edges, count))
{
    if (dependencies || edges || count)
        sim_unsimulated("asking cuStreamGetCaptureInfo for dependencies");
    return describe_capture(stream, status, id, graph);
}

DRIVER_CALL(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode), (mode))
{
    static __thread CUstreamCaptureMode current;
    CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *count),
            (graph, nodes, count))
{
    if (!is_graph(graph, GRAPH))
        return CUDA_ERROR_INVALID_VALUE;
    *count = nodes ? MIN(*count, graph->nodes->len) : graph->nodes->len;
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = graph->nodes->pdata[i];
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuGraphInstantiateWithFlags,
            (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
            (executable, graph, flags))
{
    (void)flags;
    CUgraph clone = NULL;
    host_cost(200000);
    CUresult result = clone_graph(&clone, graph, GRAPH_EXEC);
    *executable = (CUgraphExec)clone;
    return result;
}

DRIVER_CALL(cuGraphClone, (CUgraph * clone, CUgraph graph), (clone, graph))
{
    return clone_graph(clone, graph, GRAPH);
}

DRIVER_STREAM_CALL(cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream),
                   (executable, stream))
{
    g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct sim_operation));
    uint64_t room_at = 0;
    host_cost(GRAPH_LAUNCH_COST_NS);
    backlog_finish();
    CUresult result = replay((CUgraph)executable, stream, operations, &room_at);
    for (guint i = 0; i < operations->len; i++)
        report_operation(&g_array_index(operations, struct sim_operation, i));
    wait_until(room_at);
    return result;
}

DRIVER_CALL(cuGraphDestroy, (CUgraph graph), (graph))
{
    return destroy_graph(graph, GRAPH);
}

DRIVER_CALL(cuGraphExecDestroy, (CUgraphExec executable), (executable))
{
    return destroy_graph((CUgraph)executable, GRAPH_EXEC);
}
