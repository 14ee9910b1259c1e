/* The runtime: each call fires its own callbacks around the driver calls that carry it out.
 * It needs only libc, since it is also linked statically into programs. */
#pragma once

#include "simulator.h"

#include <cudaProfiler.h>
#include <cuda_profiler_api.h>

/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(cuCtxGetDevice) X(cuCtxSetCurrent) X(cuCtxSynchronize) X(cuCtxSynchronize_v2) \
    X(cuDeviceGetCount) X(cuDevicePrimaryCtxReset_v2) X(cuDevicePrimaryCtxRetain) X(cuEventCreate) \
    X(cuEventDestroy_v2) X(cuEventElapsedTime_v2) X(cuEventQuery) X(cuEventRecord) \
    X(cuEventSynchronize) X(cuGraphClone) X(cuGraphDestroy) X(cuGraphExecDestroy) \
    X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuLaunchCooperativeKernel) X(cuLaunchKernel) \
    X(cuLaunchKernelEx) X(cuMemAlloc_v2) X(cuMemAllocAsync) X(cuMemAllocManaged) X(cuMemFree_v2) \
    X(cuMemFreeAsync) X(cuMemFreeHost) X(cuMemHostAlloc) X(cuMemHostRegister_v2) \
    X(cuMemHostUnregister) X(cuMemcpy) X(cuMemcpyAsync) X(cuMemcpyDtoD_v2) X(cuMemcpyDtoDAsync_v2) \
    X(cuMemcpyDtoH_v2) X(cuMemcpyDtoHAsync_v2) X(cuMemcpyHtoD_v2) X(cuMemcpyHtoDAsync_v2) \
    X(cuMemcpyPeer) X(cuMemcpyPeerAsync) X(cuMemsetD8_v2) X(cuMemsetD8Async) X(cuProfilerStart) \
    X(cuProfilerStop) X(cuStreamBeginCapture_v2) X(cuStreamCreate) X(cuStreamCreateWithPriority) \
    X(cuStreamDestroy_v2) X(cuStreamEndCapture) X(cuStreamQuery) X(cuStreamSynchronize) \
    X(cuStreamWaitEvent) X(cuCtxGetStreamPriorityRange) X(cuDeviceCanAccessPeer) \
    X(cuDeviceGetAttribute) X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuGetProcAddress_v2) \
    X(cuGraphGetNodes) X(cuMemGetInfo_v2) X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(cuPointerGetAttribute) X(cuStreamGetCaptureInfo_v3) X(cuStreamGetPriority) \
    X(cuStreamIsCapturing) X(cuThreadExchangeStreamCaptureMode)
/* clang-format on */

struct driver_api {
#define AS_POINTER(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(AS_POINTER)
};

/* Both are set by runtime_start(). The second table has the per-thread stream forms. */
extern const struct sim_driver *sim_driver;
extern struct driver_api sim_driver_apis[2];

/* Loads and starts the driver. False if there is none. */
bool runtime_start(void);
/* Keeps a failure for cudaGetLastError. The two APIs number their errors alike. */
cudaError_t runtime_result(int result);
/* The driver's function for a kernel's host function or handle. */
CUfunction runtime_function(const void *kernel);

static inline CUresult bind_device(const struct driver_api *cu, int device)
{
    CUcontext context = NULL;
    CUresult result = cu->cuDevicePrimaryCtxRetain(&context, device);
    return result ? result : cu->cuCtxSetCurrent(context);
}

/* Defines an entry point that fires callbacks around the function body which follows the macro.
 * The body reaches the driver through `cu`. */
#define RUNTIME_CALL(name, version, parameters, arguments)                               \
    RUNTIME_BODY(name, parameters);                                                      \
    RUNTIME_ENTRY(name, version, name, false, NULL, PARAMS_OF(name, version, arguments), \
                  parameters, (cu, UNPACK arguments))                                    \
    RUNTIME_BODY(name, parameters)

#define RUNTIME_CALL_VOID(name, version)                                \
    static int run_##name(const struct driver_api *cu);                 \
    RUNTIME_ENTRY(name, version, name, false, NULL, NULL, (void), (cu)) \
    static int run_##name(const struct driver_api *cu)

/* Also defines the form for per-thread default streams, whose name ends in `suffix`. */
#define RUNTIME_STREAM_CALL(name, version, suffix, suffix_version, parameters, arguments) \
    RUNTIME_FORMS(name, version, name##suffix, suffix_version, NULL, parameters, arguments)

#define RUNTIME_FORMS(plain, version, per_thread, per_thread_version, kernel, parameters,     \
                      arguments)                                                              \
    RUNTIME_BODY(plain, parameters);                                                          \
    RUNTIME_ENTRY(plain, version, plain, false, kernel, PARAMS_OF(plain, version, arguments), \
                  parameters, (cu, UNPACK arguments))                                         \
    RUNTIME_ENTRY(per_thread, per_thread_version, plain, true, kernel,                        \
                  PARAMS_OF(per_thread, per_thread_version, arguments), parameters,           \
                  (cu, UNPACK arguments))                                                     \
    RUNTIME_BODY(plain, parameters)

#define PARAMS_OF(name, version, arguments) (&(name##_##version##_params){UNPACK arguments})

#define RUNTIME_BODY(name, parameters) \
    static int run_##name(const struct driver_api *cu, UNPACK parameters)

/* Flattened, so that the static runtime adds no frame to a stack but the call's own. */
#define RUNTIME_ENTRY(symbol, version, body, is_per_thread, kernel, params_struct, parameters, \
                      arguments)                                                               \
    EXPORT __attribute__((flatten)) cudaError_t symbol parameters                              \
    {                                                                                          \
        if (!runtime_start())                                                                  \
            return runtime_result(cudaErrorInsufficientDriver);                                \
        const struct driver_api *cu = &sim_driver_apis[is_per_thread];                         \
        struct sim_call call = {.domain = CUPTI_CB_DOMAIN_RUNTIME_API,                         \
                                .id = CUPTI_RUNTIME_TRACE_CBID_##symbol##_##version,           \
                                .name = #symbol,                                               \
                                .params = (params_struct),                                     \
                                .kernel_name = (kernel)};                                      \
        int result = sim_driver->enter(&call);                                                 \
        if (!result && sim_driver->unbound_device() >= 0)                                      \
            result = bind_device(cu, sim_driver->unbound_device());                            \
        if (!result)                                                                           \
            result = run_##body arguments;                                                     \
        sim_driver->leave(&call, result);                                                      \
        return runtime_result(result);                                                         \
    }
