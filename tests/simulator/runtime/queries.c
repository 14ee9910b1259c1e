/* What frameworks ask about devices, kernels, pointers and captures. */
#include "runtime.h"

#include <stddef.h>
#include <string.h>

/* Devices */

#if SIM_CUDA_MAJOR >= 13
typedef struct cudaDeviceProp device_properties;
#else
/* CUDA 12's layout, as far as it is filled in. */
typedef struct {
    char name[256];
    cudaUUID_t uuid;
    char luid_and_mask[12];
    size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize;
    size_t memPitch;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
    size_t totalConstMem;
    int major, minor;
    size_t texture_alignments[2];
    int deviceOverlap, multiProcessorCount, modes_and_texture_limits[44];
    size_t surfaceAlignment;
    int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver;
    int asyncEngineCount, unifiedAddressing, memoryClockRate, memoryBusWidth, l2CacheSize;
    int persistingL2CacheMaxSize, maxThreadsPerMultiProcessor, priority_and_cache_features[3];
    size_t sharedMemPerMultiprocessor;
    int regsPerMultiprocessor, memory_features[9], cooperativeLaunch, cooperativeMultiDeviceLaunch;
    size_t sharedMemPerBlockOptin;
    int paging_features[2], maxBlocksPerMultiProcessor;
} device_properties;
#endif

static int device_attribute(const struct driver_api *cu, int device, CUdevice_attribute attribute)
{
    int value = 0;
    cu->cuDeviceGetAttribute(&value, attribute, device);
    return value;
}

RUNTIME_CALL(cudaGetDeviceProperties, v12000, (struct cudaDeviceProp * properties, int device),
             (properties, device))
{
    struct sim_device description;
    if (!sim_driver->describe_device(device, &description))
        return cudaErrorInvalidDevice;
#define GET(name) device_attribute(cu, device, CU_DEVICE_ATTRIBUTE_##name)
    device_properties filled = {
        .uuid = description.uuid,
        .totalGlobalMem = description.memory_bytes,
        .multiProcessorCount = (int)description.multiprocessors,
        .major = (int)description.major,
        .minor = (int)description.minor,
        .warpSize = GET(WARP_SIZE),
        .maxThreadsPerBlock = GET(MAX_THREADS_PER_BLOCK),
        .maxThreadsDim = {GET(MAX_BLOCK_DIM_X), GET(MAX_BLOCK_DIM_Y), GET(MAX_BLOCK_DIM_Z)},
        .maxGridSize = {GET(MAX_GRID_DIM_X), GET(MAX_GRID_DIM_Y), GET(MAX_GRID_DIM_Z)},
        .maxThreadsPerMultiProcessor = GET(MAX_THREADS_PER_MULTIPROCESSOR),
        .maxBlocksPerMultiProcessor = GET(MAX_BLOCKS_PER_MULTIPROCESSOR),
        .regsPerBlock = GET(MAX_REGISTERS_PER_BLOCK),
        .regsPerMultiprocessor = GET(MAX_REGISTERS_PER_MULTIPROCESSOR),
        .sharedMemPerBlock = GET(MAX_SHARED_MEMORY_PER_BLOCK),
        .sharedMemPerBlockOptin = GET(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .sharedMemPerMultiprocessor = GET(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
        .l2CacheSize = GET(L2_CACHE_SIZE),
        .memoryBusWidth = GET(GLOBAL_MEMORY_BUS_WIDTH),
        .pciBusID = GET(PCI_BUS_ID),
        .unifiedAddressing = GET(UNIFIED_ADDRESSING),
        .cooperativeLaunch = GET(COOPERATIVE_LAUNCH),
    };
    memcpy(filled.name, description.name, sizeof description.name);
    memcpy(properties, &filled, sizeof filled);
    return cudaSuccess;
}

/* The two APIs number their attributes alike. */
RUNTIME_CALL(cudaDeviceGetAttribute, v5000, (int *value, enum cudaDeviceAttr attribute, int device),
             (value, attribute, device))
{
    return cu->cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device);
}

RUNTIME_CALL(cudaDeviceCanAccessPeer, v4000, (int *can, int device, int peer), (can, device, peer))
{
    return cu->cuDeviceCanAccessPeer(can, device, peer);
}

/* Peer copies work with or without it. */
RUNTIME_CALL(cudaDeviceEnablePeerAccess, v4000, (int peer, unsigned flags), (peer, flags))
{
    (void)cu;
    struct sim_device description;
    if (flags)
        return cudaErrorInvalidValue;
    return sim_driver->describe_device(peer, &description) ? cudaSuccess : cudaErrorInvalidDevice;
}

RUNTIME_CALL(cudaDeviceGetPCIBusId, v4010, (char *text, int size, int device), (text, size, device))
{
    int bus = 0;
    CUresult result = cu->cuDeviceGetAttribute(&bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device);
    snprintf(text, size, "0000:%02x:00.0", bus);
    return result;
}

RUNTIME_CALL(cudaDeviceGetStreamPriorityRange, v5050, (int *least, int *greatest),
             (least, greatest))
{
    return cu->cuCtxGetStreamPriorityRange(least, greatest);
}

RUNTIME_CALL(cudaGetDriverEntryPointByVersion, v12050,
             (const char *name, void **address, unsigned version, unsigned long long flags,
              enum cudaDriverEntryPointQueryResult *status),
             (name, address, version, flags, status))
{
    return cu->cuGetProcAddress_v2(name, address, (int)version, flags,
                                   (CUdriverProcAddressQueryResult *)status);
}

/* Memory */

RUNTIME_CALL(cudaMemGetInfo, v3020, (size_t * available, size_t *total), (available, total))
{
    return cu->cuMemGetInfo_v2(available, total);
}

RUNTIME_CALL(cudaPointerGetAttributes, v4000,
             (struct cudaPointerAttributes * attributes, const void *pointer),
             (attributes, pointer))
{
    CUdeviceptr address = (CUdeviceptr)pointer;
    unsigned type = 0, managed = 0;
    /* CUDA 12's struct ends before the reserved words. */
    memset(attributes, 0, offsetof(struct cudaPointerAttributes, reserved));
    attributes->device = cudaInvalidDeviceId;
    if (cu->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address))
        return cudaSuccess; /* unregistered host memory */

    cu->cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
    attributes->type = managed ? cudaMemoryTypeManaged : (enum cudaMemoryType)type;
    attributes->devicePointer = (void *)pointer;
    attributes->hostPointer = attributes->type == cudaMemoryTypeDevice ? NULL : (void *)pointer;
    return cu->cuPointerGetAttribute(&attributes->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                     address);
}

