/* Every call but the launches and queries, each as the driver call that carries it out. */
#include "runtime.h"

/* Devices */

RUNTIME_CALL(cudaGetDeviceCount, v3020, (int *count), (count))
{
    return cu->cuDeviceGetCount(count);
}

RUNTIME_CALL(cudaGetDevice, v3020, (int *device), (device))
{
    return cu->cuCtxGetDevice(device);
}

RUNTIME_CALL(cudaSetDevice, v3020, (int device), (device))
{
    return bind_device(cu, device);
}

RUNTIME_CALL_VOID(cudaDeviceSynchronize, v3020)
{
    return SIM_CUDA_MAJOR >= 13 ? cu->cuCtxSynchronize_v2(NULL) : cu->cuCtxSynchronize();
}

RUNTIME_CALL_VOID(cudaDeviceReset, v3020)
{
    CUdevice device = 0;
    CUresult result = cu->cuCtxGetDevice(&device);
    return result ? result : cu->cuDevicePrimaryCtxReset_v2(device);
}

RUNTIME_CALL_VOID(cudaProfilerStart, v4000)
{
    return cu->cuProfilerStart();
}

RUNTIME_CALL_VOID(cudaProfilerStop, v4000)
{
    return cu->cuProfilerStop();
}

/* Allocation */

RUNTIME_CALL(cudaMalloc, v3020, (void **pointer, size_t size), (pointer, size))
{
    *pointer = NULL;
    return size ? cu->cuMemAlloc_v2((CUdeviceptr *)pointer, size) : CUDA_SUCCESS;
}

RUNTIME_CALL(cudaMallocManaged, v6000, (void **pointer, size_t size, unsigned flags),
             (pointer, size, flags))
{
    return cu->cuMemAllocManaged((CUdeviceptr *)pointer, size, flags);
}

RUNTIME_CALL(cudaFree, v3020, (void *pointer), (pointer))
{
    return pointer ? cu->cuMemFree_v2((CUdeviceptr)pointer) : CUDA_SUCCESS;
}

RUNTIME_STREAM_CALL(cudaMallocAsync, v11020, _ptsz, v11020,
                    (void **pointer, size_t size, cudaStream_t stream), (pointer, size, stream))
{
    return cu->cuMemAllocAsync((CUdeviceptr *)pointer, size, stream);
}

RUNTIME_STREAM_CALL(cudaFreeAsync, v11020, _ptsz, v11020, (void *pointer, cudaStream_t stream),
                    (pointer, stream))
{
    return cu->cuMemFreeAsync((CUdeviceptr)pointer, stream);
}

RUNTIME_CALL(cudaMallocHost, v3020, (void **pointer, size_t size), (pointer, size))
{
    return cu->cuMemHostAlloc(pointer, size, 0);
}

RUNTIME_CALL(cudaHostAlloc, v3020, (void **pointer, size_t size, unsigned flags),
             (pointer, size, flags))
{
    return cu->cuMemHostAlloc(pointer, size, flags);
}

RUNTIME_CALL(cudaFreeHost, v3020, (void *pointer), (pointer))
{
    return pointer ? cu->cuMemFreeHost(pointer) : CUDA_SUCCESS;
}

RUNTIME_CALL(cudaHostRegister, v4000, (void *pointer, size_t size, unsigned flags),
             (pointer, size, flags))
{
    return cu->cuMemHostRegister_v2(pointer, size, flags);
}

RUNTIME_CALL(cudaHostUnregister, v4000, (void *pointer), (pointer))
{
    return cu->cuMemHostUnregister(pointer);
}

/* Copies and memsets */

