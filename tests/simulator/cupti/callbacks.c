/* Subscription, callbacks and their names. */
#include "tool.h"

#include <pthread.h>

const struct sim_driver *driver;

static const char *const driver_names[MAX_CALLBACK_ID] = {
#include "driver_callback_names.inc"
};

static const char *const runtime_names[MAX_CALLBACK_ID] = {
#include "runtime_callback_names.inc"
};

static struct CUpti_Subscriber_st {
    CUpti_CallbackFunc _Atomic callback;
    void *data;
    atomic_bool enabled[CUPTI_CB_DOMAIN_SIZE][MAX_CALLBACK_ID];
} subscriber;

static atomic_bool forked, finalized, has_other_client, attached;

/* Where real CUPTI leaves garbage, a client that looks must crash. */
static const char *const garbage_name = (const char *)8;
enum {
    GARBAGE_RESULT = 0x5a5a5a5a
};

uint32_t tool_version(void)
{
    return sim_setting("CUDA_SIM_CUPTI_VERSION", SIM_CUDA_MAJOR == 12 ? 26 : 130001);
}

static void note_fork(void)
{
    forked = true;
}

static void connect_to_driver(void)
{
    void *library = NULL;
    driver = sim_load_driver(&library);
    pthread_atfork(NULL, NULL, note_fork);
}

static bool must_fail(const char *function)
{
    static _Atomic uint64_t calls;
    const char *failing = getenv("CUDA_SIM_FAIL_CUPTI");
    return failing && g_str_equal(failing, function) &&
           calls++ >= sim_setting("CUDA_SIM_FAIL_CUPTI_AFTER", 0);
}

CUptiResult tool_enter_call(const char *function)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sim_require(!forked, "a forked child must not call CUPTI once its parent has: it can hang");
    sim_require(!buffers_requesting(),
                "the buffer request callback must not call CUPTI, whose lock is held");
    pthread_once(&once, connect_to_driver);
    if (!driver || must_fail(function))
        return CUPTI_ERROR_UNKNOWN;
    return finalized ? CUPTI_ERROR_NOT_INITIALIZED : CUPTI_SUCCESS;
}

void tool_note_other_client(void)
{
    has_other_client = true;
}

bool tool_is_lenient(void)
{
    return sim_setting("CUDA_SIM_LENIENT", 0);
}

void tool_require(bool kept, const char *rule)
{
    sim_require(kept || has_other_client || tool_is_lenient(), rule);
}

bool tool_is_subscribed(void)
{
    return subscriber.callback;
}

bool tool_is_finalized(void)
{
    return finalized;
}

/* Returns whether the client wanted to hear of it. */
static bool notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    CUpti_CallbackFunc callback = subscriber.callback;
    if (!callback || !subscriber.enabled[domain][id])
        return false;
    CALL_CLIENT(callback(subscriber.data, domain, id, data));
    return true;
}

static void finalize(void)
{
    finalized = true;
    driver->attach(NULL);
}

void tool_fail(void)
{
    CUpti_StateData state = {.notification = {CUPTI_ERROR_UNKNOWN, "simulated fatal error"}};
    notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
    finalize();
}

static void on_call(struct sim_call *call, CUpti_ApiCallbackSite site)
{
    if (site == CUPTI_API_ENTER)
        call->result = GARBAGE_RESULT;
    CUpti_CallbackData data = {
        .callbackSite = site,
        .functionName = call->name,
        .functionParams = call->params,
        .functionReturnValue = &call->result,
        .symbolName = call->kernel_name ? call->kernel_name : garbage_name,
        .context = call->context,
        .contextUid = call->context_id,
        .correlationData = &call->client_data,
        .correlationId = call->correlation,
    };
    bool recorded = api_record(call, site);
    call->announced = notify(call->domain, call->id, &data) || recorded;
}

static void on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data)
{
    CUpti_StateData warning = {.notification = {CUPTI_ERROR_UNKNOWN, "simulated warning"}};
    bool is_clone = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
    uint64_t node = 0;

    if (is_clone && driver->node_id(((CUpti_GraphData *)data->resourceDescriptor)->node, &node))
        graphs_note_instantiation(node >> 32);
    notify(CUPTI_CB_DOMAIN_RESOURCE, id, data);
    if (is_clone && sim_setting("CUDA_SIM_CREATED_LAST", 0))
        notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, data);
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED && sim_setting("CUDA_SIM_WARN", 0))
        notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_WARNING, &warning);
}

static const struct sim_tool tool = {on_call, on_resource, activity_record, buffers_lose_context};

bool tool_attach(void)
{
    if (driver->attach(&tool))
        attached = true;
    return attached;
}

