/* The host's side of the graph: calls and ranges in order, waits, and threads that take turns. */
#include <fnmatch.h>

#include "analysis/path/builder.h"
#include "analysis/sweep/call_class.h"
#include "tracefile/wide_hash.h"

enum {
    DEEP_QUEUE = 256, /* operations in flight; no driver makes a launch wait with fewer */
};

/* A side thread that is silent for this long is taken to wait for the main one. */
#define ASLEEP_NS 200000

/* A synchronisation that takes longer than this was waiting, whether or not we know for what. */
#define LONGEST_IDLE_SYNC_NS 100000

struct open_range {
    int64_t end;
    const char *name;
    uint32_t outer;
    bool is_operator;
};

static enum call_use use_of_name(const char *name)
{
    static const struct {
        enum call_use use;
        const char *glob;
    } patterns[] = {
        {USE_SYNC_EVENT, "cu*EventSynchronize"}, {USE_SYNC_STREAM, "cu*StreamSynchronize"},
        {USE_RECORD_EVENT, "cu*EventRecord*"},   {USE_STREAM_WAIT, "cu*StreamWaitEvent"},
        {USE_CREATE_STREAM, "cu*StreamCreate*"}, {USE_LAUNCH, "cu*Launch*Kernel*"},
    };
    static const enum call_use by_class[] = {
        [CALL_CLASS_GRAPH_LAUNCH] = USE_GRAPH_LAUNCH,
        [CALL_CLASS_SYNCHRONISE] = USE_SYNC_DEVICE,
        [CALL_CLASS_BLOCKING_COPY] = USE_BLOCKING_COPY,
        [CALL_CLASS_ASYNC_COPY] = USE_ASYNC_COPY,
        [CALL_CLASS_FREE] = USE_FREE,
    };
    enum call_class class = call_class_of_name(name);

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (!fnmatch(patterns[i].glob, name, 0))
            return patterns[i].use;
    return class < G_N_ELEMENTS(by_class) && by_class[class] ? by_class[class] : USE_OTHER;
}

static enum call_use use_of_call(struct builder *builder, const struct call_row *call)
{
    uint8_t *use = &builder->call_uses[call->name];

    if (!*use)
        *use = use_of_name(run_text(builder->graph.run, call->name));
    return call_failed(call) || call->flags & CALL_CAPTURED ? USE_OTHER : *use;
}

static void thread_free(void *data)
{
    struct host_thread *thread = data;

    g_array_unref(thread->ranges);
    g_clear_pointer(&thread->graph_nodes, g_array_unref);
    g_free(thread);
}

void threads_init(struct process_builder *own)
{
    own->threads = g_hash_table_new_full(wide_hash, NULL, NULL, thread_free);
}

void threads_begin_graph(struct process_builder *own)
{
    GHashTableIter each;
    void *thread;

    for (g_hash_table_iter_init(&each, own->threads); g_hash_table_iter_next(&each, NULL, &thread);)
        ((struct host_thread *)thread)->call_count = 0;
}

static struct host_thread *find_thread(struct process_builder *own, int64_t id)
{
    if (own->active && own->active->id == id)
        return own->active;

    struct host_thread *thread = g_hash_table_lookup(own->threads, GSIZE_TO_POINTER(id));
    if (!thread) {
        thread = g_new0(struct host_thread, 1);
        thread->id = id;
        thread->ranges = g_array_new(FALSE, FALSE, sizeof(struct open_range));
        g_hash_table_insert(own->threads, GSIZE_TO_POINTER(id), thread);
    }
    return thread;
}

/* Whether `thread` goes on at `time` because `other` has got to where it is. */
static bool follows(const struct process_builder *own, const struct host_thread *thread,
                    const struct host_thread *other, int64_t time)
{
    if (!other || other == thread || other->tail.end <= thread->tail.end || other->tail.end > time)
        return false;
    return thread->waiter == other || other->waiter == thread ||
           (thread->takes_turns && other->takes_turns) ||
           (thread != own->main && time - thread->tail.end > ASLEEP_NS);
}

static node_id node_if_held(struct process_builder *own, struct point point)
{
    return builder_holds(own->builder, point) ? builder_node(own, point) : 0;
}

static void append(struct process_builder *own, struct host_thread *thread, struct node node,
                   int64_t start, int64_t end)
{
    node.lane = thread->id;
    node.edges[SLOT_ORDER] = EDGE_HOST;
    node.after[SLOT_ORDER] = node_if_held(own, thread->tail);
    if (follows(own, thread, own->active, start)) {
        node.after[SLOT_WAIT] = node.after[SLOT_ORDER];
        node.after[SLOT_ORDER] = node_if_held(own, own->active->tail);
    }
    thread->tail = builder_add(own, node, start, end);
}

static const struct open_range *innermost_range(const struct host_thread *thread)
{
    const GArray *ranges = thread->ranges;
    return ranges->len ? &g_array_index(ranges, struct open_range, ranges->len - 1) : NULL;
}

