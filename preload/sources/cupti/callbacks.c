#include "callbacks.h"

#include "../details.h"
#include "send.h"
#include "source.h"
#include "stack/stack.h"

enum {
    CALLBACK_IDS = 1024
};

/* The per-thread forms of the calls that are older than they are all date from CUDA 7. */
#define PER_THREAD_v3020 _v7000
#define PER_THREAD_v4000 _v7000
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

/* A call's id plus one, for the runtime's and the driver's callback ids. */
static uint8_t calls_by_callback[2][CALLBACK_IDS];
_Static_assert(CALLS < UINT8_MAX, "a call's id fits a byte");

static void enter_call(enum call_id id, uint32_t opener, const CUpti_CallbackData *data,
                       const void *frame)
{
    /* Elsewhere this field has been seen to hold garbage. */
    const char *kernel =
        call_specs[id].role == ROLE_KERNEL && data->context ? data->symbolName : NULL;
    /* No header promises __cudaLaunchKernel's, so its shape comes from the driver's call in it. */
    bool has_params = data->functionParams && id != CALL___cudaLaunchKernel_v13000;
    struct thread *thread = call_in_progress();

    if (!thread && session_wants(id)) {
        struct call_details details = {0};
        if (has_params)
            callbacks[id].details(data->functionParams, &details);
        details.correlation = data->correlationId;
        thread = call_begin(id, &details, NULL, frame);
        if (thread)
            thread->call.opener = opener;
    } else if (thread && has_params && call_specs[id].role == ROLE_KERNEL && thread->call.opener &&
               thread->call.id == CALL___cudaLaunchKernel_v13000) {
        struct call_details details;
        callbacks[id].details(data->functionParams, &details);
        call_describe_launch(&thread->lane->call, &details);
    }
    if (thread)
        call_add_inner_call(thread, id, data->correlationId, kernel);
}

static void note_device(struct thread *thread, CUcontext context)
{
    uint32_t device;

    if (context && cupti.cuptiGetDeviceId && session->has_cupti &&
        cupti.cuptiGetDeviceId(context, &device) == CUPTI_SUCCESS)
        call_set_device(thread, (int)device);
}

static void on_api(bool is_driver, CUpti_CallbackId callback, const CUpti_CallbackData *data,
                   const void *frame)
{
    unsigned entry = callback < CALLBACK_IDS ? calls_by_callback[is_driver][callback] : 0;
    uint32_t opener = 2 * callback + is_driver;

    if (!entry)
        return;

    enum call_id id = entry - 1;
    enum call_role role = call_specs[id].role;
    bool entering = data->callbackSite == CUPTI_API_ENTER;
    if (entering)
        enter_call(id, opener, data, frame);

    /* The first allocation makes the context, and a reset destroys it. */
    struct thread *thread = entering && role != ROLE_RESET ? NULL : call_in_progress();
    if (thread && role == (entering ? ROLE_RESET : ROLE_ALLOCATE))
        note_device(thread, data->context);
    if (thread && !entering && thread->call.opener == opener)
        call_end(thread, data->functionReturnValue ? *(const int *)data->functionReturnValue : 0);
}

/* A node is created inside the call that was captured, so this thread's stack is that call's. */
static void on_graph_node(const CUpti_GraphData *graph, bool is_clone, const void *frame)
{
    uint64_t node = 0, original = 0;
    struct origin origin = {0};

    if (!graph || !session->has_cupti ||
        cupti.cuptiGetGraphNodeId(graph->node, &node) != CUPTI_SUCCESS ||
        (is_clone && cupti.cuptiGetGraphNodeId(graph->originalNode, &original) != CUPTI_SUCCESS))
        return;

    struct thread *caller = call_in_progress(), *thread = thread_enter(NEED_RING);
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
    }
    thread_leave(thread);
}

static void on_fatal_error(const CUpti_StateData *state)
{
    const char *message = state ? state->notification.message : NULL;
    struct thread *caller = call_in_progress();

    session->has_cupti = false; /* it has finalised itself */
    if (caller && caller->call.opener)
        call_abandon(caller); /* no callback will end it */
    send_note(NULL, REPORT_LOSS,
              "CUPTI stopped with a fatal error (%.500s). From then on there are no GPU times, and "
              "only calls to a shared libcudart were seen.",
              message ? message : "it gave no reason");
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId callback,
                        const void *data)
{
    const void *frame = __builtin_frame_address(0);

    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_api(domain == CUPTI_CB_DOMAIN_DRIVER_API, callback, data, frame);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_graph_node(((const CUpti_ResourceData *)data)->resourceDescriptor,
                      callback == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, frame);
    else if (domain == CUPTI_CB_DOMAIN_STATE && callback == CUPTI_CBID_STATE_FATAL_ERROR)
        on_fatal_error(data);
    /* A tail call would free the frame that the stack is walked from. */
    __asm__ volatile("" ::: "memory");
}

CUptiResult callbacks_subscribe(void)
{
    CUpti_SubscriberHandle subscriber;
    CUptiResult result = cupti.cuptiSubscribe(&subscriber, on_callback, NULL);

    if (result != CUPTI_SUCCESS)
        return result;
    /* An older CUPTI refuses the ids that it does not know, which does no harm. */
    for (enum call_id id = 0; id < CALLS; id++) {
        bool is_driver = call_specs[id].is_driver;
        for (size_t form = 0; form < 2 && callbacks[id].callback_ids[form]; form++) {
            uint16_t callback = callbacks[id].callback_ids[form];
            calls_by_callback[is_driver][callback] = id + 1;
            cupti.cuptiEnableCallback(
                1, subscriber, is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
                callback);
        }
    }
    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                              CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                              CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    return CUPTI_SUCCESS;
}
