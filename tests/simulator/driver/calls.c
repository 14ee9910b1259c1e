/* Start-up, injection, and what every call goes through. */
#include "driver.h"

#include <cudaProfiler.h>
#include <string.h>

GMutex machine_lock;

static atomic_bool started, ready, forked;
static const struct sim_tool *_Atomic tool;
static _Atomic uint32_t next_correlation;
static GHashTable *handles;
static bool host_costs;

static struct {
    const char *name;
    uint64_t period;
    CUresult error;
    _Atomic uint64_t seen;
} failing;

static __thread struct sim_call *open_call;
static __thread int depth_in_client;

/* As on a GPU, CUDA is lost to the child of a process that had started it. */
static void disown_in_child(void)
{
    forked = true;
    tool = NULL;
    machine_lock = (GMutex){0};
    ledger_open();
}

static void inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize_injection)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (!initialize_injection)
        return;
    depth_in_client++;
    initialize_injection();
    depth_in_client--;
}

static void start(void)
{
    next_correlation = sim_setting("CUDA_SIM_FIRST_CORRELATION", 1);
    host_costs = sim_setting("CUDA_SIM_HOST_COSTS", 0);
    failing.name = g_strdup(getenv("CUDA_SIM_FAIL_CALL"));
    failing.period = sim_setting("CUDA_SIM_FAIL_EVERY", 1);
    failing.error = sim_setting("CUDA_SIM_FAIL_ERROR", CUDA_ERROR_UNKNOWN);
    handles = g_hash_table_new(NULL, NULL);
    ledger_open();
    pthread_atfork(NULL, NULL, disown_in_child);
    started = true;
    inject();
    ready = true;
}

static void require_program_is_calling(void)
{
    sim_require(!depth_in_client, "no CUDA call but cuDriverGetVersion may be made from "
                                  "InitializeInjection or a CUPTI callback");
}

static CUresult initialize(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    require_program_is_calling();
    if (forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    pthread_once(&once, start);
    return CUDA_SUCCESS;
}

static uint32_t new_correlation(void)
{
    uint32_t id = next_correlation++;
    return id ? id : next_correlation++;
}

static bool must_fail(const struct sim_call *call)
{
    return failing.name && call_is_named(call->name, failing.name) &&
           sim_strikes(++failing.seen, failing.period);
}

static void report_call(struct sim_call *call, CUpti_ApiCallbackSite site)
{
    const struct sim_tool *attached = tool;
    if (!attached)
        return;
    call->context = current_context();
    call->context_id = call->context ? call->context->id : 0;
    attached->call(call, site);
}

CUresult call_enter(struct sim_call *call)
{
    require_program_is_calling();
    call->outer = open_call;
    open_call = call;
    if (!ready || forked)
        return CUDA_ERROR_NOT_INITIALIZED;

    call->correlation = call->outer ? call->outer->correlation : new_correlation();
    report_call(call, CUPTI_API_ENTER);
    return must_fail(call) ? failing.error : CUDA_SUCCESS;
}

void call_leave(struct sim_call *call, int result)
{
    call->result = result;
    if (call->announced)
        report_call(call, CUPTI_API_EXIT);
    open_call = call->outer;
    if (started)
        ledger_count_call(call);
}

bool call_is_per_thread(void)
{
    return open_call->per_thread;
}

/* CUPTI promises an id only for a launch that the client asked to hear of. */
uint32_t launch_correlation(void)
{
    bool announced = open_call->announced || (open_call->outer && open_call->outer->announced);
    return announced ? open_call->correlation : 0;
}

void report_operation(const struct sim_operation *operation)
{
    const struct sim_tool *attached = tool;
    if (attached)
        attached->operation(operation);
}

void report_resource(CUpti_CallbackIdResource id, CUcontext context, void *descriptor)
{
    const struct sim_tool *attached = tool;
    if (attached)
        attached->resource(
            id, &(CUpti_ResourceData){.context = context, .resourceDescriptor = descriptor});
}

void report_context_destroyed(uint32_t context)
{
    const struct sim_tool *attached = tool;
    if (attached)
        attached->context_destroyed(context);
}

void wait_until(uint64_t time)
{
    /* A sleep overshoots by more than most kernels last, so the last stretch is a spin. */
    const uint64_t spin_ns = 100000, longest_sleep_ns = 500000000;
    for (uint64_t now = time ? sim_now() : 0; now < time; now = sim_now()) {
        if (time - now > spin_ns) {
            struct timespec nap = {.tv_nsec = (long)MIN(time - now - spin_ns, longest_sleep_ns)};
            nanosleep(&nap, NULL);
        }
    }
}

void host_cost(uint64_t ns)
{
    if (host_costs)
        wait_until(sim_now() + ns);
}

void *handle_new(enum handle_type type, size_t size)
{
    void *handle = g_malloc0(size);
    g_hash_table_insert(handles, handle, GINT_TO_POINTER(type));
    return handle;
}

bool handle_is(const void *handle, enum handle_type type)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(handles, handle)) == type;
}

