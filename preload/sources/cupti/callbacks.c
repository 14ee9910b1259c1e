#include "callbacks.h"

#include <stdio.h>

#include "../details.h"
#include "send.h"
#include "source.h"
#include "stack/stack.h"

enum {
    CALLBACK_IDS = 2048
};

/* The per-thread forms of the calls that are older than they are all date from CUDA 7. */
#define PER_THREAD_v3020 _v7000
#define PER_THREAD_v4000 _v7000
#define PER_THREAD_v5000 _v7000
#define PER_THREAD_v7000 _v7000
#define PER_THREAD_v8000 _v8000
#define PER_THREAD_v9000 _v9000
#define PER_THREAD_v10000 _v10000
#define PER_THREAD_v11010 _v11010
#define PER_THREAD_v11020 _v11020
#define PER_THREAD_v11060 _v11060
#define PER_THREAD_v12000 _v12000
#define PER_THREAD_v12020 _v12020
#define PER_THREAD_v12030 _v12030
#define PER_THREAD_v12080 _v12080
#define PER_THREAD_v13000 _v13000

#define PASTE(a, b) a##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
#define RUNTIME_PER_THREAD_ID(name, version, ...) \
    __VA_OPT__(EXPAND_AND_PASTE(CUPTI_RUNTIME_TRACE_CBID_##name##__VA_ARGS__, PER_THREAD##version))

#define AS_RUNTIME_CALLBACK(name, version, suffix, ...) \
    {details_of_##name##version,                        \
     {CUPTI_RUNTIME_TRACE_CBID_##name##version, RUNTIME_PER_THREAD_ID(name, version, suffix)}},
#define AS_DRIVER_CALLBACK(name, version, suffix, ...) \
    {details_of_##name##version,                       \
     {CUPTI_DRIVER_TRACE_CBID_##name##version, CUPTI_DRIVER_TRACE_CBID_##name##version##suffix}},

static const struct {
    void (*details)(const void *params, struct call_details *details);
    uint16_t callback_ids[2];
} callbacks[CALLS] = {TRACED_CALLS(AS_RUNTIME_CALLBACK, AS_RUNTIME_CALLBACK, AS_RUNTIME_CALLBACK,
                                   AS_DRIVER_CALLBACK)};

/* For the runtime's and the driver's callback ids. */
static struct form {
    _Alignas(4) bool is_traced; /* so that one load has it all */
    bool is_declared; /* by a row of TRACED_CALLS, so that we know what its callback holds */
    uint8_t call;
} forms[2][CALLBACK_IDS];
_Static_assert(CALLS < UINT8_MAX, "a call's id fits a byte");

/* No header promises __cudaLaunchKernel's, so its shape comes from the driver's call in it. */
static inline bool has_params(struct form form, const CUpti_CallbackData *data)
{
    return form.is_declared && data->functionParams && form.call != CALL___cudaLaunchKernel_v13000;
}

static struct thread *open_call(struct form form, uint32_t opener, const CUpti_CallbackData *data,
                                const void *frame)
{
    struct call_details details;

    if (has_params(form, data))
        callbacks[form.call].details(data->functionParams, &details);
    else
        details = (struct call_details){0};
    details.correlation = data->correlationId;

    struct thread *thread = call_begin(form.call, &details, NULL, frame);
    if (thread)
        thread->call.opener = opener;
    return thread;
}

static HOT void enter_call(struct form form, uint32_t opener, const CUpti_CallbackData *data,
                           const void *frame)
{
    bool is_launch = form.is_declared && call_specs[form.call].role == ROLE_KERNEL;
    struct thread *thread = thread_in_call();

    if (!thread) {
        thread = session_wants(form.call) ? open_call(form, opener, data, frame) : NULL;
    } else if (thread->call.opener && thread->call.id == CALL___cudaLaunchKernel_v13000 &&
               is_launch && has_params(form, data)) {
        struct call_details details;
        callbacks[form.call].details(data->functionParams, &details);
        call_describe_launch(&thread->lane->call, &details);
    }
    /* Elsewhere symbolName has been seen to hold garbage. */
    if (thread)
        call_add_inner_call(thread, form.call, data->correlationId,
                            is_launch && data->context ? data->symbolName : NULL);
}

static inline void leave_call(uint32_t opener, const CUpti_CallbackData *data)
{
    struct thread *thread = thread_in_call();

    if (thread && thread->call.opener == opener)
        call_end(thread, data->functionReturnValue ? *(const int *)data->functionReturnValue : 0);
}

static void note_device(CUcontext context)
{
    struct thread *thread = thread_in_call();
    uint32_t device;

    /* It fails for a context that a reset has destroyed, and then there is no device to tell. */
    if (thread && context && cupti.cuptiGetDeviceId && session->has_cupti &&
        cupti.cuptiGetDeviceId(context, &device) == CUPTI_SUCCESS)
        call_set_device(thread, (int)device);
}

/* For the calls that make or destroy something. */
static COLD void on_resource_call(struct form form, uint32_t opener, const CUpti_CallbackData *data,
                                  const void *frame)
{
    enum call_role role = call_specs[form.call].role;
    bool entering = data->callbackSite == CUPTI_API_ENTER;

    if ((role == ROLE_BEGIN_CAPTURE || role == ROLE_INSTANTIATE) && entering)
        activity_expect_graph();
    /* On leaving too: if it is the program's first call, CUPTI starts inside it. */
    if (form.call == CALL_cudaMallocManaged_v6000 || form.call == CALL_cuMemAllocManaged)
        activity_expect_migrations();
    if (entering)
        enter_call(form, opener, data, frame);
    /* The first allocation makes the context, and a reset destroys it. */
    if (role == (entering ? ROLE_RESET : ROLE_ALLOCATE))
        note_device(data->context);
    if (!entering)
        leave_call(opener, data);
}

static inline void on_api(bool is_driver, CUpti_CallbackId callback, const CUpti_CallbackData *data,
                          const void *frame)
{
    struct form form = callback < CALLBACK_IDS ? forms[is_driver][callback] : (struct form){0};
    uint32_t opener = 2 * callback + is_driver;

    if (unlikely(!form.is_traced))
        return;
    if (unlikely(call_specs[form.call].role >= ROLE_INSTANTIATE))
        on_resource_call(form, opener, data, frame);
    else if (data->callbackSite == CUPTI_API_ENTER)
        enter_call(form, opener, data, frame);
    else
        leave_call(opener, data);
}

static bool get_node_id(CUgraphNode node, uint64_t *id)
{
    return cupti_check(cupti.cuptiGetGraphNodeId(node, id), "cuptiGetGraphNodeId", REPORT_WARNING,
                       "Some graph nodes lack the stack that captured them");
}

/* A node is created inside the call that was captured, so this thread's stack is that call's. */
static COLD void on_graph_node(const CUpti_GraphData *graph, bool is_clone, const void *frame)
{
    uint64_t node = 0, original = 0;
    struct origin origin = {0};

    if (!graph || !session->has_cupti || !get_node_id(graph->node, &node) ||
        (is_clone && !get_node_id(graph->originalNode, &original)))
        return;

    struct thread *caller = thread_in_call(), *thread = thread_enter(NEED_RING);
    if (!thread)
        return;
    if (caller && call_gives_gpu_work(caller->call.id) && !is_clone)
        caller->lane->call.marks |= MARK_CAPTURED;
    if (caller == thread && caller->lane->call.origin.stack)
        origin = caller->lane->call.origin;
    else if (!is_clone)
        stack_capture(thread, frame, &origin);

    struct graph_node_record *record = send_reserve(thread, RECORD_GRAPH_NODE, sizeof *record);
    if (record) {
        record->node = node;
        record->original = original;
        record->origin = origin;
        send_commit(thread, &record->header, thread_ticks(thread));
    } else {
        send_count_drop_anywhere();
    }
    thread_leave(thread);
}

static COLD void on_state(const CUpti_StateData *state, bool is_fatal)
{
    const char *message =
        state && state->notification.message ? state->notification.message : "it gave no reason";
    struct thread *caller = thread_in_call();
    char failure[256];

    cupti_describe_failure(failure, sizeof failure, "it",
                           state ? state->notification.result : CUPTI_ERROR_UNKNOWN);
    if (!is_fatal) {
        send_note(NULL, REPORT_WARNING, "CUPTI warned (%.500s): %s.", message, failure);
        return;
    }
    session->has_cupti = false; /* it has finalised itself */
    if (caller && caller->call.opener)
        call_abandon(caller); /* no callback will end it */
    send_note(
        NULL, REPORT_LOSS,
        "CUPTI stopped with a fatal error (%.500s): %s. From then on there are no GPU times, and "
        "only calls to a shared libcudart were seen.",
        message, failure);
}

static HOT void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId callback,
                            const void *data)
{
    const void *frame = __builtin_frame_address(0);

    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_api(domain == CUPTI_CB_DOMAIN_DRIVER_API, callback, data, frame);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_graph_node(((const CUpti_ResourceData *)data)->resourceDescriptor,
                      callback == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, frame);
    else if (domain == CUPTI_CB_DOMAIN_STATE)
        on_state(data, callback == CUPTI_CBID_STATE_FATAL_ERROR);
    /* A tail call would free the frame that the stack is walked from. */
    __asm__ volatile("" ::: "memory");
}

static CUpti_CallbackDomain api_domain(bool is_driver)
{
    return is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
}

/* CUPTI names a callback after its call, with suffixes for the version and the default stream. An
 * allocation or release is of no use without its arguments. */
static struct form find_form_by_name(bool is_driver, CUpti_CallbackId callback)
{
    const char *name = NULL;

    if (!cupti.cuptiGetCallbackName ||
        cupti.cuptiGetCallbackName(api_domain(is_driver), callback, &name) != CUPTI_SUCCESS ||
        !name)
        return (struct form){0};

    size_t length = strcspn(name, "_");
    for (enum call_id id = 0; length && id < CALLS; id++) {
        const struct call_spec *spec = &call_specs[id];
        if (strncmp(spec->symbol, name, length) == 0 && !spec->symbol[length] &&
            spec->role != ROLE_ALLOCATE && spec->role != ROLE_FREE)
            return (struct form){.is_traced = true, .call = id};
    }
    return (struct form){0};
}

static void find_forms(void)
{
    for (int is_driver = 0; is_driver < 2; is_driver++)
        for (CUpti_CallbackId callback = 1; callback < CALLBACK_IDS; callback++)
            forms[is_driver][callback] = find_form_by_name(is_driver, callback);
    for (enum call_id id = 0; id < CALLS; id++)
        for (size_t i = 0; i < 2 && callbacks[id].callback_ids[i]; i++)
            forms[call_specs[id].is_driver][callbacks[id].callback_ids[i]] =
                (struct form){.is_traced = true, .is_declared = true, .call = id};
}

static void enable(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                   CUpti_CallbackId callback)
{
    static bool has_failed;
    CUptiResult result = cupti.cuptiEnableCallback(true, subscriber, domain, callback);
    char call[64];

    /* An older CUPTI refuses the ids that it does not know, which does no harm. */
    if (result == CUPTI_SUCCESS || result == CUPTI_ERROR_INVALID_PARAMETER || has_failed)
        return;
    has_failed = true;
    snprintf(call, sizeof call, "cuptiEnableCallback(domain %d, id %u)", (int)domain, callback);
    cupti_check(result, call, REPORT_LOSS, "Some calls, or their ties to GPU work, are missing");
}

CUptiResult callbacks_subscribe(char *holder, size_t size)
{
    CUpti_SubscriberParams params = {
        .structSize = offsetof(CUpti_SubscriberParams, oldSubscriberSize) + sizeof size,
        .subscriberName = "cutrace",
        .oldSubscriberName = holder,
        .oldSubscriberSize = size};
    CUpti_SubscriberHandle subscriber;
    CUptiResult result = cupti.cuptiSubscribe_v2
                             ? cupti.cuptiSubscribe_v2(&subscriber, on_callback, NULL, &params)
                             : cupti.cuptiSubscribe(&subscriber, on_callback, NULL);

    if (result != CUPTI_SUCCESS)
        return result;
    find_forms();
    for (int is_driver = 0; is_driver < 2; is_driver++)
        for (CUpti_CallbackId callback = 1; callback < CALLBACK_IDS; callback++)
            if (forms[is_driver][callback].is_traced)
                enable(subscriber, api_domain(is_driver), callback);
    enable(subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
    enable(subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
    enable(subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    enable(subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_ERROR);
    enable(subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_WARNING);
    return CUPTI_SUCCESS;
}
