/* The calls that are traced. One row gives a call its id, its name, its CUPTI callbacks and, for
 * the runtime's, its wrappers. Chatty getters are left out on purpose.
 *
 *   RUNTIME(name, version, per-thread suffix, role, (parameters), details...)
 *   DRIVER(name, version, per-thread suffix, role, details...)
 *
 * `version` and the parameters are spelt as in NVIDIA's NAME_VERSION_params, which gives their
 * types. The details initialise a struct call_details from `p`, a pointer to that struct.
 * RUNTIME_12 and RUNTIME_13 are for a signature that only one major version has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* clang-format off */
#define RUNTIME_LAUNCH(function_) \
    .function = p->function_, .grid = XYZ(p->gridDim), .block = XYZ(p->blockDim), \
    .shared_bytes = p->sharedMem, .stream = p->stream
#define DRIVER_LAUNCH(from) \
    .grid = {(from)->gridDimX, (from)->gridDimY, (from)->gridDimZ}, \
    .block = {(from)->blockDimX, (from)->blockDimY, (from)->blockDimZ}, \
    .shared_bytes = (from)->sharedMemBytes, .stream = (from)->hStream
#define RUNTIME_COPY(size, kind) .bytes = (size), .copy_kind = copy_kind_of(kind)
#define DRIVER_COPY(direction) .bytes = p->ByteCount, .copy_kind = COPY(direction)
#define ALLOCATION(result, size, kind) \
    .address_at = (result), .bytes = (size), .memory_kind = CUPTI_ACTIVITY_MEMORY_KIND_##kind
#define NEW_STREAM(result, flags) .address_at = (result), .non_blocking = (flags) & CU_STREAM_NON_BLOCKING

