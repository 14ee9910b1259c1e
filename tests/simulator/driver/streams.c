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
    uint64_t ticket; /* the time is not known until the backlog has passed this */
};

static __thread struct CUstream_st thread_streams[MAX_DEVICES];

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

uint64_t stream_next_start(CUstream stream, uint64_t submitted)
{
    ledger_settle(submitted);
    uint64_t arrival = submitted + LAUNCH_LATENCY_NS;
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

static void run_work(struct command *command)
{
    struct work *work = &command->work;
    stream_run(command->stream, work,
               work->start ? work->start : stream_next_start(command->stream, command->submitted));
}

/* Under the lock. Says until when the caller is held. */
static uint64_t hold_for_queued_work(CUstream stream, uint64_t ticket, bool wait)
{
    if (wait || backlog_length() >= QUEUE_DEPTH)
        backlog_wait_for(ticket);
    return wait ? stream->tail : 0;
}

CUresult stream_submit(CUstream stream, const struct work *work, bool wait)
{
    struct command command = {.run = run_work, .work = *work};
    struct sim_operation *operation = &command.work.operation;
    CUgraphNode node = NULL;
    uint64_t ticket = 0, held_until = 0;
    operation->correlation = launch_correlation();
    {
        LOCK_MACHINE();
        CUresult result = stream_resolve(&stream);
        if (result)
            return result;
        command.stream = stream;
        if (stream->capture) {
            node = capture_add(stream, work);
        } else if ((ticket = backlog_issue(&command))) {
            held_until = hold_for_queued_work(stream, ticket, wait);
        } else {
            uint64_t room_at = stream_throttle(stream);
            held_until = wait ? operation->end : room_at;
        }
    }

    if (node)
        report_node_created(node);
    else if (!ticket)
        report_operation(operation);
    wait_until(held_until);
    return CUDA_SUCCESS;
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

/* For these two, a time that is not yet known is NEVER, unless they `wait` to learn it. */
static CUresult stream_end_time(CUstream stream, uint64_t *time, bool wait)
{
    if (wait)
        backlog_finish();
    LOCK_MACHINE();
    CUresult result = stream_resolve(&stream);
    if (result)
        return result;
    if (stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    *time = backlog_length() && !wait ? NEVER : stream_idle_time(stream);
    return CUDA_SUCCESS;
}

static CUresult event_time(CUevent event, uint64_t *time, bool wait)
{
    LOCK_MACHINE();
    if (!handle_is(event, EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    if (event->capture)
        return CUDA_ERROR_CAPTURED_EVENT;
    if (wait)
        backlog_wait_for(event->ticket);
    *time = wait || backlog_has_passed(event->ticket) ? event->time : NEVER;
    return CUDA_SUCCESS;
}

static void record_event(struct command *command)
{
    command->event->time = MAX(command->submitted, stream_idle_time(command->stream));
}

static void wait_for_event(struct command *command)
{
    stream_extend(command->stream, command->event->time);
}

static void destroy_event(struct command *command)
{
    handle_free(command->event, EVENT);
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
    backlog_finish();
    LOCK_MACHINE();
    if (handle_is(stream, STREAM) && stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return handle_free(stream, STREAM) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_STREAM_CALL(cuStreamSynchronize, _ptsz, (CUstream stream), (stream))
{
    uint64_t time = 0;
    CUresult result = stream_end_time(stream, &time, true);
    wait_until(time);
    return result;
}

DRIVER_STREAM_CALL(cuStreamQuery, _ptsz, (CUstream stream), (stream))
{
    uint64_t time = 0;
    CUresult result = stream_end_time(stream, &time, false);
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
        backlog_issue(&(struct command){wait_for_event, .stream = stream, .event = event});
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
    if (!handle_is(event, EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    backlog_issue(&(struct command){destroy_event, .event = event});
    return CUDA_SUCCESS;
}

DRIVER_STREAM_CALL(cuEventRecord, _ptsz, (CUevent event, CUstream stream), (event, stream))
{
    host_cost(1500);
    LOCK_MACHINE();
    CUresult result = handle_is(event, EVENT) ? stream_resolve(&stream) : CUDA_ERROR_INVALID_HANDLE;
    if (result)
        return result;
    event->capture = stream->capture;
    if (stream->capture)
        event->time = stream->tail;
    else
        event->ticket =
            backlog_issue(&(struct command){record_event, .stream = stream, .event = event});
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuEventSynchronize, (CUevent event), (event))
{
    uint64_t time = 0;
    CUresult result = event_time(event, &time, true);
    wait_until(time);
    return result;
}

DRIVER_CALL(cuEventQuery, (CUevent event), (event))
{
    uint64_t time = 0;
    CUresult result = event_time(event, &time, false);
    return result ? result : readiness(time);
}

DRIVER_CALL(cuEventElapsedTime_v2, (float *milliseconds, CUevent start, CUevent end),
            (milliseconds, start, end))
{
    uint64_t from = 0, to = 0;
    if (event_time(start, &from, false) || event_time(end, &to, false) || !from || !to)
        return CUDA_ERROR_INVALID_HANDLE;
    *milliseconds = (float)((double)(int64_t)(to - from) / 1e6);
    return readiness(MAX(from, to));
}
