/* Activity records, in CUPTI's own layouts. */
#include "tool.h"

size_t record_size(CUpti_ActivityKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return SIM_CUDA_MAJOR == 12 ? sizeof(CUpti_ActivityKernel9)
                                    : sizeof(CUpti_ActivityKernel10);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        return sizeof(CUpti_ActivityUnifiedMemoryCounter3);
    case CUPTI_ACTIVITY_KIND_DEVICE:
        return sizeof(CUpti_ActivityDevice5);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        return sizeof(CUpti_ActivityAPI);
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
        return sizeof(CUpti_ActivityExternalCorrelation);
    case CUPTI_ACTIVITY_KIND_OVERHEAD: /* there never is any */
        return sizeof(CUpti_ActivityOverhead3);
    default:
        return 0;
    }
}

bool record_is_of_operation(const union record *record)
{
    CUpti_ActivityKind kind = record->header.kind;
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == CUPTI_ACTIVITY_KIND_MEMCPY ||
           kind == CUPTI_ACTIVITY_KIND_MEMCPY2 || kind == CUPTI_ACTIVITY_KIND_MEMSET;
}

#define COMMON_FIELDS(operation)                                                     \
    .kind = (operation)->kind, .start = (operation)->start, .end = (operation)->end, \
    .deviceId = (operation)->device, .contextId = (operation)->context,              \
    .streamId = (operation)->stream, .correlationId = (operation)->correlation,      \
    .graphId = (operation)->graph, .graphNodeId = (operation)->node

#define COPY_FIELDS(copy)                                                             \
    .bytes = (copy)->bytes, .srcKind = (copy)->from.kind, .dstKind = (copy)->to.kind, \
    .flags = (copy)->async ? CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC : 0

static CUpti_ActivityKernel10 kernel_record(const struct sim_operation *operation)
{
    const struct sim_kernel *kernel = &operation->kernel;
    return (CUpti_ActivityKernel10){
        COMMON_FIELDS(operation),
        .name = kernel->name,
        .gridX = (int32_t)kernel->grid[0],
        .gridY = (int32_t)kernel->grid[1],
        .gridZ = (int32_t)kernel->grid[2],
        .blockX = (int32_t)kernel->block[0],
        .blockY = (int32_t)kernel->block[1],
        .blockZ = (int32_t)kernel->block[2],
        .registersPerThread = kernel->registers,
        .staticSharedMemory = (int32_t)kernel->static_shared,
        .dynamicSharedMemory = (int32_t)kernel->dynamic_shared,
        .launchType = kernel->cooperative ? CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE
                                          : CUPTI_ACTIVITY_LAUNCH_TYPE_REGULAR,
    };
}

static bool is_on_host(struct sim_place place)
{
    return place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
           place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
}

static CUpti_ActivityMemcpyKind direction(const struct sim_transfer *copy)
{
    if (is_on_host(copy->from))
        return is_on_host(copy->to) ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOH
                                    : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    return is_on_host(copy->to) ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
}

union record record_of_operation(const struct sim_operation *operation)
{
    const struct sim_transfer *transfer = &operation->transfer;
    switch (operation->kind) {
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return (union record){.copy = {COMMON_FIELDS(operation), COPY_FIELDS(transfer),
                                       .copyKind = direction(transfer), .copyCount = 1}};
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return (union record){.peer_copy = {COMMON_FIELDS(operation), COPY_FIELDS(transfer),
                                            .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
                                            .srcDeviceId = transfer->from.device,
                                            .srcContextId = transfer->from.context,
                                            .dstDeviceId = transfer->to.device,
                                            .dstContextId = transfer->to.context}};
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return (union record){
            .fill = {COMMON_FIELDS(operation), .bytes = transfer->bytes, .value = transfer->value,
                     .memoryKind = transfer->to.kind,
                     .flags = transfer->async ? CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC : 0}};
    default:
        return (union record){.kernel = kernel_record(operation)};
    }
}

union record record_of_device(uint32_t id, const struct sim_device *device)
{
    return (union record){.device = {
                              .kind = CUPTI_ACTIVITY_KIND_DEVICE,
                              .id = id,
                              .name = g_intern_string(device->name),
                              .uuid = device->uuid,
                              .isCudaVisible = true,
                              .globalMemorySize = device->memory_bytes,
                              .numMultiprocessors = device->multiprocessors,
                              .computeCapabilityMajor = device->major,
                              .computeCapabilityMinor = device->minor,
                              .numThreadsPerWarp = 32,
                              .maxThreadsPerBlock = 1024,
                              .maxWarpsPerMultiprocessor = 64,
                              .maxBlocksPerMultiprocessor = 32,
                              .maxRegistersPerMultiprocessor = 64 << 10,
                              .maxSharedMemoryPerMultiprocessor = 164 << 10,
                          }};
}

EXPORT CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_size,
                                              CUpti_Activity **record)
{
    if (!buffer || !record)
        return CUPTI_ERROR_INVALID_PARAMETER;
    size_t offset =
        *record ? (size_t)((uint8_t *)*record - buffer) + record_size((*record)->kind) : 0;
    if (offset >= valid_size)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;

    CUpti_Activity *next = (CUpti_Activity *)(buffer + offset);
    if (!record_size(next->kind))
        return CUPTI_ERROR_INVALID_KIND;
    *record = next;
    return CUPTI_SUCCESS;
}
