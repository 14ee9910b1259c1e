/* Streams and events: which is which, and what a call that names one waits for. */
#include "analysis/path/builder.h"
#include "tracefile/wide_hash.h"

enum {
    HANDLE_LEGACY = 1, /* and 0, unless the program was compiled for per-thread streams */
    HANDLE_PER_THREAD = 2,
    MAX_EVENTS = 1 << 12,  /* that are remembered after they are done */
    MAX_STREAMS = 1 << 10, /* the work of further ones has no order */
    MAX_IN_FLIGHT = 1 << 12,
};

static void stream_free(void *data)
{
    struct stream *stream = data;

    g_array_unref(stream->work);
    g_free(stream);
}

void streams_init(struct process_builder *own)
{
    own->streams = g_ptr_array_new_with_free_func(stream_free);
    own->streams_by_number = g_hash_table_new(wide_hash, NULL);
    own->streams_by_handle = g_hash_table_new(wide_hash, NULL);
    own->events = g_hash_table_new_full(wide_hash, NULL, NULL, g_free);
}

void streams_clear(struct process_builder *own)
{
    g_ptr_array_unref(own->streams);
    g_hash_table_unref(own->streams_by_number);
    g_hash_table_unref(own->streams_by_handle);
    g_hash_table_unref(own->events);
}

static gboolean maps_to(void *key G_GNUC_UNUSED, void *value, void *stream)
{
    return value == stream;
}

/* Past the limit it takes the place of the one that has been idle longest. */
static struct stream *new_stream(struct process_builder *own)
{
    struct stream *stream = NULL;

    if (own->streams->len < MAX_STREAMS) {
        stream = g_new0(struct stream, 1);
        stream->work = g_array_new(FALSE, FALSE, sizeof(struct point));
        g_ptr_array_add(own->streams, stream);
        return stream;
    }
    for (guint i = 0; i < own->streams->len; i++) {
        struct stream *other = own->streams->pdata[i];
        stream = !stream || other->tail.end < stream->tail.end ? other : stream;
    }
    g_hash_table_remove(own->streams_by_number, GSIZE_TO_POINTER(stream->number));
    g_hash_table_foreach_remove(own->streams_by_handle, maps_to, stream);
    *stream = (struct stream){.work = g_array_set_size(stream->work, 0)};
    return stream;
}

static struct stream *numbered_stream(struct process_builder *own, int64_t number,
                                      struct stream *unnumbered)
{
    struct stream *stream = g_hash_table_lookup(own->streams_by_number, GSIZE_TO_POINTER(number));

    if (!stream) {
        stream = unnumbered ?: new_stream(own);
        stream->number = number;
        g_hash_table_insert(own->streams_by_number, GSIZE_TO_POINTER(number), stream);
    }
    return stream;
}

static bool has_handle(const struct process_builder *own, const struct call_row *call)
{
    return own->process->row.source == SOURCE_RECORDED && call->stream != -1;
}

/* What the default streams' handles mean depends on the thread. Real handles are aligned. */
static void *handle_key(const struct call_row *call)
{
    uint64_t handle = call->stream;
    return GSIZE_TO_POINTER(
        handle > HANDLE_PER_THREAD ? handle : (uint64_t)call->thread << 3 | handle << 1 | 1);
}

/* NULL if the call does not say. */
static struct stream *stream_of_call(struct process_builder *own, const struct call_row *call)
{
    if (!has_handle(own, call))
        return call->stream_number ? numbered_stream(own, call->stream_number, NULL) : NULL;

    struct stream *stream = g_hash_table_lookup(own->streams_by_handle, handle_key(call));
    if (!stream) {
        stream = new_stream(own);
        stream->kind = (uint64_t)call->stream <= HANDLE_LEGACY ? STREAM_LEGACY : STREAM_UNKNOWN;
        g_hash_table_insert(own->streams_by_handle, handle_key(call), stream);
    }
    return stream;
}