static struct node range_node(enum node_kind kind, const struct open_range *range)
{
    return (struct node){range ? range->name : NULL, .kind = kind,
                         .outer = range ? range->outer : 0};
}

static void close_ranges(struct process_builder *own, struct host_thread *thread, int64_t time)
{
    for (const struct open_range *range; (range = innermost_range(thread)) && range->end <= time;) {
        int64_t end = MAX(range->end, thread->tail.end);

        append(own, thread, range_node(NODE_RANGE_END, range), end, end);
        g_array_set_size(thread->ranges, thread->ranges->len - 1);
    }
}

static void advance(struct process_builder *own, struct host_thread *thread, int64_t time)
{
    if (own->active && own->active != thread)
        close_ranges(own, own->active, time);
    close_ranges(own, thread, time);
}

/* Ranges divide the host code between two calls. Of operators, the outermost does. */
void threads_add_range(struct process_builder *own, const struct range_row *range)
{
    if (range->style != RANGE_PUSH_POP && range->style != RANGE_ANNOTATION &&
        range->style != RANGE_OPERATOR)
        return;

    struct host_thread *thread = find_thread(own, range->thread);
    advance(own, thread, range->start);

    const struct open_range *around = innermost_range(thread);
    if (range->start < thread->tail.end || (around && around->is_operator))
        return;

    struct open_range opened = {range->start + range->duration,
                                names_range(own->builder->graph.run->names, range), range->outer,
                                range_is_operator(range)};
    append(own, thread, range_node(NODE_RANGE_BEGIN, &opened), range->start, range->start);
    g_array_append_val(thread->ranges, opened);
}

struct point threads_add_mark(struct process_builder *own, int64_t time)
{
    struct host_thread *thread = own->main ?: find_thread(own, own->process->row.pid);

    advance(own, thread, time);
    time = MAX(time, thread->tail.end);
    append(own, thread, range_node(NODE_MARK, innermost_range(thread)), time, time);
    return thread->tail;
}

/* The ranges and marks since the thread's last call lead up to this one. */
static void share_site(struct graph *graph, node_id call)
{
    for (struct node *node = &graph->nodes[call]; node->after[SLOT_ORDER];) {
        node = &graph->nodes[node->after[SLOT_ORDER]];
        if (node->kind == NODE_CALL || node->kind > NODE_MARK || node->site ||
            !graph->nodes[call].site)
            break;
        node->site = graph->nodes[call].site;
    }
}

/* Splits the thread's latest call: its own work up to `cut`, a wait, and the rest from `resume`. */
static void split_call(struct process_builder *own, struct host_thread *thread, int64_t cut,
                       struct point awaited, enum edge_kind edge, int64_t resume)
{
    struct graph *graph = &own->builder->graph;
    const struct call_row *call = &thread->call;
    struct node node = {run_text(graph->run, call->name), .kind = NODE_RETURN, .site = call->site,
                        .lane = thread->id};
    int64_t end = call->start + call->duration;

    node.after[SLOT_WAIT] = builder_node(own, awaited);
    node.after[SLOT_ORDER] = builder_node(own, thread->launch);
    node.edges[awaited.end > cut ? SLOT_WAIT : SLOT_ORDER] = edge;
    graph->recorded[node.after[SLOT_ORDER]].end = cut;
    thread->tail = builder_add(own, node, CLAMP(resume, cut, end), end);
}

static void add_wait(struct process_builder *own, struct host_thread *thread)
{
    const struct call_row *call = &thread->call;
    struct point awaited = streams_awaited(own, thread);

    if (thread->use != USE_FREE &&
        (awaited.end > call->start || call->duration > LONGEST_IDLE_SYNC_NS))
        split_call(own, thread, call->start, awaited, EDGE_WAKE, INT64_MAX);
    else
        split_call(own, thread, call->start, awaited, EDGE_INSTANT, awaited.end);
}

static void note_caller(struct process_builder *own, struct host_thread *thread)
{
    struct host_thread *credited = thread->waiter ?: thread;

    if (!thread->stream && !thread->waiter)
        return;
    own->active = thread;
    credited->call_count++;
    if (!own->main || credited->call_count > own->main->call_count)
        own->main = credited;
}

static void add_call(struct process_builder *own, const struct call_row *call, enum call_use use)
{
    struct graph *graph = &own->builder->graph;
    struct host_thread *thread = find_thread(own, call->thread);
    int64_t waiter = catalog_site(graph->run->catalog, call->site)->waiter_thread;

    /* Other profilers also give the driver's calls within the runtime's. */
    if (call->start < thread->call.start + thread->call.duration)
        return;
    if (waiter && waiter != call->thread)
        thread->waiter = find_thread(own, waiter);
    advance(own, thread, call->start);
    append(own, thread,
           (struct node){run_text(graph->run, call->name), .kind = NODE_CALL, .site = call->site},
           call->start, call->start + call->duration);
    share_site(graph, builder_node(own, thread->tail));
    note_caller(own, thread);

    thread->call = *call;
    thread->use = use;
    thread->launch = thread->tail;
    thread->in_graph = false;
    if (use >= USE_FREE)
        add_wait(own, thread);
    else
        streams_follow_call(own, thread);
}

