/* Streams and events. Work gets its times when it is submitted, so a stream is little more than
 * the time at which it falls idle, and an event is a copy of that time. */
#include "driver.h"

enum {
    LAUNCH_LATENCY_NS = 3000, /* from the call to an idle GPU's start */
    GAP_NS = 700,             /* between neighbours in a stream */
    QUEUE_DEPTH = 1024,
    FIRST_STREAM_ID = 7, /* what CUPTI calls the legacy default stream */
};

struct CUevent_st {
    uint64_t time; /* 0 until recorded */
    CUgraph capture;
};

static __thread struct CUstream_st thread_streams[MAX_DEVICES];

/* These have a start that may pass before the ledger hears of them. */
static _Atomic unsigned waiting_collectives;

void stream_init(CUstream stream, CUcontext context, bool blocking)
{
    static uint32_t next_id = FIRST_STREAM_ID;
    *stream = (struct CUstream_st){.context = context, .id = next_id++, .blocking = blocking};
}

CUresult stream_resolve(CUstream *stream)
{
    CUcontext context = current_context();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;

    if (*stream == CU_STREAM_PER_THREAD || (!*stream && call_is_per_thread())) {
        *stream = &thread_streams[context->device];
        if (!(*stream)->context)
            stream_init(*stream, context, true);
    } else if (*stream == CU_STREAM_LEGACY || !*stream) {
        *stream = &context->legacy;
    } else if (!handle_is(*stream, STREAM)) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return CUDA_SUCCESS;
}

/* When everything that the stream's next operation must follow has ended. */
static uint64_t stream_idle_time(CUstream stream)
{
    CUcontext context = stream->context;
    if (stream == &context->legacy)
        return context->blocking_tail;
    return stream->blocking ? MAX(stream->tail, context->legacy.tail) : stream->tail;
}

static void stream_extend(CUstream stream, uint64_t time)
{
    CUcontext context = stream->context;
    stream->tail = MAX(stream->tail, time);
    context->tail = MAX(context->tail, time);
    if (stream->blocking)
        context->blocking_tail = MAX(context->blocking_tail, time);
}

uint64_t stream_next_start(CUstream stream)
{
    uint64_t now = sim_now();
    if (!waiting_collectives)
        ledger_settle(now);
    uint64_t arrival = now + LAUNCH_LATENCY_NS;
    uint64_t turn = time_after(stream_idle_time(stream), GAP_NS);
    return MAX(arrival, turn);
}

void stream_run(CUstream stream, struct work *work, uint64_t start)
{
    struct sim_operation *operation = &work->operation;
    operation->device = stream->context->device;
    operation->context = stream->context->id;
    operation->stream = stream->id;
    operation->start = start;
    operation->end = time_after(start, jittered_duration(work));
    stream_extend(stream, operation->end);
    ledger_count_work(work);
}

uint64_t stream_throttle(CUstream stream)
{
    if (++stream->submitted % (QUEUE_DEPTH / 2))
        return 0;
    uint64_t time = stream->checkpoint;
    stream->checkpoint = stream->tail;
    return time;
}

CUresult stream_submit(CUstream stream, struct work *work, bool wait)
{
    CUgraphNode node = NULL;
    uint64_t room_at = 0;
    {
        LOCK_MACHINE();
        CUresult result = stream_resolve(&stream);
        if (result)
            return result;
        if (stream->capture) {
            node = capture_add(stream, work);
        } else {
            stream_run(stream, work, work->start ? work->start : stream_next_start(stream));
            room_at = stream_throttle(stream);
        }
    }

    if (node) {
        report_node_created(node);
    } else {
        report_operation(&work->operation);
        wait_until(wait ? work->operation.end : room_at);
    }
    return CUDA_SUCCESS;
}

/* 0 if the stream is being captured, or is no stream. */
static uint64_t promised_start(CUstream stream)
{
    LOCK_MACHINE();
    return stream_resolve(&stream) || stream->capture ? 0 : stream_next_start(stream);
}

CUresult stream_submit_collective(CUstream stream, struct work *work,
                                  const struct sim_timing *timing)
{
    waiting_collectives++;
    work->start = promised_start(stream);
    if (work->start) {
        uint64_t last_start = timing->wait_for_peers(timing->data, work->start);
        work->duration =
            last_start == NEVER ? NEVER : time_after(last_start - work->start, work->duration);
    }
    CUresult result = stream_submit(stream, work, false);
    waiting_collectives--;
    return result;
}