/* A launch names its stream by handle and its work by number, which maps one to the other. */
struct stream *streams_of_work(struct process_builder *own, struct host_thread *thread,
                               const struct gpu_row *work)
{
    int64_t number = (int64_t)((uint64_t)work->device << 32 | (uint32_t)(work->stream + 1ULL));

    if (own->process->row.source != SOURCE_RECORDED)
        number = (uint32_t)number; /* as in a call's stream_number */
    if (!thread || thread->call.correlation != work->correlation)
        return numbered_stream(own, number, NULL);
    if (thread->in_graph)
        return thread->stream;

    struct stream *named = stream_of_call(own, &thread->call);
    /* A graph's nodes may be reported on streams of the driver's own. */
    if (named && thread->use == USE_GRAPH_LAUNCH &&
        (named->number || has_handle(own, &thread->call)))
        return named;

    struct stream *unnumbered = named && !named->number ? named : NULL;
    struct stream *stream = numbered_stream(own, number, unnumbered);
    if (unnumbered && unnumbered != stream)
        stream->tail = builder_join(own, stream->tail, unnumbered->tail);
    if (named != stream && has_handle(own, &thread->call))
        g_hash_table_insert(own->streams_by_handle, handle_key(&thread->call), stream);
    return stream;
}

struct point stream_last_done(const struct stream *stream, int64_t time)
{
    const struct point *work = (const struct point *)stream->work->data;
    guint low = stream->first, high = stream->work->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (work[middle].end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low > stream->first ? work[low - 1] : (struct point){0};
}

struct point streams_last_done(const struct process_builder *own, const struct stream *but,
                               int64_t time)
{
    struct point last = {0};

    for (guint i = 0; i < own->streams->len; i++) {
        struct point done = stream_last_done(own->streams->pdata[i], time);
        if (own->streams->pdata[i] != but && done.end > last.end)
            last = done;
    }
    return last;
}

void stream_forget_done(struct stream *stream, int64_t now)
{
    GArray *work = stream->work;

    while (stream->first + 1 < work->len &&
           (g_array_index(work, struct point, stream->first + 1).end <= now ||
            work->len - stream->first > MAX_IN_FLIGHT))
        stream->first++;
    if (stream->first > 32 && stream->first > work->len / 2) {
        g_array_remove_range(work, 0, stream->first);
        stream->first = 0;
    }
}

struct point streams_join_all(struct process_builder *own, int64_t done_by)
{
    struct point all = own->all_streams;
    bool continues = all.end <= done_by;

    if (!continues)
        all = (struct point){0};
    for (guint i = 0; i < own->streams->len; i++) {
        struct stream *stream = own->streams->pdata[i];

        /* One that is still busy is another device's. */
        if (stream->tail.end > done_by || (continues && stream->joined == stream->tail.number))
            continue;
        all = builder_join(own, all, stream->tail);
        if (continues)
            stream->joined = stream->tail.number;
    }
    if (continues)
        own->all_streams = all;
    return all;
}

/* The legacy stream and the blocking ones wait for each other. Overlap shows that a handle of 0 was
 * a per-thread stream, or another device's. */
struct point streams_legacy_wait(struct process_builder *own, struct stream *stream, int64_t start)
{
    enum stream_kind opposite = stream->kind == STREAM_LEGACY ? STREAM_BLOCKING : STREAM_LEGACY;
    struct point awaited = {0};

