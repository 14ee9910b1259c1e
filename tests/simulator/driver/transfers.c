/* Copies and memsets. They take time; contents.c has the little data that they move. */
#include "driver.h"

enum {
    TRANSFER_FLOOR_NS = 1500,
    TRANSFER_COST_NS = 5000,
    STAGING_BYTES = 64 << 10, /* a pageable upload this small is copied aside, and does not block */

    /* Bytes per nanosecond, which is GB/s. */
    PAGEABLE_SPEED = 9,
    PINNED_SPEED = 24,
    PEER_SPEED = 240,
    DEVICE_SPEED = 700,
    MEMSET_SPEED = 1400,
};

enum mode {
    BLOCKING,
    ASYNC
};

static bool involves(const struct sim_transfer *copy, CUpti_ActivityMemoryKind kind)
{
    return copy->from.kind == kind || copy->to.kind == kind;
}

static bool is_peer_copy(const struct sim_transfer *copy)
{
    return copy->from.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE &&
           copy->to.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE &&
           copy->from.device != copy->to.device;
}

static uint64_t speed_of(const struct sim_transfer *copy)
{
    if (involves(copy, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE))
        return PAGEABLE_SPEED;
    if (involves(copy, CUPTI_ACTIVITY_MEMORY_KIND_PINNED))
        return PINNED_SPEED;
    return is_peer_copy(copy) ? PEER_SPEED : DEVICE_SPEED;
}

static bool blocks_caller(const struct sim_transfer *copy)
{
    if (copy->to.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
        return true;
    if (copy->from.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
        return !copy->async || copy->bytes > STAGING_BYTES;
    return !copy->async && involves(copy, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream,
                     enum mode mode)
{
    if (!bytes)
        return CUDA_SUCCESS;
    if (!to || !from)
        return CUDA_ERROR_INVALID_VALUE;

    struct sim_transfer transfer = {bytes, place_of(from), place_of(to), .async = mode == ASYNC};
    CUpti_ActivityKind kind =
        is_peer_copy(&transfer) ? CUPTI_ACTIVITY_KIND_MEMCPY2 : CUPTI_ACTIVITY_KIND_MEMCPY;
    struct work work = {.operation = {.kind = kind, .transfer = transfer},
                        .duration = TRANSFER_FLOOR_NS + bytes / speed_of(&transfer)};
    host_cost(TRANSFER_COST_NS);
    copy_contents(to, from, bytes);
    return stream_submit(stream, &work, blocks_caller(&transfer));
}

static CUresult fill(CUdeviceptr to, uint32_t value, size_t bytes, CUstream stream, enum mode mode)
{
    if (!bytes)
        return CUDA_SUCCESS;
    struct sim_transfer transfer = {bytes, .to = place_of(to), value, mode == ASYNC};
    if (transfer.to.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
        return CUDA_ERROR_INVALID_VALUE;

    struct work work = {.operation = {.kind = CUPTI_ACTIVITY_KIND_MEMSET, .transfer = transfer},
                        .duration = TRANSFER_FLOOR_NS + bytes / MEMSET_SPEED};
    host_cost(TRANSFER_COST_NS);
    forget_contents();
    return stream_submit(stream, &work, false);
}

/* Addresses say where memory is, so the directions differ only in their types. */
#define COPY_CALLS(blocking, async, to_type, from_type)                                           \
    DRIVER_STREAM_CALL(blocking, _ptds, (to_type to, from_type from, size_t bytes),               \
                       (to, from, bytes))                                                         \
    {                                                                                             \
        return copy((CUdeviceptr)to, (CUdeviceptr)from, bytes, NULL, BLOCKING);                   \
    }                                                                                             \
    DRIVER_STREAM_CALL(async, _ptsz, (to_type to, from_type from, size_t bytes, CUstream stream), \
                       (to, from, bytes, stream))                                                 \
    {                                                                                             \
        return copy((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream, ASYNC);                    \
    }

#define MEMSET_CALLS(blocking, async, type)                                                       \
    DRIVER_STREAM_CALL(blocking, _ptds, (CUdeviceptr to, type value, size_t count),               \
                       (to, value, count))                                                        \
    {                                                                                             \
        return fill(to, value, count * sizeof value, NULL, BLOCKING);                             \
    }                                                                                             \
    DRIVER_STREAM_CALL(async, _ptsz, (CUdeviceptr to, type value, size_t count, CUstream stream), \
                       (to, value, count, stream))                                                \
    {                                                                                             \
        return fill(to, value, count * sizeof value, stream, ASYNC);                              \
    }

COPY_CALLS(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
COPY_CALLS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *)
COPY_CALLS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr)
COPY_CALLS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr)
MEMSET_CALLS(cuMemsetD8_v2, cuMemsetD8Async, unsigned char)
MEMSET_CALLS(cuMemsetD32_v2, cuMemsetD32Async, unsigned)

DRIVER_STREAM_CALL(cuMemcpyPeer, _ptds,
                   (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                    size_t bytes),
                   (to, to_context, from, from_context, bytes))
{
    if (!to_context || !from_context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return copy(to, from, bytes, NULL, BLOCKING);
}

DRIVER_STREAM_CALL(cuMemcpyPeerAsync, _ptsz,
                   (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                    size_t bytes, CUstream stream),
                   (to, to_context, from, from_context, bytes, stream))
{
    if (!to_context || !from_context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return copy(to, from, bytes, stream, ASYNC);
}