static CUresult create_stream(CUstream *stream, unsigned flags, int priority)
{
    CUcontext context = current_context();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    LOCK_MACHINE();
    *stream = handle_new(STREAM, sizeof **stream);
    stream_init(*stream, context, !(flags & CU_STREAM_NON_BLOCKING));
    (*stream)->priority = priority;
    return CUDA_SUCCESS;
}

static CUresult stream_end_time(CUstream stream, uint64_t *time)
{
    LOCK_MACHINE();
    CUresult result = stream_resolve(&stream);
    if (result)
        return result;
    if (stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    *time = stream_idle_time(stream);
    return CUDA_SUCCESS;
}

static CUresult event_time(CUevent event, uint64_t *time)
{
    LOCK_MACHINE();
    if (!handle_is(event, EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    if (event->capture)
        return CUDA_ERROR_CAPTURED_EVENT;
    *time = event->time;
    return CUDA_SUCCESS;
}

static CUresult readiness(uint64_t time)
{
    return time <= sim_now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

DRIVER_CALL(cuStreamCreate, (CUstream * stream, unsigned flags), (stream, flags))
{
    return create_stream(stream, flags, 0);
}

DRIVER_CALL(cuStreamCreateWithPriority, (CUstream * stream, unsigned flags, int priority),
            (stream, flags, priority))
{
    return create_stream(stream, flags, priority);
}

DRIVER_STREAM_CALL(cuStreamGetPriority, _ptsz, (CUstream stream, int *priority), (stream, priority))
{
    LOCK_MACHINE();
    CUresult result = stream_resolve(&stream);
    if (!result)
        *priority = stream->priority;
    return result;
}

DRIVER_CALL(cuStreamDestroy_v2, (CUstream stream), (stream))
{
    LOCK_MACHINE();
    if (handle_is(stream, STREAM) && stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return handle_free(stream, STREAM) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_STREAM_CALL(cuStreamSynchronize, _ptsz, (CUstream stream), (stream))
{
    uint64_t time = 0;
    CUresult result = stream_end_time(stream, &time);
    wait_until(time);
    return result;
}

DRIVER_STREAM_CALL(cuStreamQuery, _ptsz, (CUstream stream), (stream))
{
    uint64_t time = 0;
    CUresult result = stream_end_time(stream, &time);
    return result ? result : readiness(time);
}

DRIVER_STREAM_CALL(cuStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned flags),
                   (stream, event, flags))
{
    (void)flags;
    LOCK_MACHINE();
    CUresult result = handle_is(event, EVENT) ? stream_resolve(&stream) : CUDA_ERROR_INVALID_HANDLE;
    if (result)
        return result;

    if (event->capture && !stream->capture && handle_is(event->capture, GRAPH))
        capture_join(stream, event->capture);
    if (event->capture != stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    if (stream->capture)
        stream->tail = MAX(stream->tail, event->time);
    else
        stream_extend(stream, event->time);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuEventCreate, (CUevent * event, unsigned flags), (event, flags))
{
    (void)flags;
    LOCK_MACHINE();
    *event = handle_new(EVENT, sizeof **event);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuEventDestroy_v2, (CUevent event), (event))
{
    LOCK_MACHINE();
    return handle_free(event, EVENT) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_STREAM_CALL(cuEventRecord, _ptsz, (CUevent event, CUstream stream), (event, stream))
{
    host_cost(1500);
    LOCK_MACHINE();
    CUresult result = handle_is(event, EVENT) ? stream_resolve(&stream) : CUDA_ERROR_INVALID_HANDLE;
    if (result)
        return result;
    uint64_t now = sim_now();
    event->capture = stream->capture;
    event->time = stream->capture ? stream->tail : MAX(now, stream_idle_time(stream));
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuEventSynchronize, (CUevent event), (event))
{
    uint64_t time = 0;
    CUresult result = event_time(event, &time);
    wait_until(time);
    return result;
}

DRIVER_CALL(cuEventQuery, (CUevent event), (event))
{
    uint64_t time = 0;
    CUresult result = event_time(event, &time);
    return result ? result : readiness(time);
}

DRIVER_CALL(cuEventElapsedTime_v2, (float *milliseconds, CUevent start, CUevent end),
            (milliseconds, start, end))
{
    uint64_t from = 0, to = 0;
    if (event_time(start, &from) || event_time(end, &to) || !from || !to)
        return CUDA_ERROR_INVALID_HANDLE;
    *milliseconds = (float)((double)(int64_t)(to - from) / 1e6);
    return readiness(MAX(from, to));
}