/* Kernels */

static int function_attribute(const struct driver_api *cu, const void *kernel,
                              CUfunction_attribute attribute)
{
    int value = 0;
    cu->cuFuncGetAttribute(&value, attribute, runtime_function(kernel));
    return value;
}

RUNTIME_CALL(cudaFuncGetAttributes, v3020,
             (struct cudaFuncAttributes * attributes, const void *kernel), (attributes, kernel))
{
    *attributes = (struct cudaFuncAttributes){
        .sharedSizeBytes = function_attribute(cu, kernel, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
        .maxThreadsPerBlock =
            function_attribute(cu, kernel, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        .numRegs = function_attribute(cu, kernel, CU_FUNC_ATTRIBUTE_NUM_REGS),
        .ptxVersion = function_attribute(cu, kernel, CU_FUNC_ATTRIBUTE_PTX_VERSION),
        .binaryVersion = function_attribute(cu, kernel, CU_FUNC_ATTRIBUTE_BINARY_VERSION),
    };
    return cudaSuccess;
}

RUNTIME_CALL(cudaFuncSetAttribute, v9000,
             (const void *kernel, enum cudaFuncAttribute attribute, int value),
             (kernel, attribute, value))
{
    return cu->cuFuncSetAttribute(runtime_function(kernel), (CUfunction_attribute)attribute, value);
}

RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor, v6050,
             (int *blocks, const void *kernel, int threads, size_t shared),
             (blocks, kernel, threads, shared))
{
    return cu->cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, runtime_function(kernel),
                                                           threads, shared);
}

RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, v7000,
             (int *blocks, const void *kernel, int threads, size_t shared, unsigned flags),
             (blocks, kernel, threads, shared, flags))
{
    (void)flags;
    return run_cudaOccupancyMaxActiveBlocksPerMultiprocessor(cu, blocks, kernel, threads, shared);
}

/* Streams and graphs */

RUNTIME_STREAM_CALL(cudaStreamGetPriority, v5050, _ptsz, v7000,
                    (cudaStream_t stream, int *priority), (stream, priority))
{
    return cu->cuStreamGetPriority(stream, priority);
}

RUNTIME_STREAM_CALL(cudaStreamIsCapturing, v10000, _ptsz, v10000,
                    (cudaStream_t stream, enum cudaStreamCaptureStatus *status), (stream, status))
{
    return cu->cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status);
}

RUNTIME_CALL(cudaThreadExchangeStreamCaptureMode, v10010, (enum cudaStreamCaptureMode * mode),
             (mode))
{
    return cu->cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode);
}

RUNTIME_CALL(cudaGraphGetNodes, v10000, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
             (graph, nodes, count))
{
    return cu->cuGraphGetNodes(graph, nodes, count);
}

#if SIM_CUDA_MAJOR >= 13
RUNTIME_STREAM_CALL(cudaStreamGetCaptureInfo, v12030, _ptsz, v12030,
                    (cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                     unsigned long long *id, cudaGraph_t *graph,
                     const cudaGraphNode_t **dependencies, const cudaGraphEdgeData **edges,
                     size_t *count),
                    (stream, status, id, graph, dependencies, edges, count))
{
    return cu->cuStreamGetCaptureInfo_v3(stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id,
                                         graph, dependencies, (const CUgraphEdgeData **)edges,
                                         count);
}
#else
EXPORT __typeof__(cudaGetDeviceProperties) cudaGetDeviceProperties_v2
    __attribute__((alias("cudaGetDeviceProperties")));

/* CUDA 13's headers no longer have this call's parameter struct. */
typedef struct {
    cudaStream_t stream;
    void *status, *id, *graph, *dependencies, *count;
} cudaStreamGetCaptureInfo_v2_v11030_params, cudaStreamGetCaptureInfo_v2_ptsz_v11030_params;

RUNTIME_STREAM_CALL(cudaStreamGetCaptureInfo_v2, v11030, _ptsz, v11030,
                    (cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                     unsigned long long *id, cudaGraph_t *graph,
                     const cudaGraphNode_t **dependencies, size_t *count),
                    (stream, status, id, graph, dependencies, count))
{
    return cu->cuStreamGetCaptureInfo_v3(stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id,
                                         graph, dependencies, NULL, count);
}
#endif