RUNTIME_STREAM_CALL(cudaMemcpy, v3020, _ptds, v7000,
                    (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind),
                    (to, from, bytes, kind))
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return cu->cuMemcpyHtoD_v2((CUdeviceptr)to, from, bytes);
    case cudaMemcpyDeviceToHost:
        return cu->cuMemcpyDtoH_v2(to, (CUdeviceptr)from, bytes);
    case cudaMemcpyDeviceToDevice:
        return cu->cuMemcpyDtoD_v2((CUdeviceptr)to, (CUdeviceptr)from, bytes);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
        return cu->cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, bytes);
    }
    return cudaErrorInvalidMemcpyDirection;
}

RUNTIME_STREAM_CALL(cudaMemcpyAsync, v3020, _ptsz, v7000,
                    (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                     cudaStream_t stream),
                    (to, from, bytes, kind, stream))
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return cu->cuMemcpyHtoDAsync_v2((CUdeviceptr)to, from, bytes, stream);
    case cudaMemcpyDeviceToHost:
        return cu->cuMemcpyDtoHAsync_v2(to, (CUdeviceptr)from, bytes, stream);
    case cudaMemcpyDeviceToDevice:
        return cu->cuMemcpyDtoDAsync_v2((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
        return cu->cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
    }
    return cudaErrorInvalidMemcpyDirection;
}

static CUcontext context_of(const struct driver_api *cu, int device)
{
    CUcontext context = NULL;
    cu->cuDevicePrimaryCtxRetain(&context, device);
    return context;
}

RUNTIME_CALL(cudaMemcpyPeer, v4000,
             (void *to, int to_device, const void *from, int from_device, size_t bytes),
             (to, to_device, from, from_device, bytes))
{
    return cu->cuMemcpyPeer((CUdeviceptr)to, context_of(cu, to_device), (CUdeviceptr)from,
                            context_of(cu, from_device), bytes);
}

RUNTIME_CALL(cudaMemcpyPeerAsync, v4000,
             (void *to, int to_device, const void *from, int from_device, size_t bytes,
              cudaStream_t stream),
             (to, to_device, from, from_device, bytes, stream))
{
    return cu->cuMemcpyPeerAsync((CUdeviceptr)to, context_of(cu, to_device), (CUdeviceptr)from,
                                 context_of(cu, from_device), bytes, stream);
}

RUNTIME_STREAM_CALL(cudaMemset, v3020, _ptds, v7000, (void *to, int value, size_t bytes),
                    (to, value, bytes))
{
    return cu->cuMemsetD8_v2((CUdeviceptr)to, value, bytes);
}

RUNTIME_STREAM_CALL(cudaMemsetAsync, v3020, _ptsz, v7000,
                    (void *to, int value, size_t bytes, cudaStream_t stream),
                    (to, value, bytes, stream))
{
    return cu->cuMemsetD8Async((CUdeviceptr)to, value, bytes, stream);
}

/* Streams */

RUNTIME_CALL(cudaStreamCreate, v3020, (cudaStream_t * stream), (stream))
{
    return cu->cuStreamCreate(stream, 0);
}

RUNTIME_CALL(cudaStreamCreateWithFlags, v5000, (cudaStream_t * stream, unsigned flags),
             (stream, flags))
{
    return cu->cuStreamCreate(stream, flags);
}

RUNTIME_CALL(cudaStreamCreateWithPriority, v5050,
             (cudaStream_t * stream, unsigned flags, int priority), (stream, flags, priority))
{
    return cu->cuStreamCreateWithPriority(stream, flags, priority);
}

RUNTIME_CALL(cudaStreamDestroy, v5050, (cudaStream_t stream), (stream))
{
    return cu->cuStreamDestroy_v2(stream);
}

RUNTIME_STREAM_CALL(cudaStreamSynchronize, v3020, _ptsz, v7000, (cudaStream_t stream), (stream))
{
    return cu->cuStreamSynchronize(stream);
}

RUNTIME_STREAM_CALL(cudaStreamQuery, v3020, _ptsz, v7000, (cudaStream_t stream), (stream))
{
    return cu->cuStreamQuery(stream);
}

