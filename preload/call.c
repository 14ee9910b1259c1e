#include "call.h"

#include "send.h"
#include "sources/cupti/source.h"
#include "stack/stack.h"
#include "window.h"

static const uint8_t effects[ROLE_PROFILER_STOP + 1] = {
    [ROLE_KERNEL] = EFFECT_KERNEL,     [ROLE_GRAPH] = EFFECT_GRAPH, [ROLE_COPY] = EFFECT_COPY,
    [ROLE_SET] = EFFECT_SET,           [ROLE_FREE] = EFFECT_FREE,   [ROLE_RESET] = EFFECT_RESET,
    [ROLE_ALLOCATE] = EFFECT_ALLOCATE,
};

/* The release store pairs with the collector's loads before and after it copies the call. */
static void publish(struct lane *lane, bool in_progress)
{
    uint32_t version = atomic_load_explicit(&lane->call_version, memory_order_relaxed);

    if (version % 2 != in_progress)
        atomic_store_explicit(&lane->call_version, version + 1, memory_order_release);
}

void call_abandon(struct thread *thread)
{
    thread->call.open = false;
    publish(thread->lane, false);
    /* The next call must not be seen under the old version. Pairs with lane_open_call(). */
    atomic_thread_fence(memory_order_release);
}

/* A wrapper's frame can only be at or above an open call's if that call was unwound. */
static void forget_unwound_call(const void *frame)
{
    struct thread *thread = current_thread;

    if (unlikely(thread && thread->call.open) && thread->epoch == session->epoch && !thread->busy &&
        !thread->call.opener && frame >= thread->call.frame &&
        thread_stack_holds(thread, (uintptr_t)frame, 1) &&
        thread_stack_holds(thread, (uintptr_t)thread->call.frame, 1))
        call_abandon(thread);
}