void threads_add_call(struct process_builder *own, const struct call_row *call)
{
    add_call(own, call, use_of_call(own->builder, call));
}

void threads_add_poll(struct process_builder *own, const struct poll_row *poll)
{
    struct call_row call = {poll->start, poll->duration,         poll->thread,        poll->name,
                            poll->site,  .stream = poll->stream, .event = poll->event};

    if (poll_is_wait(poll))
        add_call(own, &call, poll->event ? USE_SYNC_EVENT : USE_SYNC_STREAM);
}

/* A launch that finds the queue full returns when some earlier work is done. */
static void wait_for_room(struct process_builder *own, struct host_thread *thread,
                          const struct stream *stream)
{
    const struct call_row *call = &thread->call;
    int64_t usual = thread->usual_launch_ns;

    if (stream->work->len - stream->first > DEEP_QUEUE && call->duration > 2 * usual) {
        struct point done = stream_last_done(stream, call->start + call->duration);

        if (done.end > call->start + usual) {
            split_call(own, thread, call->start + usual, done, EDGE_QUEUE, INT64_MAX);
            thread->launch = thread->tail;
            return;
        }
    }
    thread->usual_launch_ns += (MIN(call->duration, 2 * usual + 1000) - usual) / 8;
}

static bool copy_blocks(const struct run *run, const struct host_thread *thread,
                        const struct gpu_row *work)
{
    const struct shape_row *shape = catalog_shape(run->catalog, work->shape);

    return work->kind == GPU_MEMCPY && work->start < thread->call.start + thread->call.duration &&
           (thread->use == USE_BLOCKING_COPY || shape->source_kind == MEMORY_PAGEABLE ||
            shape->target_kind == MEMORY_PAGEABLE);
}

/* The call waits for the stream, and then for the copy. An upload returns once its last part is
 * staged, a little before the copy ends. */
static void add_blocking_copy(struct process_builder *own, struct host_thread *thread,
                              struct stream *stream, const struct gpu_row *work)
{
    struct graph *graph = &own->builder->graph;
    int64_t start = thread->call.start, end = start + thread->call.duration;
    struct point before = stream->tail;
    int64_t cut = before.end > start ? start : MAX(work->start, start);

    thread->launch.end = graph->recorded[builder_node(own, thread->launch)].end = cut;

    struct point copy = work_add_node(own, thread, stream, work);
    node_id id = builder_node(own, copy);
    struct point awaited = copy.end - end < work->duration / 2 + INFERRED_SKEW_NS ? copy : before;

    if (graph->nodes[id].after[SLOT_WAIT] && cut > start) /* it waited for another stream */
        cut = graph->recorded[builder_node(own, thread->launch)].end = start;
    else if (cut > start)
        graph->nodes[id].edges[SLOT_LAUNCH] = EDGE_INSTANT;
    split_call(own, thread, cut, awaited, EDGE_INSTANT, awaited.end);
}

/* Its launch has just been added, unless calls were not recorded. */
static struct host_thread *launcher_of(struct process_builder *own, const struct gpu_row *work)
{
    struct host_thread *thread = find_thread(own, work->launch_thread);

    if (!thread->call.name || (work->launch_start != thread->call.start &&
                               work->launch_start >= thread->call.start + thread->call.duration))
        threads_add_call(own, &(struct call_row){work->launch_start, work->launch_duration,
                                                 work->launch_thread, work->launch_call, work->site,
                                                 .stream = -1});
    return thread;
}

void threads_add_work(struct process_builder *own, const struct gpu_row *work)
{
    if (!gpu_is_timed(work))
        return;

    struct host_thread *thread = work->launch_call ? launcher_of(own, work) : NULL;
    struct stream *stream = streams_of_work(own, thread, work);
    if (!thread) {
        /* It comes by its start, so work that was launched after it may be there already. */
        if (work->start >= stream->tail.end)
            work_add_node(own, NULL, stream, work);
        return;
    }

    bool is_new_launcher = !thread->stream;
    bool is_whole = thread->launch.number == thread->tail.number && !thread->in_graph &&
                    builder_holds(own->builder, thread->launch);
    if (stream->launcher && stream->launcher != thread &&
        stream->launcher->tail.end <= work->launch_start)
        thread->takes_turns = stream->launcher->takes_turns = true;
    stream->launcher = thread;
    thread->stream = stream;
    if (is_new_launcher)
        note_caller(own, thread);

    stream_forget_done(stream, work->launch_start);
    if (is_whole && copy_blocks(own->builder->graph.run, thread, work)) {
        add_blocking_copy(own, thread, stream, work);
        return;
    }
    if (is_whole)
        wait_for_room(own, thread, stream);
    work_add_node(own, thread, stream, work);
}
