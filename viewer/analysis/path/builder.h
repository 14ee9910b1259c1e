/* Builds a graph from events in order of launch. For analysis/path/ alone. */
#pragma once

#include "analysis/collective_kind.h"
#include "analysis/kernel_class.h"
#include "analysis/path/graph.h"

/* How far the GPU's clock may be ahead of the host's, for a recorded and for an inferred edge. */
#define RECORDED_SKEW_NS 100000
#define INFERRED_SKEW_NS 5000

/* The end of a node, which may be of an earlier graph. All zeros is none. */
struct point {
    int64_t end;
    uint64_t number; /* counted over all graphs */
};

enum call_use {
    USE_UNKNOWN,
    USE_OTHER,
    USE_LAUNCH,
    USE_GRAPH_LAUNCH,
    USE_ASYNC_COPY,
    USE_BLOCKING_COPY,
    USE_CREATE_STREAM,
    USE_RECORD_EVENT,
    USE_STREAM_WAIT,
    USE_FREE,
    /* These do nothing but wait. */
    USE_SYNC_EVENT,
    USE_SYNC_STREAM,
    USE_SYNC_DEVICE,
};

struct stream {
    int64_t number; /* as GPU rows have it, plus one; 0 until that is known */
    enum stream_kind kind;
    struct point tail; /* what its next work comes after */
    GArray *work;      /* struct point: from `first`, the last that is done and those in flight */
    guint first;
    struct host_thread *launcher;
    uint64_t joined; /* the number of its tail when the process's streams were last joined */
};

struct host_thread {
    int64_t id;
    struct point tail;
    GArray *ranges; /* that are open, innermost last */
    struct host_thread *waiter;
    int64_t call_count; /* in this graph, with those that its workers made */
    bool takes_turns;   /* with another thread, on one stream */

    /* Its latest call. */
    struct call_row call;
    enum call_use use;
    struct point launch; /* what that call's GPU work comes after */
    int64_t usual_launch_ns;
    struct stream *stream; /* the last that it launched on */

    /* If that launched a graph. */
    bool in_graph;
    struct point graph_entry;
    GArray *graph_nodes; /* struct graph_end: those that may yet be waited for */
};

struct process_builder {
    struct builder *builder;
    const struct process *process;
    uint32_t step;

    GHashTable *threads;
    struct host_thread *active; /* the last to make a call, of those that feed the GPU */
    struct host_thread *main;   /* the one that makes most */

    GPtrArray *streams;
    GHashTable *streams_by_number, *streams_by_handle;
    GHashTable *events; /* struct point */
    struct point all_streams;
};

struct builder {
    struct graph graph;
    size_t capacity;
    uint64_t base; /* the number of node 0 */
    struct process_builder *processes;
    struct kernel_classes *classes;
    struct collective_kinds *collective_kinds;
    uint8_t *call_uses;  /* by name */
    GArray *collectives; /* struct rank_kernel */
    int64_t recorded_edges, inferred_edges;
};

/* One rank's kernel of a collective. */
struct rank_kernel {
    const struct collective_kind *kind;
    string_id group;
    node_id node;
};

/* builder.c */
void builder_init(struct builder *builder, struct run *run, const struct process *lead);
void builder_clear(struct builder *builder);
void builder_begin_graph(struct builder *builder);
struct point builder_add(struct process_builder *own, struct node node, int64_t start, int64_t end);
node_id builder_node(struct process_builder *own, struct point point);
struct point builder_join(struct process_builder *own, struct point a, struct point b);

static inline bool builder_holds(const struct builder *builder, struct point point)
{
    return point.number > builder->base;
}

/* threads.c */
void threads_init(struct process_builder *own);
void threads_begin_graph(struct process_builder *own);
void threads_add_range(struct process_builder *own, const struct range_row *range);
void threads_add_call(struct process_builder *own, const struct call_row *call);
void threads_add_poll(struct process_builder *own, const struct poll_row *poll);
void threads_add_work(struct process_builder *own, const struct gpu_row *work);
struct point threads_add_mark(struct process_builder *own, int64_t time);

/* streams.c */
void streams_init(struct process_builder *own);
void streams_clear(struct process_builder *own);
void streams_follow_call(struct process_builder *own, const struct host_thread *thread);
struct point streams_awaited(struct process_builder *own, const struct host_thread *thread);
struct point streams_join_all(struct process_builder *own, int64_t done_by);
struct stream *streams_of_work(struct process_builder *own, struct host_thread *thread,
                               const struct gpu_row *work);
struct point stream_last_done(const struct stream *stream, int64_t time);
struct point streams_last_done(const struct process_builder *own, const struct stream *but,
                               int64_t time);
void stream_forget_done(struct stream *stream, int64_t now);
struct point streams_legacy_wait(struct process_builder *own, struct stream *stream, int64_t start);

/* work.c. `thread` is NULL if the launch is unknown. */
struct point work_add_node(struct process_builder *own, struct host_thread *thread,
                           struct stream *stream, const struct gpu_row *work);

/* collectives.c. Returns how many had no partner. */
int64_t collectives_link(struct builder *builder);

/* finish.c: sets the graph's order, typical delays and causes. */
void graph_finish(struct graph *graph);