static COLD void count_poll(struct thread *thread, enum call_id id)
{
    enum poll poll = id == CALL_cudaEventQuery_v3020    ? POLL_cudaEventQuery
                     : id == CALL_cudaStreamQuery_v3020 ? POLL_cudaStreamQuery
                     : id == CALL_cuEventQuery          ? POLL_cuEventQuery
                                                        : POLL_cuStreamQuery;
    _Atomic uint64_t *count = &thread->lane->polls[poll];
    struct record *announcement;

    /* A thread that does nothing but poll must still say who it is. */
    if (!thread->announced &&
        (announcement = send_reserve(thread, RECORD_PADDING, sizeof *announcement)))
        send_commit(thread, announcement, 0);
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* With no lane there is no open call, so each source takes it for a new one. A wrapper sees it
 * first, with no id, and CUPTI's callbacks then all give the same id. */
static COLD void count_drop_once(uint32_t correlation)
{
    static __thread struct {
        uint32_t correlation;
        bool by_wrapper;
    } last __attribute__((tls_model("initial-exec")));

    if (!correlation || (!last.by_wrapper && correlation != last.correlation))
        send_count_drop();
    last.correlation = correlation;
    last.by_wrapper = !correlation;
}

static COLD bool send_call_name(struct thread *thread, enum call_id id)
{
    struct text name = text_of(call_name(id));
    return thread->call_named[id] = send_text_definition(thread, CACHED_TEXT_SLOTS + id, &name);
}

static inline void name_kernel(struct thread *thread, const struct text *kernel)
{
    int slot = send_text(thread, kernel, 0);

    thread->call.lost |= slot < 0;
    thread->lane->call.kernel = slot < 0 ? 0 : slot;
}

static uint16_t saturate(uint32_t value)
{
    return value < UINT16_MAX ? value : UINT16_MAX;
}

void call_describe_launch(struct call_record *record, const struct call_details *details)
{
    memcpy(record->launch.grid, details->grid, sizeof details->grid);
    record->launch.block[0] = saturate(details->block[0]);
    record->launch.block[1] = saturate(details->block[1]);
    record->launch.block[2] = saturate(details->block[2]);
    record->launch.shared_bytes = details->shared_bytes;
    record->stream = (uintptr_t)details->stream;
}

static ALWAYS_INLINE void describe(struct call_record *record, enum call_id id,
                                   const struct call_details *details)
{
    const struct call_spec *spec = &call_specs[id];

    *record = (struct call_record){
        .name = CACHED_TEXT_SLOTS + id,
        .stream = (uintptr_t)details->stream,
        .effect = effects[spec->role],
        .marks = (spec->is_driver ? MARK_DRIVER : 0) | (details->pooled ? MARK_POOLED : 0),
        .copy_kind = details->copy_kind,
        .memory_kind = details->memory_kind,
    };
    if (spec->role == ROLE_KERNEL) {
        call_describe_launch(record, details);
    } else if (spec->role == ROLE_OTHER || spec->role == ROLE_POLL) {
        record->memory.bytes = details->bytes;
        record->order.event = (uintptr_t)details->event;
        record->order.creates_stream = details->address_at != NULL;
        record->order.is_non_blocking = details->non_blocking;
    } else {
        record->memory.bytes = details->bytes;
        record->memory.address = details->address;
    }
}

static void open_record(struct thread *thread, const struct call_details *details,
                        const struct text *kernel, bool outside)
{
    struct open_call *call = &thread->call;
    struct call_record *record = &thread->lane->call;

    describe(record, call->id, details);
    call->poll.failures = 0;
    call->address_at = details->address_at;
    call->pitch_at = details->pitch_at;
    call->lost = !thread->call_named[call->id] && !send_call_name(thread, call->id);
    if (kernel)
        name_kernel(thread, kernel);
    if (outside)
        record->marks |= MARK_OUTSIDE;
    if (!outside || record->effect == EFFECT_ALLOCATE || window_awaits_first_step())
        stack_capture(thread, call->frame, &record->origin);
    record->start = thread_ticks(thread);
    publish(thread->lane, true);
}

static COLD void begin_poll(struct thread *thread, const struct call_details *details)
{
    struct open_call *call = &thread->call;

    count_poll(thread, call->id);
    if (call->poll.stream != details->stream || call->poll.event != details->event)
        call->poll.failures = 0;
    call->poll.stream = details->stream;
    call->poll.event = details->event;
}

HOT struct thread *call_begin(enum call_id id, const struct call_details *details,
                              const struct text *kernel, const void *frame)
{
    enum call_role role = call_specs[id].role;

    forget_unwound_call(frame);
    struct thread *thread = thread_enter(NEED_NO_OPEN_CALL);
    if (unlikely(!thread)) {
        count_drop_once(details->correlation);
        return NULL;
    }
    if (unlikely(session->has_call_triggers))
        window_before_call(thread, id);

    bool outside = atomic_load_explicit(&thread->channel->holds, memory_order_relaxed);
    if (unlikely(outside) && (session_has_failed() || !session->watched[id])) {
        thread_leave(thread);
        return NULL;
    }
    if (call_gives_gpu_work(id) && !outside)
        cupti_ensure_activity();
    else if (unlikely(role == ROLE_RESET || role == ROLE_END_CONTEXT))
        cupti_flush_before_teardown();

    thread->call.id = id;
    thread->call.frame = frame;
    thread->call.opener = thread->call.alias_count = 0;
    if (role != ROLE_POLL)
        open_record(thread, details, kernel, outside);
    else if (!outside)
        begin_poll(thread, details);
    thread->call.open = true;
    thread_leave(thread);
    return thread;
}

static COLD void note_rare_effects(struct thread *thread, enum call_role role, int result)
{
    const struct open_call *call = &thread->call;
    struct call_record *record = &thread->lane->call;

    if (role == ROLE_ALLOCATE && result == 0) {
        if (call->address_at)
            memcpy(&record->memory.address, call->address_at, sizeof record->memory.address);
        if (call->pitch_at)
            record->memory.bytes *= *call->pitch_at;
    } else if (role == ROLE_BEGIN_CAPTURE && result == 0) {
        session->stream_captures_open++;
    } else if (role == ROLE_END_CAPTURE && session->stream_captures_open > 0) {
        session->stream_captures_open--; /* a capture that failed is over too */
    }
}

/* Copies and memsets can be done without the GPU, and a launch may have been captured. */
static inline bool must_give_gpu_record(const struct call_record *record, enum call_role role,
                                        int result)
{
    return (role == ROLE_KERNEL || role == ROLE_GRAPH) && result == 0 && record->correlation &&
           !(record->marks & (MARK_CAPTURED | MARK_OUTSIDE)) && !session->stream_captures_open &&
           cupti_activity_is_on();
}

/* The marks are added to the copy, because a wide load must wait for a narrow store just before it,
 * and so for all the stores before that. */
static ALWAYS_INLINE bool send_call(struct thread *thread, const struct call_record *call,
                                    uint8_t marks, uint64_t end)
{
    struct call_record *record = send_reserve(thread, RECORD_CALL, sizeof *record);

    if (unlikely(!record))
        return false;
    send_fill(&record->header, call, sizeof *call);
    record->marks = call->marks | marks;
    send_commit(thread, &record->header, end);
    return true;
}

static COLD void send_aliases(struct thread *thread, uint64_t end)
{
    struct call_record alias = thread->lane->call;

    for (unsigned i = 0; i < thread->call.alias_count; i++) {
        alias.correlation = thread->call.aliases[i];
        send_call(thread, &alias, MARK_ALIAS, end);
    }
}

static void close_record(struct thread *thread, int result)
{
    uint64_t end = thread_ticks(thread);
    struct call_record *record = &thread->lane->call;
    enum call_role role = call_specs[thread->call.id].role;

    if (unlikely(result))
        record->result = result;
    if (call_gives_gpu_work(thread->call.id)) {
        if (unlikely(!atomic_load_explicit(&session->gpu_times_explained, memory_order_relaxed)))
            cupti_explain_absence(thread, result);
    } else if (unlikely(role >= ROLE_ALLOCATE)) {
        note_rare_effects(thread, role, result);
    } else if (unlikely(thread->call.address_at) && result == 0) {
        memcpy(&record->stream, thread->call.address_at, sizeof record->stream);
    }

    uint8_t marks = must_give_gpu_record(record, role, result) ? MARK_AWAITED : 0;
    if (unlikely(thread->call.lost || !send_call(thread, record, marks, end)))
        thread->channel->dropped_events += !(record->marks & MARK_OUTSIDE);
    else if (unlikely(thread->call.alias_count))
        send_aliases(thread, end);
    if (unlikely(!thread->is_sampled) && result == 0)
        sampler_add_thread(thread);
    if (unlikely(role == ROLE_PROFILER_STOP))
        window_profiler_stopped(thread);
}

/* One failure is a glance, as an allocator takes. More, and then success, are a wait. */
static COLD void end_poll(struct thread *thread, int result)
{
    struct open_call *call = &thread->call;
    struct call_record wait;

    if (result != 0) {
        if (++call->poll.failures == 1)
            call->poll.start = thread_ticks(thread);
        return;
    }
    if (call->poll.failures > 1 && !thread->channel->holds &&
        (thread->call_named[call->id] || send_call_name(thread, call->id))) {
        describe(&wait, call->id,
                 &(struct call_details){.stream = call->poll.stream, .event = call->poll.event});
        wait.start = call->poll.start;
        stack_capture(thread, call->frame, &wait.origin);
        send_call(thread, &wait, MARK_POLLED, thread_ticks(thread));
    }
    call->poll.failures = 0;
}

HOT void call_end(struct thread *thread, int result)
{
    /* The call may have forked, and this may be the child. */
    if (unlikely(thread->epoch != session->epoch || !thread->call.open))
        return;
    thread_resume(thread);
    if (call_specs[thread->call.id].role != ROLE_POLL)
        close_record(thread, result);
    else
        end_poll(thread, result);
    call_abandon(thread);
    thread_leave(thread);
}

static void add_correlation(struct thread *thread, uint32_t correlation, bool gives_the_work)
{
    struct open_call *call = &thread->call;
    struct call_record *record = &thread->lane->call;
    uint32_t previous = record->correlation;

    if (correlation == previous || !correlation)
        return;
    if (!previous || gives_the_work)
        record->correlation = correlation;
    if (previous && call->alias_count < CALL_MAX_ALIASES)
        call->aliases[call->alias_count++] = gives_the_work ? previous : correlation;
}

HOT void call_add_inner_call(struct thread *thread, enum call_id id, uint32_t correlation,
                             const char *kernel)
{
    enum call_role role = call_specs[thread->call.id].role;

    if (role == ROLE_POLL)
        return;
    add_correlation(thread, correlation, call_specs[id].role == role);
    if (kernel && role == ROLE_KERNEL && !thread->lane->call.kernel) {
        struct text name = text_of(kernel);
        name_kernel(thread_resume(thread), &name);
        thread_leave(thread);
    }
}

void call_set_device(struct thread *thread, int device)
{
    if (thread->epoch == session->epoch && call_specs[thread->call.id].role >= ROLE_ALLOCATE)
        thread->lane->call.memory.device = device;
}