    if (stream->kind != STREAM_LEGACY && stream->kind != STREAM_BLOCKING)
        return awaited;
    for (guint i = 0; i < own->streams->len; i++) {
        struct stream *other = own->streams->pdata[i];

        if (other->kind != opposite || other->tail.number <= stream->tail.number ||
            other->number >> 32 != stream->number >> 32)
            continue;
        if (other->tail.end > start + INFERRED_SKEW_NS) {
            (opposite == STREAM_LEGACY ? other : stream)->kind = STREAM_UNKNOWN;
            return (struct point){0};
        }
        awaited = builder_join(own, awaited, other->tail);
    }
    return awaited;
}

static gboolean is_done(void *event G_GNUC_UNUSED, void *point, void *now)
{
    return ((struct point *)point)->end <= *(int64_t *)now;
}

static void record_event(struct process_builder *own, const struct call_row *call,
                         const struct stream *stream)
{
    guint count = g_hash_table_size(own->events);
    int64_t now = call->start;

    if (count && count % MAX_EVENTS == 0 &&
        !g_hash_table_contains(own->events, GSIZE_TO_POINTER(call->event)) &&
        g_hash_table_foreach_remove(own->events, is_done, &now) < count / 2)
        g_hash_table_remove_all(own->events);
    g_hash_table_insert(own->events, GSIZE_TO_POINTER(call->event),
                        g_memdup2(&stream->tail, sizeof stream->tail));
}

/* Handles are reused, so this is the event's latest record so far. NULL if there was none. */
static const struct point *recorded_event(const struct process_builder *own,
                                          const struct call_row *call)
{
    return g_hash_table_lookup(own->events, GSIZE_TO_POINTER(call->event));
}

static void wait_for_event(struct process_builder *own, const struct call_row *call,
                           struct stream *stream)
{
    const struct point *event = recorded_event(own, call);
    struct graph *graph = &own->builder->graph;

    if (!event || !event->number || event->number == stream->tail.number)
        return;

    struct node join = {run_text(graph->run, call->name), .kind = NODE_JOIN, .site = call->site};
    int64_t end = MAX(event->end, stream->tail.end);
    join.after[SLOT_ORDER] = builder_node(own, stream->tail);
    join.after[SLOT_WAIT] = builder_node(own, *event);
    stream->tail = builder_add(own, join, end, end);
    own->builder->recorded_edges++;
}

void streams_follow_call(struct process_builder *own, const struct host_thread *thread)
{
    const struct call_row *call = &thread->call;
    bool orders =
        call->event && (thread->use == USE_RECORD_EVENT || thread->use == USE_STREAM_WAIT);

    if (thread->use == USE_CREATE_STREAM && call->stream_kind)
        g_hash_table_remove(own->streams_by_handle, handle_key(call));

    struct stream *stream = orders || call->stream_kind ? stream_of_call(own, call) : NULL;
    if (!stream)
        return;
    if (call->stream_kind)
        stream->kind = call->stream_kind;
    if (orders && thread->use == USE_RECORD_EVENT)
        record_event(own, call, stream);
    else if (orders)
        wait_for_event(own, call, stream);
}

/* NULL if the trace does not say. */
static const struct point *named_wait(struct process_builder *own, const struct host_thread *thread)
{
    if (thread->use == USE_SYNC_EVENT)
        return recorded_event(own, &thread->call);

    const struct stream *stream = stream_of_call(own, &thread->call);
    return stream && stream->tail.number ? &stream->tail : NULL;
}

struct point streams_awaited(struct process_builder *own, const struct host_thread *thread)
{
    int64_t start = thread->call.start, end = start + thread->call.duration;

    if (thread->use == USE_FREE)
        return streams_join_all(own, end + INFERRED_SKEW_NS);
    if (thread->use == USE_SYNC_DEVICE) {
        own->builder->recorded_edges++;
        return streams_join_all(own, end + RECORDED_SKEW_NS);
    }

    const struct point *named = named_wait(own, thread);
    struct point last = streams_last_done(own, NULL, end + INFERRED_SKEW_NS);
    bool is_too_long = named && end - MAX(named->end, start) > RECORDED_SKEW_NS &&
                       last.end > MAX(named->end, start) && end - last.end < RECORDED_SKEW_NS;
    if (named && named->end <= end + RECORDED_SKEW_NS && !is_too_long) {
        own->builder->recorded_edges++;
        return *named;
    }
    own->builder->inferred_edges += last.number != 0;
    return last;
}
