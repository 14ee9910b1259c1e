/* Records of API calls, and the external ids by which torch.profiler ties them to operators. */
#include "tool.h"

#include <pthread.h>
#include <unistd.h>

/* By [is a runtime call][callback id]. */
static atomic_bool left_out[2][MAX_CALLBACK_ID];

static __thread GArray *external_ids[CUPTI_EXTERNAL_CORRELATION_KIND_SIZE];

static bool is_runtime_call(const struct sim_call *call)
{
    return call->domain == CUPTI_CB_DOMAIN_RUNTIME_API;
}

static CUpti_ActivityKind kind_of(const struct sim_call *call)
{
    return is_runtime_call(call) ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER;
}

static uint64_t innermost(const GArray *ids)
{
    return g_array_index(ids, uint64_t, ids->len - 1);
}

static void record_external_ids(uint32_t correlation)
{
    for (size_t kind = 0; kind < G_N_ELEMENTS(external_ids); kind++) {
        if (!external_ids[kind] || !external_ids[kind]->len)
            continue;
        union record record = {.external = {.kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
                                            .externalKind = kind,
                                            .externalId = innermost(external_ids[kind]),
                                            .correlationId = correlation}};
        buffers_append(&record, 0);
    }
}

bool api_record(struct sim_call *call, CUpti_ApiCallbackSite site)
{
    if (call->outer || !activity_is_enabled(kind_of(call)) ||
        left_out[is_runtime_call(call)][call->id])
        return false;

    if (site == CUPTI_API_ENTER) {
        call->entered = sim_now();
        if (activity_is_enabled(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION))
            record_external_ids(call->correlation);
    } else if (call->entered) {
        union record record = {.api = {.kind = kind_of(call),
                                       .cbid = call->id,
                                       .start = activity_timestamp(call->entered),
                                       .end = activity_timestamp(sim_now()),
                                       .processId = getpid(),
                                       .threadId = (uint32_t)pthread_self(),
                                       .correlationId = call->correlation,
                                       .returnValue = call->result}};
        buffers_append(&record, 0);
    }
    return true;
}

static CUptiResult enable_call(bool runtime, CUpti_CallbackId id, bool enable)
{
    if (id >= MAX_CALLBACK_ID)
        return CUPTI_ERROR_INVALID_PARAMETER;
    left_out[runtime][id] = !enable;
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable)
{
    return enable_call(true, id, enable);
}

EXPORT CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable)
{
    return enable_call(false, id, enable);
}

EXPORT CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                          uint64_t id)
{
    if (kind >= CUPTI_EXTERNAL_CORRELATION_KIND_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!external_ids[kind])
        external_ids[kind] = g_array_new(false, false, sizeof id);
    g_array_append_val(external_ids[kind], id);
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                         uint64_t *id)
{
    if (kind >= CUPTI_EXTERNAL_CORRELATION_KIND_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    GArray *ids = external_ids[kind];
    if (!ids || !ids->len)
        return CUPTI_ERROR_QUEUE_EMPTY;
    if (id)
        *id = innermost(ids);
    g_array_set_size(ids, ids->len - 1);
    return CUPTI_SUCCESS;
}
