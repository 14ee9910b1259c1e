/* A libcupti that does no more than call its client, for one thread. Full buffers are delivered on
 * that thread, so that the client's whole cost shows in a launch's time. */
#include <cupti.h>
#include <stdlib.h>
#include <time.h>

#include "launch_loop.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */

static void ignore_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data)
{
}

static void own_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(*size = 256 << 10);
}

static void ignore_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used)
{
    free(buffer);
}

static CUpti_CallbackFunc on_call = ignore_call;
static CUpti_BuffersCallbackRequestFunc on_request = own_buffer;
static CUpti_BuffersCallbackCompleteFunc on_complete = ignore_buffer;

static uint8_t *filling;
static size_t capacity, filled;

static void deliver(void)
{
    if (filling)
        on_complete(NULL, 0, filling, capacity, filled);
    filling = NULL;
    capacity = filled = 0;
}

#define DOES(action, name, ...)   \
    CUptiResult name(__VA_ARGS__) \
    {                             \
        action;                   \
        return CUPTI_SUCCESS;     \
    }

DOES(*version = CUPTI_API_VERSION, cuptiGetVersion, uint32_t *version)
DOES(on_call = callback, cuptiSubscribe, CUpti_SubscriberHandle *handle,
     CUpti_CallbackFunc callback, void *user)
DOES((on_request = request, on_complete = complete), cuptiActivityRegisterCallbacks,
     CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete)
DOES(, cuptiGetResultString, CUptiResult result, const char **text)
DOES(, cuptiEnableCallback, uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
     CUpti_CallbackId id)
DOES(, cuptiActivityRegisterTimestampCallback, CUpti_TimestampCallbackFunc clock)
DOES(, cuptiActivityEnable, CUpti_ActivityKind kind)
DOES(, cuptiActivityDisable, CUpti_ActivityKind kind)
DOES(if (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) deliver(), cuptiActivityFlushAll, uint32_t flags)
DOES(, cuptiActivityGetNumDroppedRecords, CUcontext context, uint32_t stream, size_t *dropped)
DOES(, cuptiGetGraphNodeId, CUgraphNode node, uint64_t *id)

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel10) : buffer;

    *record = (CUpti_Activity *)next;
    return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

/* NOLINTEND(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */

static void add_record(uint32_t correlation)
{
    static uint64_t time;
    size_t max_records;

    if (filled + sizeof(CUpti_ActivityKernel10) > capacity) {
        deliver();
        on_request(&filling, &capacity, &max_records);
        time = now_ns() + 1000000;
    }
    *(CUpti_ActivityKernel10 *)(filling + filled) =
        (CUpti_ActivityKernel10){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                 .start = time,
                                 .end = time + 20,
                                 .correlationId = correlation,
                                 .gridX = 64,
                                 .blockX = 128,
                                 .name = KERNEL_NAME};
    time += 30;
    filled += sizeof(CUpti_ActivityKernel10);
}

void launch_through_cupti(void)
{
    static uint32_t correlation;
    cuLaunchKernel_params params = {.gridDimX = 64, .blockDimX = 128};
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data = {.callbackSite = CUPTI_API_ENTER,
                               .functionParams = &params,
                               .functionReturnValue = &result,
                               .symbolName = KERNEL_NAME,
                               .context = (CUcontext)&correlation,
                               .correlationId = ++correlation};

    on_call(NULL, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &data);
    add_record(correlation);
    data.callbackSite = CUPTI_API_EXIT;
    on_call(NULL, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &data);
}