/* One past the domain's last id. The CUDA 12 flavour stops where CUDA 13's additions begin. */
static CUpti_CallbackId id_limit(CUpti_CallbackDomain domain)
{
    switch (domain) {
    case CUPTI_CB_DOMAIN_DRIVER_API:
        return SIM_CUDA_MAJOR == 12 ? CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync_v2
                                    : CUPTI_DRIVER_TRACE_CBID_SIZE;
    case CUPTI_CB_DOMAIN_RUNTIME_API:
        return SIM_CUDA_MAJOR == 12 ? CUPTI_RUNTIME_TRACE_CBID___cudaRegisterFatBinary_v13000
                                    : CUPTI_RUNTIME_TRACE_CBID_SIZE;
    case CUPTI_CB_DOMAIN_RESOURCE:
        return CUPTI_CBID_RESOURCE_SIZE;
    case CUPTI_CB_DOMAIN_STATE:
        return CUPTI_CBID_STATE_SIZE;
    default:
        return 0;
    }
}

EXPORT CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = tool_version();
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
#define NAME(code)     \
    case code:         \
        *text = #code; \
        return CUPTI_SUCCESS
    switch (result) {
        NAME(CUPTI_SUCCESS);
        NAME(CUPTI_ERROR_INVALID_PARAMETER);
        NAME(CUPTI_ERROR_MAX_LIMIT_REACHED);
        NAME(CUPTI_ERROR_NOT_COMPATIBLE);
        NAME(CUPTI_ERROR_NOT_INITIALIZED);
        NAME(CUPTI_ERROR_INVALID_KIND);
        NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        NAME(CUPTI_ERROR_UNKNOWN);
    default:
        *text = "<unknown>";
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
}

EXPORT CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    *name = NULL;
    if (id < id_limit(domain) && domain == CUPTI_CB_DOMAIN_DRIVER_API)
        *name = driver_names[id];
    if (id < id_limit(domain) && domain == CUPTI_CB_DOMAIN_RUNTIME_API)
        *name = runtime_names[id];
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                                  void *data)
{
    CUptiResult result = tool_enter();
    if (result)
        return result;
    if (!handle || !callback)
        return CUPTI_ERROR_INVALID_PARAMETER;

    int major = tool_version() >= 130000 ? (int)tool_version() / 10000 : 12;
    if (major > driver->version() / 1000)
        return CUPTI_ERROR_NOT_INITIALIZED;
    if (sim_setting("CUDA_SIM_SUBSCRIBER_TAKEN", 0) || tool_is_subscribed() || !tool_attach()) {
        tool_note_other_client();
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }

    subscriber.data = data;
    subscriber.callback = callback;
    *handle = &subscriber;
    return CUPTI_SUCCESS;
}

#if SIM_CUDA_MAJOR >= 13
EXPORT CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                                     void *data, CUpti_SubscriberParams *params)
{
    static char holder[CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN] = "a simulated tool";
    CUptiResult result = cuptiSubscribe(handle, callback, data);

    if (!result && params && params->subscriberName)
        snprintf(holder, sizeof holder, "CUPTI for %s", params->subscriberName);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && params &&
        params->oldSubscriberName)
        g_strlcpy(params->oldSubscriberName, holder, params->oldSubscriberSize);
    return result;
}
#endif

static CUptiResult enter_as(CUpti_SubscriberHandle handle, const char *function)
{
    CUptiResult result = tool_enter_call(function);
    if (!result && (handle != &subscriber || !tool_is_subscribed()))
        return CUPTI_ERROR_INVALID_PARAMETER;
    return result;
}

static void enable_domain(CUpti_CallbackDomain domain, bool enable)
{
    for (CUpti_CallbackId id = 0; id < id_limit(domain); id++)
        subscriber.enabled[domain][id] = enable;
}

EXPORT CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    CUptiResult result = enter_as(handle, __func__);
    if (result)
        return result;
    for (CUpti_CallbackDomain domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        enable_domain(domain, false);
    subscriber.callback = NULL;
    attached = false;
    driver->attach(NULL);
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                       CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    CUptiResult result = enter_as(handle, __func__);
    if (result)
        return result;
    if (!id || id >= id_limit(domain))
        return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber.enabled[domain][id] = enable;
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle,
                                     CUpti_CallbackDomain domain)
{
    CUptiResult result =
        id_limit(domain) ? enter_as(handle, __func__) : CUPTI_ERROR_INVALID_PARAMETER;
    if (!result)
        enable_domain(domain, enable);
    return result;
}

EXPORT CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *id)
{
    CUptiResult result = context ? tool_enter() : CUPTI_ERROR_INVALID_DEVICE;
    if (!result)
        *id = driver->device_of(context);
    return result;
}

EXPORT CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id)
{
    CUptiResult result = node ? tool_enter() : CUPTI_ERROR_INVALID_PARAMETER;
    if (!result)
        sim_require(driver->node_id(node, id), "cuptiGetGraphNodeId needs a node that is alive");
    return result;
}

EXPORT CUptiResult cuptiFinalize(void)
{
    tool_require(false, "cuptiFinalize must not be called: it races with other threads and graphs");
    sim_require(!activity_is_flushing(), "cuptiFinalize crashes a flush on another thread");
    finalize();
    return CUPTI_SUCCESS;
}