bool handle_free(void *handle, enum handle_type type)
{
    if (!handle_is(handle, type))
        return false;
    g_hash_table_remove(handles, handle);
    g_free(handle);
    return true;
}

static bool attach(const struct sim_tool *new_tool)
{
    const struct sim_tool *none = NULL;
    if (new_tool)
        return atomic_compare_exchange_strong(&tool, &none, new_tool);
    tool = NULL;
    return true;
}

static int driver_version(void)
{
    return (int)sim_setting("CUDA_SIM_DRIVER_VERSION", 13000);
}

static int *client_depth(void)
{
    return &depth_in_client;
}

static uint32_t device_of(CUcontext context)
{
    return context->device;
}

EXPORT const struct sim_driver cuSimulatedDriver = {
    .initialize = initialize,
    .enter = call_enter,
    .leave = call_leave,
    .unbound_device = unbound_device,
    .function_named = function_named,
    .set_timing = set_timing,
    .finish_collectives = backlog_finish,
    .read_contents = read_contents,
    .write_contents = write_contents,
    .attach = attach,
    .version = driver_version,
    .has_contexts = has_contexts,
    .device_of = device_of,
    .node_id = node_id,
    .client_depth = client_depth,
    .records = &record_counts,
    .describe_device = describe_device,
};

/* Fires no callback: a client can only subscribe in the middle of it. */
EXPORT CUresult cuInit(unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : initialize();
}

EXPORT CUresult cuDriverGetVersion(int *version)
{
    *version = driver_version();
    return CUDA_SUCCESS;
}

/* Under scripts/simulate every other call has a stub, which fails only if it is called. */
static void *unsimulated_call(const char *name)
{
    void *stubs = dlopen("libunsimulated.so", RTLD_NOW | RTLD_NOLOAD);
    if (!stubs)
        return NULL;
    void *stub = dlsym(stubs, name);
    dlclose(stubs);
    return stub;
}

/* Gives the newest form of a call, whichever version is asked for. */
EXPORT CUresult cuGetProcAddress_v2(const char *name, void **address, int version G_GNUC_UNUSED,
                                    cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
    static const char *const suffixes[] = {"_v2_ptsz", "_v2_ptds", "_ptsz", "_ptds", "_v2", ""};
    const size_t first_plain = 4;
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

    *address = NULL;
    size_t i = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? 0 : first_plain;
    for (; i < G_N_ELEMENTS(suffixes) && !*address; i++) {
        g_autofree char *symbol = g_strconcat(name, suffixes[i], NULL);
        *address = dlsym(self, symbol);
    }
    dlclose(self);
    if (!*address)
        *address = unsimulated_call(name);
    if (status)
        *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

/* These two only tell a profiler, which hears of them through their callbacks. */
DRIVER_CALL_VOID(cuProfilerStart)
{
    return current_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

DRIVER_CALL_VOID(cuProfilerStop)
{
    return current_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
