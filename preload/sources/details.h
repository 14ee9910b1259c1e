/* details_of_NAME_VERSION(params) for every row of TRACED_CALLS. Wrappers and CUPTI's callbacks
 * both use them, since CUPTI's parameter structs are just a call's arguments. */
#pragma once

#include <cuda_runtime_api.h>
#include <cupti.h>

#include "call.h"

/* NVIDIA's headers lack these: the first is internal, and the others were changed after CUDA 12. */
typedef struct {
    cudaKernel_t kernel;
    dim3 gridDim, blockDim;
    void **args;
    size_t sharedMem;
    cudaStream_t stream;
} __cudaLaunchKernel_v13000_params;

typedef struct {
    const void *devPtr;
    size_t count;
    int dstDevice;
    cudaStream_t stream;
} cudaMemPrefetchAsync_v8000_params;

typedef struct {
    void **dsts, **srcs;
    size_t *sizes, count;
    struct cudaMemcpyAttributes *attrs;
    size_t *attrsIdxs, numAttrs, *failIdx;
    cudaStream_t stream;
} cudaMemcpyBatchAsync_v12080_params;

/* Nor do they have a struct for a call with no parameters. */
typedef struct {
} cudaDeviceSynchronize_v3020_params, cudaDeviceReset_v3020_params, cudaProfilerStart_v4000_params,
    cudaProfilerStop_v4000_params, cuCtxSynchronize_params, cuProfilerStart_params,
    cuProfilerStop_params;

#define XYZ(dimensions)                                \
    {                                                  \
        (dimensions).x, (dimensions).y, (dimensions).z \
    }
#define COPY(direction) CUPTI_ACTIVITY_MEMCPY_KIND_##direction
#define area_of(copy) ((copy)->WidthInBytes * (copy)->Height)

/* CUDA answers a NULL with an error, so we must not crash on it first. */
static const uint64_t zeros[64];
#define OR_ZEROS(pointer) ((pointer) ? (pointer) : (__typeof__(pointer))zeros)

static inline uint8_t copy_kind_of(enum cudaMemcpyKind kind)
{
    static const uint8_t kinds[] = {[cudaMemcpyHostToHost] = COPY(HTOH),
                                    [cudaMemcpyHostToDevice] = COPY(HTOD),
                                    [cudaMemcpyDeviceToHost] = COPY(DTOH),
                                    [cudaMemcpyDeviceToDevice] = COPY(DTOD)};
    return (unsigned)kind < sizeof kinds ? kinds[kind] : COPY(UNKNOWN);
}

static inline uint64_t volume_of(struct cudaExtent extent)
{
    return extent.width * extent.height * extent.depth;
}

static inline uint64_t sum_of(const size_t *sizes, size_t count)
{
    uint64_t sum = 0;

    for (size_t i = 0; sizes && i < count; i++)
        sum += sizes[i];
    return sum;
}

#define AS_DRIVER_DETAILS(name, version, suffix, role, ...)                     \
    static inline void details_of_##name##version(const void *params,           \
                                                  struct call_details *details) \
    {                                                                           \
        __attribute__((unused)) const name##version##_params *p = params;       \
        *details = (struct call_details){__VA_ARGS__};                          \
    }
#define AS_RUNTIME_DETAILS(name, version, suffix, role, parameters, ...) \
    AS_DRIVER_DETAILS(name, version, suffix, role, __VA_ARGS__)

TRACED_CALLS(AS_RUNTIME_DETAILS, AS_RUNTIME_DETAILS, AS_RUNTIME_DETAILS, AS_DRIVER_DETAILS)
