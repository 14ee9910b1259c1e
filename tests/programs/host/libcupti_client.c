/* A CUPTI client for testing the simulator, and for comparing it with a GPU. Loaded through
 * CUDA_INJECTION64_PATH, it writes all that it is told to the file CLIENT_LOG, one JSON object a
 * line. CLIENT_CUPTI names its CUPTI, and CLIENT_WALKER the one that walks its buffers. It flushes
 * at exit, and before a context is destroyed unless CLIENT_NO_FLUSH is set. */
#include <cupti.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 4096
};

#define CUPTI(function) ((__typeof__(function) *)dlsym(cupti, #function))
#define LOG(event, format, ...)                                                   \
    fprintf(log_file, "{\"event\": \"" event "\", \"thread\": %d, " format "}\n", \
            (int)syscall(SYS_gettid), __VA_ARGS__)

#define WORK_FORMAT                                                                              \
    "\"start\": %" PRIu64 ", \"end\": %" PRIu64 ", \"id\": %u, \"device\": %u, \"stream\": %u, " \
    "\"node\": %" PRIu64 ", \"received\": %" PRIu64
#define WORK(record)                                                             \
    (record)->start, (record)->end, (record)->correlationId, (record)->deviceId, \
        (record)->streamId, (record)->graphNodeId, monotonic_ns()

static void *cupti;
static __typeof__(cuptiActivityGetNextRecord) *next_record;
static FILE *log_file;

static uint64_t monotonic_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void log_record(const CUpti_Activity *record)
{
    const CUpti_ActivityKernel9 *kernel = (const void *)record;
    const CUpti_ActivityMemcpy5 *copy = (const void *)record;
    const CUpti_ActivityMemcpyPtoP4 *peer = (const void *)record;
    const CUpti_ActivityMemset4 *fill = (const void *)record;
    const CUpti_ActivityDevice5 *device = (const void *)record;

    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        LOG("kernel", WORK_FORMAT ", \"name\": \"%s\", \"shape\": [%d, %d, %d, %d, %d, %d, %d]",
            WORK(kernel), kernel->name ? kernel->name : "", kernel->gridX, kernel->gridY,
            kernel->gridZ, kernel->blockX, kernel->blockY, kernel->blockZ,
            kernel->dynamicSharedMemory);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        LOG("copy", WORK_FORMAT ", \"bytes\": %" PRIu64 ", \"route\": [%d, %d]", WORK(copy),
            copy->bytes, copy->srcKind, copy->dstKind);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        LOG("peer", WORK_FORMAT ", \"bytes\": %" PRIu64 ", \"route\": [%u, %u]", WORK(peer),
            peer->bytes, peer->srcDeviceId, peer->dstDeviceId);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        LOG("memset", WORK_FORMAT ", \"bytes\": %" PRIu64, WORK(fill), fill->bytes);
    else
        LOG("device", "\"name\": \"%s\"", device->name);
}

static void request_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = calloc(1, BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void complete_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                            size_t used)
{
    (void)size;
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = next_record(buffer, used, &record)) == CUPTI_SUCCESS)
        log_record(record);
    free(buffer);

    size_t dropped = 0;
    CUPTI(cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
    LOG("buffer", "\"result\": %d, \"dropped\": %zu", result, dropped);
}

static void log_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const CUpti_CallbackData *call)
{
    const char *name = NULL;
    CUPTI(cuptiGetCallbackName)(domain, id, &name);
    if (call->callbackSite == CUPTI_API_ENTER) {
        LOG("enter", "\"name\": \"%s\", \"id\": %u", name, call->correlationId);
        *call->correlationData = monotonic_ns();
        return;
    }
    LOG("call",
        "\"name\": \"%s\", \"id\": %u, \"result\": %d, \"start\": %" PRIu64 ", \"end\": %" PRIu64,
        name, call->correlationId,
        call->functionReturnValue ? *(int *)call->functionReturnValue : 0, *call->correlationData,
        monotonic_ns());
}

static uint64_t node_id(CUgraphNode node)
{
    uint64_t id = 0;
    CUPTI(cuptiGetGraphNodeId)(node, &id);
    return id;
}

static void log_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
    const CUpti_GraphData *graph = resource->resourceDescriptor;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED)
        LOG("created", "\"node\": %" PRIu64 ", \"time\": %" PRIu64, node_id(graph->node),
            monotonic_ns());
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
        LOG("cloned", "\"node\": %" PRIu64 ", \"original\": %" PRIu64, node_id(graph->node),
            node_id(graph->originalNode));
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING)
        LOG("destroyed", "\"node\": %" PRIu64, node_id(graph->node));
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING && !getenv("CLIENT_NO_FLUSH"))
        CUPTI(cuptiActivityFlushAll)(0);
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data)
{
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        log_resource(id, data);
    else if (domain == CUPTI_CB_DOMAIN_STATE && id != CUPTI_CBID_STATE_FATAL_ERROR)
        LOG("warning", "\"id\": %u", id);
    else if (domain == CUPTI_CB_DOMAIN_STATE)
        LOG("fatal", "\"message\": \"%s\"", ((const CUpti_StateData *)data)->notification.message);
    else
        log_call(domain, id, data);
}

static void flush_at_exit(void)
{
    LOG("flush", "\"result\": %d", CUPTI(cuptiActivityFlushAll)(0));
    LOG("forced", "\"result\": %d", CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
}

int InitializeInjection(void)
{
    static const CUpti_CallbackDomain domains[] = {CUPTI_CB_DOMAIN_DRIVER_API,
                                                   CUPTI_CB_DOMAIN_RUNTIME_API,
                                                   CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_STATE};
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_DEVICE};

    log_file = fopen(getenv("CLIENT_LOG"), "w");
    cupti = dlopen(getenv("CLIENT_CUPTI"), RTLD_NOW);
    void *walker = dlopen(getenv("CLIENT_WALKER"), RTLD_NOW);
    if (!log_file || !cupti || !walker)
        abort();
    next_record = dlsym(walker, "cuptiActivityGetNextRecord");

    CUpti_SubscriberHandle subscriber = NULL;
    CUptiResult result = CUPTI(cuptiSubscribe)(&subscriber, on_callback, NULL);
    LOG("subscribe", "\"result\": %d", result);
    if (result != CUPTI_SUCCESS)
        return 0;

    for (size_t i = 0; i < sizeof domains / sizeof *domains; i++)
        CUPTI(cuptiEnableDomain)(1, subscriber, domains[i]);
    CUPTI(cuptiActivityRegisterTimestampCallback)(monotonic_ns);
    CUPTI(cuptiActivityRegisterCallbacks)(request_buffer, complete_buffer);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        CUPTI(cuptiActivityEnable)(kinds[i]);
    return atexit(flush_at_exit) == 0;
}