#define TRACED_CALLS(RUNTIME, RUNTIME_12, RUNTIME_13, DRIVER) \
    RUNTIME(cudaLaunchKernel, _v7000, _ptsz, KERNEL, (func, gridDim, blockDim, args, sharedMem, stream), RUNTIME_LAUNCH(func)) \
    RUNTIME_13(__cudaLaunchKernel, _v13000, _ptsz, KERNEL, (kernel, gridDim, blockDim, args, sharedMem, stream), RUNTIME_LAUNCH(kernel)) \
    RUNTIME(cudaLaunchCooperativeKernel, _v9000, _ptsz, KERNEL, (func, gridDim, blockDim, args, sharedMem, stream), RUNTIME_LAUNCH(func)) \
    RUNTIME(cudaLaunchKernelExC, _v11060, _ptsz, KERNEL, (config, func, args), .function = p->func, .grid = XYZ(OR_ZEROS(p->config)->gridDim), \
            .block = XYZ(OR_ZEROS(p->config)->blockDim), .shared_bytes = OR_ZEROS(p->config)->dynamicSmemBytes, .stream = OR_ZEROS(p->config)->stream) \
    RUNTIME(cudaGraphLaunch, _v10000, _ptsz, GRAPH, (graphExec, stream), .stream = p->stream) \
    RUNTIME(cudaLaunchHostFunc, _v10000, _ptsz, OTHER, (stream, fn, userData), .stream = p->stream) \
    RUNTIME(cudaStreamAddCallback, _v5000, _ptsz, OTHER, (stream, callback, userData, flags), .stream = p->stream) \
    DRIVER(cuStreamAddCallback, , _ptsz, OTHER, .stream = p->hStream) \
    DRIVER(cuLaunchKernel, , _ptsz, KERNEL, DRIVER_LAUNCH(p)) \
    DRIVER(cuLaunchKernelEx, , _ptsz, KERNEL, DRIVER_LAUNCH(OR_ZEROS(p->config))) \
    DRIVER(cuLaunchCooperativeKernel, , _ptsz, KERNEL, DRIVER_LAUNCH(p)) \
    DRIVER(cuGraphLaunch, , _ptsz, GRAPH, .stream = p->hStream) \
    DRIVER(cuLaunchHostFunc, , _ptsz, OTHER, .stream = p->hStream) \
    \
    RUNTIME(cudaMemcpy, _v3020, _ptds, COPY, (dst, src, count, kind), RUNTIME_COPY(p->count, p->kind)) \
    RUNTIME(cudaMemcpyAsync, _v3020, _ptsz, COPY, (dst, src, count, kind, stream), RUNTIME_COPY(p->count, p->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpy2D, _v3020, _ptds, COPY, (dst, dpitch, src, spitch, width, height, kind), RUNTIME_COPY(p->width * p->height, p->kind)) \
    RUNTIME(cudaMemcpy2DAsync, _v3020, _ptsz, COPY, (dst, dpitch, src, spitch, width, height, kind, stream), RUNTIME_COPY(p->width * p->height, p->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpy2DToArray, _v3020, _ptds, COPY, (dst, wOffset, hOffset, src, spitch, width, height, kind), RUNTIME_COPY(p->width * p->height, p->kind)) \
    RUNTIME(cudaMemcpy2DToArrayAsync, _v3020, _ptsz, COPY, (dst, wOffset, hOffset, src, spitch, width, height, kind, stream), RUNTIME_COPY(p->width * p->height, p->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpy2DFromArray, _v3020, _ptds, COPY, (dst, dpitch, src, wOffset, hOffset, width, height, kind), RUNTIME_COPY(p->width * p->height, p->kind)) \
    RUNTIME(cudaMemcpy2DFromArrayAsync, _v3020, _ptsz, COPY, (dst, dpitch, src, wOffset, hOffset, width, height, kind, stream), RUNTIME_COPY(p->width * p->height, p->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpy3D, _v3020, _ptds, COPY, (p), RUNTIME_COPY(volume_of(OR_ZEROS(p->p)->extent), OR_ZEROS(p->p)->kind)) \
    RUNTIME(cudaMemcpy3DAsync, _v3020, _ptsz, COPY, (p, stream), RUNTIME_COPY(volume_of(OR_ZEROS(p->p)->extent), OR_ZEROS(p->p)->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpyToSymbol, _v3020, _ptds, COPY, (symbol, src, count, offset, kind), RUNTIME_COPY(p->count, p->kind)) \
    RUNTIME(cudaMemcpyToSymbolAsync, _v3020, _ptsz, COPY, (symbol, src, count, offset, kind, stream), RUNTIME_COPY(p->count, p->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpyFromSymbol, _v3020, _ptds, COPY, (dst, symbol, count, offset, kind), RUNTIME_COPY(p->count, p->kind)) \
    RUNTIME(cudaMemcpyFromSymbolAsync, _v3020, _ptsz, COPY, (dst, symbol, count, offset, kind, stream), RUNTIME_COPY(p->count, p->kind), .stream = p->stream) \
    RUNTIME(cudaMemcpyPeer, _v4000, , COPY, (dst, dstDevice, src, srcDevice, count), .bytes = p->count, .copy_kind = COPY(PTOP)) \
    RUNTIME(cudaMemcpyPeerAsync, _v4000, , COPY, (dst, dstDevice, src, srcDevice, count, stream), .bytes = p->count, .copy_kind = COPY(PTOP), .stream = p->stream) \
    RUNTIME(cudaMemcpy3DPeer, _v4000, _ptds, COPY, (p), .bytes = volume_of(OR_ZEROS(p->p)->extent), .copy_kind = COPY(PTOP)) \
    RUNTIME(cudaMemcpy3DPeerAsync, _v4000, _ptsz, COPY, (p, stream), .bytes = volume_of(OR_ZEROS(p->p)->extent), .copy_kind = COPY(PTOP), .stream = p->stream) \
    RUNTIME_12(cudaMemcpyBatchAsync, _v12080, _ptsz, COPY, (dsts, srcs, sizes, count, attrs, attrsIdxs, numAttrs, failIdx, stream), .bytes = sum_of(p->sizes, p->count), .stream = p->stream) \
    RUNTIME_13(cudaMemcpyBatchAsync, _v13000, _ptsz, COPY, (dsts, srcs, sizes, count, attrs, attrsIdxs, numAttrs, stream), .bytes = sum_of(p->sizes, p->count), .stream = p->stream) \
    RUNTIME_12(cudaMemPrefetchAsync, _v8000, _ptsz, OTHER, (devPtr, count, dstDevice, stream), .bytes = p->count, .stream = p->stream) \
    RUNTIME_13(cudaMemPrefetchAsync, _v12020, _ptsz, OTHER, (devPtr, count, location, flags, stream), .bytes = p->count, .stream = p->stream) \
    DRIVER(cuMemcpy, , _ptds, COPY, DRIVER_COPY(UNKNOWN)) \
    DRIVER(cuMemcpyAsync, , _ptsz, COPY, DRIVER_COPY(UNKNOWN), .stream = p->hStream) \
    DRIVER(cuMemcpyHtoD, _v2, _ptds, COPY, DRIVER_COPY(HTOD)) \
    DRIVER(cuMemcpyHtoDAsync, _v2, _ptsz, COPY, DRIVER_COPY(HTOD), .stream = p->hStream) \
    DRIVER(cuMemcpyDtoH, _v2, _ptds, COPY, DRIVER_COPY(DTOH)) \
    DRIVER(cuMemcpyDtoHAsync, _v2, _ptsz, COPY, DRIVER_COPY(DTOH), .stream = p->hStream) \
    DRIVER(cuMemcpyDtoD, _v2, _ptds, COPY, DRIVER_COPY(DTOD)) \
    DRIVER(cuMemcpyDtoDAsync, _v2, _ptsz, COPY, DRIVER_COPY(DTOD), .stream = p->hStream) \
    DRIVER(cuMemcpyPeer, , _ptds, COPY, DRIVER_COPY(PTOP)) \
    DRIVER(cuMemcpyPeerAsync, , _ptsz, COPY, DRIVER_COPY(PTOP), .stream = p->hStream) \
    DRIVER(cuMemcpyHtoA, _v2, _ptds, COPY, DRIVER_COPY(HTOA)) \
    DRIVER(cuMemcpyHtoAAsync, _v2, _ptsz, COPY, DRIVER_COPY(HTOA), .stream = p->hStream) \
    DRIVER(cuMemcpyAtoH, _v2, _ptds, COPY, DRIVER_COPY(ATOH)) \
    DRIVER(cuMemcpyAtoHAsync, _v2, _ptsz, COPY, DRIVER_COPY(ATOH), .stream = p->hStream) \
    DRIVER(cuMemcpyDtoA, _v2, _ptds, COPY, DRIVER_COPY(DTOA)) \
    DRIVER(cuMemcpyAtoD, _v2, _ptds, COPY, DRIVER_COPY(ATOD)) \
    DRIVER(cuMemcpyAtoA, _v2, _ptds, COPY, DRIVER_COPY(ATOA)) \
    DRIVER(cuMemcpy2D, _v2, _ptds, COPY, .bytes = area_of(OR_ZEROS(p->pCopy))) \
    DRIVER(cuMemcpy2DUnaligned, _v2, _ptds, COPY, .bytes = area_of(OR_ZEROS(p->pCopy))) \
    DRIVER(cuMemcpy2DAsync, _v2, _ptsz, COPY, .bytes = area_of(OR_ZEROS(p->pCopy)), .stream = p->hStream) \
    DRIVER(cuMemcpy3D, _v2, _ptds, COPY, .bytes = area_of(OR_ZEROS(p->pCopy)) * OR_ZEROS(p->pCopy)->Depth) \
    DRIVER(cuMemcpy3DAsync, _v2, _ptsz, COPY, .bytes = area_of(OR_ZEROS(p->pCopy)) * OR_ZEROS(p->pCopy)->Depth, .stream = p->hStream) \
    DRIVER(cuMemcpy3DPeer, , _ptds, COPY, .bytes = area_of(OR_ZEROS(p->pCopy)) * OR_ZEROS(p->pCopy)->Depth, .copy_kind = COPY(PTOP)) \
    DRIVER(cuMemcpy3DPeerAsync, , _ptsz, COPY, .bytes = area_of(OR_ZEROS(p->pCopy)) * OR_ZEROS(p->pCopy)->Depth, .copy_kind = COPY(PTOP), .stream = p->hStream) \
    DRIVER(cuMemcpy3DBatchAsync, , _ptsz, COPY, .stream = p->hStream) \
    DRIVER(cuMemcpy3DBatchAsync, _v2, _ptsz, COPY, .stream = p->hStream) \
    DRIVER(cuMemcpyBatchAsync, , _ptsz, COPY, .bytes = sum_of(p->sizes, p->count), .stream = p->hStream) \
    DRIVER(cuMemcpyBatchAsync, _v2, _ptsz, COPY, .bytes = sum_of(p->sizes, p->count), .stream = p->hStream) \
    DRIVER(cuMemPrefetchAsync, , _ptsz, OTHER, .bytes = p->count, .stream = p->hStream) \
    DRIVER(cuMemPrefetchAsync, _v2, _ptsz, OTHER, .bytes = p->count, .stream = p->hStream) \
    \
    RUNTIME(cudaMemset, _v3020, _ptds, SET, (devPtr, value, count), .bytes = p->count) \
    RUNTIME(cudaMemsetAsync, _v3020, _ptsz, SET, (devPtr, value, count, stream), .bytes = p->count, .stream = p->stream) \
    RUNTIME(cudaMemset2D, _v3020, _ptds, SET, (devPtr, pitch, value, width, height), .bytes = p->width * p->height) \
    RUNTIME(cudaMemset2DAsync, _v3020, _ptsz, SET, (devPtr, pitch, value, width, height, stream), .bytes = p->width * p->height, .stream = p->stream) \
    RUNTIME(cudaMemset3D, _v3020, _ptds, SET, (pitchedDevPtr, value, extent), .bytes = volume_of(p->extent)) \
    RUNTIME(cudaMemset3DAsync, _v3020, _ptsz, SET, (pitchedDevPtr, value, extent, stream), .bytes = volume_of(p->extent), .stream = p->stream) \
    DRIVER(cuMemsetD8, _v2, _ptds, SET, .bytes = p->N) \
    DRIVER(cuMemsetD16, _v2, _ptds, SET, .bytes = 2 * p->N) \
    DRIVER(cuMemsetD32, _v2, _ptds, SET, .bytes = 4 * p->N) \
    DRIVER(cuMemsetD8Async, , _ptsz, SET, .bytes = p->N, .stream = p->hStream) \
    DRIVER(cuMemsetD16Async, , _ptsz, SET, .bytes = 2 * p->N, .stream = p->hStream) \
    DRIVER(cuMemsetD32Async, , _ptsz, SET, .bytes = 4 * p->N, .stream = p->hStream) \
    DRIVER(cuMemsetD2D8, _v2, _ptds, SET, .bytes = p->Width * p->Height) \
    DRIVER(cuMemsetD2D16, _v2, _ptds, SET, .bytes = 2 * p->Width * p->Height) \
    DRIVER(cuMemsetD2D32, _v2, _ptds, SET, .bytes = 4 * p->Width * p->Height) \
    DRIVER(cuMemsetD2D8Async, , _ptsz, SET, .bytes = p->Width * p->Height, .stream = p->hStream) \
    DRIVER(cuMemsetD2D16Async, , _ptsz, SET, .bytes = 2 * p->Width * p->Height, .stream = p->hStream) \
    DRIVER(cuMemsetD2D32Async, , _ptsz, SET, .bytes = 4 * p->Width * p->Height, .stream = p->hStream) \
    \
    RUNTIME(cudaMalloc, _v3020, , ALLOCATE, (devPtr, size), ALLOCATION(p->devPtr, p->size, DEVICE)) \
    RUNTIME(cudaMallocPitch, _v3020, , ALLOCATE, (devPtr, pitch, width, height), ALLOCATION(p->devPtr, p->height, DEVICE), .pitch_at = p->pitch) \
    RUNTIME(cudaMalloc3D, _v3020, , ALLOCATE, (pitchedDevPtr, extent), ALLOCATION(p->pitchedDevPtr, p->extent.height * p->extent.depth, DEVICE), .pitch_at = &OR_ZEROS(p->pitchedDevPtr)->pitch) \
    RUNTIME(cudaMallocManaged, _v6000, , ALLOCATE, (devPtr, size, flags), ALLOCATION(p->devPtr, p->size, MANAGED)) \
    RUNTIME(cudaMallocHost, _v3020, , ALLOCATE, (ptr, size), ALLOCATION(p->ptr, p->size, PINNED)) \
    RUNTIME(cudaHostAlloc, _v3020, , ALLOCATE, (pHost, size, flags), ALLOCATION(p->pHost, p->size, PINNED)) \
    RUNTIME(cudaMallocAsync, _v11020, _ptsz, ALLOCATE, (devPtr, size, hStream), ALLOCATION(p->devPtr, p->size, DEVICE), .pooled = true, .stream = p->hStream) \
    RUNTIME(cudaMallocFromPoolAsync, _v11020, _ptsz, ALLOCATE, (ptr, size, memPool, stream), ALLOCATION(p->ptr, p->size, DEVICE), .pooled = true, .stream = p->stream) \
    RUNTIME(cudaFree, _v3020, , FREE, (devPtr), .address = (uintptr_t)p->devPtr) \
    RUNTIME(cudaFreeHost, _v3020, , FREE, (ptr), .address = (uintptr_t)p->ptr) \
    RUNTIME(cudaFreeAsync, _v11020, _ptsz, FREE, (devPtr, hStream), .address = (uintptr_t)p->devPtr, .stream = p->hStream) \
    RUNTIME(cudaHostRegister, _v4000, , OTHER, (ptr, size, flags), .bytes = p->size) \
    RUNTIME(cudaHostUnregister, _v4000, , OTHER, (ptr), ) \
    RUNTIME(cudaMallocArray, _v3020, , OTHER, (array, desc, width, height, flags), ) \
    RUNTIME(cudaMalloc3DArray, _v3020, , OTHER, (array, desc, extent, flags), ) \
    RUNTIME(cudaFreeArray, _v3020, , OTHER, (array), ) \
    DRIVER(cuMemAlloc, _v2, , ALLOCATE, ALLOCATION(p->dptr, p->bytesize, DEVICE)) \
    DRIVER(cuMemAllocPitch, _v2, , ALLOCATE, ALLOCATION(p->dptr, p->Height, DEVICE), .pitch_at = p->pPitch) \
    DRIVER(cuMemAllocManaged, , , ALLOCATE, ALLOCATION(p->dptr, p->bytesize, MANAGED)) \
    DRIVER(cuMemAllocHost, _v2, , ALLOCATE, ALLOCATION(p->pp, p->bytesize, PINNED)) \
    DRIVER(cuMemHostAlloc, , , ALLOCATE, ALLOCATION(p->pp, p->bytesize, PINNED)) \
    DRIVER(cuMemAllocAsync, , _ptsz, ALLOCATE, ALLOCATION(p->dptr, p->bytesize, DEVICE), .pooled = true, .stream = p->hStream) \
    DRIVER(cuMemAllocFromPoolAsync, , _ptsz, ALLOCATE, ALLOCATION(p->dptr, p->bytesize, DEVICE), .pooled = true, .stream = p->hStream) \
    DRIVER(cuMemFree, _v2, , FREE, .address = p->dptr) \
    DRIVER(cuMemFreeHost, , , FREE, .address = (uintptr_t)p->p) \
    DRIVER(cuMemFreeAsync, , _ptsz, FREE, .address = p->dptr, .stream = p->hStream) \
    /* A handle is often released as soon as it is mapped, so the mapping is what holds memory. */ \
    DRIVER(cuMemCreate, , , OTHER, .bytes = p->size) \
    DRIVER(cuMemRelease, , , OTHER, ) \
    DRIVER(cuMemMap, , , ALLOCATE, ALLOCATION(NULL, p->size, DEVICE), .address = p->ptr) \
    DRIVER(cuMemUnmap, , , FREE, .address = p->ptr, .bytes = p->size) \
    DRIVER(cuMemSetAccess, , , OTHER, .bytes = p->size) \
    DRIVER(cuMemHostRegister, _v2, , OTHER, .bytes = p->bytesize) \
    DRIVER(cuMemHostUnregister, , , OTHER, ) \
    \
    RUNTIME(cudaDeviceSynchronize, _v3020, , OTHER, (), ) \
    RUNTIME(cudaStreamSynchronize, _v3020, _ptsz, OTHER, (stream), .stream = p->stream) \
    RUNTIME(cudaEventSynchronize, _v3020, , OTHER, (event), .event = p->event) \
    RUNTIME(cudaStreamWaitEvent, _v3020, _ptsz, OTHER, (stream, event, flags), .stream = p->stream, .event = p->event) \
    RUNTIME(cudaEventQuery, _v3020, , POLL, (event), .event = p->event) \
    RUNTIME(cudaStreamQuery, _v3020, _ptsz, POLL, (stream), .stream = p->stream) \
    DRIVER(cuCtxSynchronize, , , OTHER, ) \
    DRIVER(cuCtxSynchronize, _v2, , OTHER, ) \
    DRIVER(cuStreamSynchronize, , _ptsz, OTHER, .stream = p->hStream) \
    DRIVER(cuEventSynchronize, , , OTHER, .event = p->hEvent) \
    DRIVER(cuStreamWaitEvent, , _ptsz, OTHER, .stream = p->hStream, .event = p->hEvent) \
    DRIVER(cuStreamWaitValue32, _v2, _ptsz, OTHER, .stream = p->stream) \
    DRIVER(cuStreamWaitValue64, _v2, _ptsz, OTHER, .stream = p->stream) \
    DRIVER(cuStreamWriteValue32, _v2, _ptsz, OTHER, .stream = p->stream) \
    DRIVER(cuStreamWriteValue64, _v2, _ptsz, OTHER, .stream = p->stream) \
    DRIVER(cuStreamBatchMemOp, _v2, _ptsz, OTHER, .stream = p->stream) \
    DRIVER(cuEventQuery, , , POLL, .event = p->hEvent) \
    DRIVER(cuStreamQuery, , _ptsz, POLL, .stream = p->hStream) \
    \
    RUNTIME(cudaEventCreate, _v3020, , OTHER, (event), ) \
    RUNTIME(cudaEventCreateWithFlags, _v3020, , OTHER, (event, flags), ) \
    RUNTIME(cudaEventRecord, _v3020, _ptsz, OTHER, (event, stream), .stream = p->stream, .event = p->event) \
    RUNTIME(cudaEventRecordWithFlags, _v11010, _ptsz, OTHER, (event, stream, flags), .stream = p->stream, .event = p->event) \
    RUNTIME(cudaEventDestroy, _v3020, , OTHER, (event), ) \
    RUNTIME(cudaStreamCreate, _v3020, , OTHER, (pStream), NEW_STREAM(p->pStream, 0)) \
    RUNTIME(cudaStreamCreateWithFlags, _v5000, , OTHER, (pStream, flags), NEW_STREAM(p->pStream, p->flags)) \
    RUNTIME(cudaStreamCreateWithPriority, _v5050, , OTHER, (pStream, flags, priority), NEW_STREAM(p->pStream, p->flags)) \
    RUNTIME(cudaStreamDestroy, _v5050, , OTHER, (stream), .stream = p->stream) \
    DRIVER(cuEventCreate, , , OTHER, ) \
    DRIVER(cuEventRecord, , _ptsz, OTHER, .stream = p->hStream, .event = p->hEvent) \
    DRIVER(cuEventRecordWithFlags, , _ptsz, OTHER, .stream = p->hStream, .event = p->hEvent) \
    DRIVER(cuEventDestroy, _v2, , OTHER, ) \
    DRIVER(cuStreamCreate, , , OTHER, NEW_STREAM(p->phStream, p->Flags)) \
    DRIVER(cuStreamCreateWithPriority, , , OTHER, NEW_STREAM(p->phStream, p->flags)) \
    DRIVER(cuStreamDestroy, _v2, , OTHER, .stream = p->hStream) \
    \
    RUNTIME(cudaStreamBeginCapture, _v10000, _ptsz, BEGIN_CAPTURE, (stream, mode), .stream = p->stream) \
    RUNTIME(cudaStreamBeginCaptureToGraph, _v12030, _ptsz, BEGIN_CAPTURE, (stream, graph, dependencies, dependencyData, numDependencies, mode), .stream = p->stream) \
    RUNTIME(cudaStreamEndCapture, _v10000, _ptsz, END_CAPTURE, (stream, pGraph), .stream = p->stream) \
    RUNTIME(cudaGraphInstantiate, _v12000, , INSTANTIATE, (pGraphExec, graph, flags), ) \
    RUNTIME(cudaGraphInstantiateWithFlags, _v11040, , INSTANTIATE, (pGraphExec, graph, flags), ) \
    RUNTIME(cudaGraphInstantiateWithParams, _v12000, _ptsz, INSTANTIATE, (pGraphExec, graph, instantiateParams), ) \
    RUNTIME(cudaGraphExecUpdate, _v10020, , OTHER, (hGraphExec, hGraph, resultInfo), ) \
    RUNTIME(cudaGraphUpload, _v10000, _ptsz, OTHER, (graphExec, stream), .stream = p->stream) \
    RUNTIME(cudaGraphExecDestroy, _v10000, , OTHER, (graphExec), ) \
    RUNTIME(cudaGraphDestroy, _v10000, , OTHER, (graph), ) \
    DRIVER(cuStreamBeginCapture, _v2, _ptsz, BEGIN_CAPTURE, .stream = p->hStream) \
    DRIVER(cuStreamBeginCaptureToGraph, , _ptsz, BEGIN_CAPTURE, .stream = p->hStream) \
    DRIVER(cuStreamEndCapture, , _ptsz, END_CAPTURE, .stream = p->hStream) \
    DRIVER(cuGraphInstantiateWithFlags, , , INSTANTIATE, ) \
    DRIVER(cuGraphInstantiateWithParams, , _ptsz, INSTANTIATE, ) \
    DRIVER(cuGraphExecUpdate, _v2, , OTHER, ) \
    DRIVER(cuGraphUpload, , _ptsz, OTHER, .stream = p->hStream) \
    DRIVER(cuGraphExecDestroy, , , OTHER, ) \
    DRIVER(cuGraphDestroy, , , OTHER, ) \
    \
    DRIVER(cuModuleLoad, , , OTHER, ) \
    DRIVER(cuModuleLoadData, , , OTHER, ) \
    DRIVER(cuModuleLoadDataEx, , , OTHER, ) \
    DRIVER(cuModuleLoadFatBinary, , , OTHER, ) \
    DRIVER(cuLibraryLoadData, , , OTHER, ) \
    DRIVER(cuLibraryLoadFromFile, , , OTHER, ) \
    \
    RUNTIME(cudaProfilerStart, _v4000, , PROFILER_START, (), ) \
    RUNTIME(cudaProfilerStop, _v4000, , PROFILER_STOP, (), ) \
    RUNTIME(cudaDeviceReset, _v3020, , RESET, (), ) \
    DRIVER(cuProfilerStart, , , PROFILER_START, ) \
    DRIVER(cuProfilerStop, , , PROFILER_STOP, ) \
    DRIVER(cuDevicePrimaryCtxReset, _v2, , END_CONTEXT, ) \
    DRIVER(cuDevicePrimaryCtxRelease, _v2, , END_CONTEXT, ) \
    DRIVER(cuGreenCtxDestroy, , , END_CONTEXT, ) \
    DRIVER(cuCtxDestroy, _v2, , END_CONTEXT, )

/* Calls that are rare, obsolete, or newer than the headers that we build with: X(name, role). Only
 * CUPTI sees them. They are found by the names that it gives its callbacks, and have no details.
 * Other versions of the calls above are found in the same way. */
#define NAMED_CALLS(X) \
    X(cudaLaunch, KERNEL) \
    X(cudaLaunchCooperativeKernelMultiDevice, KERNEL) \
    X(cuLaunch, KERNEL) \
    X(cuLaunchGrid, KERNEL) \
    X(cuLaunchGridAsync, KERNEL) \
    X(cuLaunchCooperativeKernelMultiDevice, KERNEL) \
    X(cudaMemcpyToArray, COPY) \
    X(cudaMemcpyToArrayAsync, COPY) \
    X(cudaMemcpyFromArray, COPY) \
    X(cudaMemcpyFromArrayAsync, COPY) \
    X(cudaMemcpyArrayToArray, COPY) \
    X(cudaMemcpy2DArrayToArray, COPY) \
    X(cudaMemcpy3DBatchAsync, COPY) \
    X(cudaMemcpyWithAttributesAsync, COPY) \
    X(cudaMemcpy3DWithAttributesAsync, COPY) \
    X(cuMemcpyWithAttributesAsync, COPY) \
    X(cuMemcpy3DWithAttributesAsync, COPY) \
    X(cudaMemPrefetchBatchAsync, OTHER) \
    X(cuMemPrefetchBatchAsync, OTHER) \
    X(cudaMemDiscardBatchAsync, OTHER) \
    X(cuMemDiscardBatchAsync, OTHER) \
    X(cudaMemDiscardAndPrefetchBatchAsync, OTHER) \
    X(cuMemDiscardAndPrefetchBatchAsync, OTHER) \
    X(cudaSignalExternalSemaphoresAsync, OTHER) \
    X(cuSignalExternalSemaphoresAsync, OTHER) \
    X(cudaWaitExternalSemaphoresAsync, OTHER) \
    X(cuWaitExternalSemaphoresAsync, OTHER) \
    X(cudaMallocMipmappedArray, OTHER) \
    X(cudaFreeMipmappedArray, OTHER) \
    X(cuArrayCreate, OTHER) \
    X(cuArray3DCreate, OTHER) \
    X(cuArrayDestroy, OTHER) \
    X(cuMipmappedArrayCreate, OTHER) \
    X(cuMipmappedArrayDestroy, OTHER) \
    X(cudaThreadSynchronize, OTHER) \
    X(cudaExecutionCtxSynchronize, OTHER) \
    X(cudaExecutionCtxWaitEvent, OTHER) \
    X(cuCtxWaitEvent, OTHER) \
    X(cuGreenCtxWaitEvent, OTHER) \
    X(cudaStreamBeginRecaptureToGraph, BEGIN_CAPTURE) \
    X(cuStreamBeginRecaptureToGraph, BEGIN_CAPTURE) \
    X(cuGraphInstantiate, INSTANTIATE) \
    X(cudaExecutionCtxDestroy, END_CONTEXT)
/* clang-format on */

#define AS_CALL_ID(name, version, ...) CALL_##name##version,
#define AS_NAMED_CALL_ID(name, role) CALL_##name,
enum call_id {
    TRACED_CALLS(AS_CALL_ID, AS_CALL_ID, AS_CALL_ID, AS_CALL_ID) NAMED_CALLS(AS_NAMED_CALL_ID) CALLS
};

/* Those from ROLE_ALLOCATE on matter to later windows, and are followed outside them too. */
enum call_role {
    ROLE_OTHER,
    ROLE_KERNEL,
    ROLE_GRAPH,
    ROLE_COPY,
    ROLE_SET,
    ROLE_POLL,
    ROLE_INSTANTIATE,
    ROLE_ALLOCATE,
    ROLE_FREE,
    ROLE_RESET,
    ROLE_END_CONTEXT,
    ROLE_BEGIN_CAPTURE,
    ROLE_END_CAPTURE,
    ROLE_PROFILER_START,
    ROLE_PROFILER_STOP,
};

struct call_spec {
    const char *symbol;
    uint8_t role;
    uint8_t is_driver;
};

extern const struct call_spec call_specs[CALLS];

/* The name that users know: __cudaLaunchKernel is what <<<>>> compiles cudaLaunchKernel to. */
static inline const char *call_name(enum call_id id)
{
    const char *symbol = call_specs[id].symbol;
    return *symbol == '_' ? symbol + 2 : symbol;
}

static inline bool call_gives_gpu_work(enum call_id id)
{
    return call_specs[id].role >= ROLE_KERNEL && call_specs[id].role <= ROLE_SET;
}