RUNTIME_STREAM_CALL(cudaStreamWaitEvent, v3020, _ptsz, v7000,
                    (cudaStream_t stream, cudaEvent_t event, unsigned flags),
                    (stream, event, flags))
{
    return cu->cuStreamWaitEvent(stream, event, flags);
}

/* Events */

RUNTIME_CALL(cudaEventCreate, v3020, (cudaEvent_t * event), (event))
{
    return cu->cuEventCreate(event, 0);
}

RUNTIME_CALL(cudaEventCreateWithFlags, v3020, (cudaEvent_t * event, unsigned flags), (event, flags))
{
    return cu->cuEventCreate(event, flags);
}

RUNTIME_CALL(cudaEventDestroy, v3020, (cudaEvent_t event), (event))
{
    return cu->cuEventDestroy_v2(event);
}

RUNTIME_STREAM_CALL(cudaEventRecord, v3020, _ptsz, v7000, (cudaEvent_t event, cudaStream_t stream),
                    (event, stream))
{
    return cu->cuEventRecord(event, stream);
}

RUNTIME_STREAM_CALL(cudaEventRecordWithFlags, v11010, _ptsz, v11010,
                    (cudaEvent_t event, cudaStream_t stream, unsigned flags),
                    (event, stream, flags))
{
    (void)flags;
    return cu->cuEventRecord(event, stream);
}

RUNTIME_CALL(cudaEventSynchronize, v3020, (cudaEvent_t event), (event))
{
    return cu->cuEventSynchronize(event);
}

RUNTIME_CALL(cudaEventQuery, v3020, (cudaEvent_t event), (event))
{
    return cu->cuEventQuery(event);
}

RUNTIME_CALL(cudaEventElapsedTime, v12080,
             (float *milliseconds, cudaEvent_t start, cudaEvent_t end), (milliseconds, start, end))
{
    return cu->cuEventElapsedTime_v2(milliseconds, start, end);
}

/* Graphs */

RUNTIME_STREAM_CALL(cudaStreamBeginCapture, v10000, _ptsz, v10000,
                    (cudaStream_t stream, enum cudaStreamCaptureMode mode), (stream, mode))
{
    return cu->cuStreamBeginCapture_v2(stream, (CUstreamCaptureMode)mode);
}

RUNTIME_STREAM_CALL(cudaStreamEndCapture, v10000, _ptsz, v10000,
                    (cudaStream_t stream, cudaGraph_t *graph), (stream, graph))
{
    return cu->cuStreamEndCapture(stream, graph);
}

RUNTIME_CALL(cudaGraphClone, v10000, (cudaGraph_t * clone, cudaGraph_t graph), (clone, graph))
{
    return cu->cuGraphClone(clone, graph);
}

RUNTIME_CALL(cudaGraphInstantiate, v12000,
             (cudaGraphExec_t * executable, cudaGraph_t graph, unsigned long long flags),
             (executable, graph, flags))
{
    return cu->cuGraphInstantiateWithFlags(executable, graph, flags);
}

RUNTIME_CALL(cudaGraphInstantiateWithFlags, v11040,
             (cudaGraphExec_t * executable, cudaGraph_t graph, unsigned long long flags),
             (executable, graph, flags))
{
    return cu->cuGraphInstantiateWithFlags(executable, graph, flags);
}

RUNTIME_STREAM_CALL(cudaGraphLaunch, v10000, _ptsz, v10000,
                    (cudaGraphExec_t executable, cudaStream_t stream), (executable, stream))
{
    return cu->cuGraphLaunch(executable, stream);
}

RUNTIME_CALL(cudaGraphDestroy, v10000, (cudaGraph_t graph), (graph))
{
    return cu->cuGraphDestroy(graph);
}

RUNTIME_CALL(cudaGraphExecDestroy, v10000, (cudaGraphExec_t executable), (executable))
{
    return cu->cuGraphExecDestroy(executable);
}
