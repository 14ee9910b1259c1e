/* What frameworks ask about devices, kernels and pointers before they launch. */
#include "driver.h"

enum {
    BLOCK_THREADS = 1024,
    MULTIPROCESSOR_THREADS = 2048,
    MULTIPROCESSOR_BLOCKS = 32,
    PLAIN_SHARED_BYTES = 48 << 10,
    MAPPING_GRANULARITY = 2 << 20
};

/* Sized like an A100 or an H100. -1 for an attribute that is not simulated. */
static int device_attribute(const struct sim_device *device, CUdevice index,
                            CUdevice_attribute attribute)
{
    bool hopper = device->major >= 9;
    int shared_bytes = (hopper ? 228 : 164) << 10;
    const struct {
        CUdevice_attribute attribute;
        int value;
    } known[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, (int)device->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, (int)device->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, (int)device->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, hopper ? 1980000 : 1410000},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, hopper ? 2619000 : 1593000},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, (hopper ? 50 : 40) << 20},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, BLOCK_THREADS},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, MULTIPROCESSOR_THREADS},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, MULTIPROCESSOR_BLOCKS},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, BLOCK_THREADS},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, BLOCK_THREADS},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, UINT16_MAX},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, UINT16_MAX},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 1 << 16},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 1 << 16},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, PLAIN_SHARED_BYTES},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_bytes - 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_bytes},
        {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0},
        {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, index + 1},
        {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
        {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 0},
        {CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (known[i].attribute == attribute)
            return known[i].value;
    }
    return -1;
}

_Noreturn static void unsimulated_attribute(const char *call, int attribute)
{
    sim_unsimulated(g_strdup_printf("attribute %d of %s", attribute, call));
}

DRIVER_CALL(cuDeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device),
            (value, attribute, device))
{
    struct sim_device description;
    if (!describe_device(device, &description))
        return CUDA_ERROR_INVALID_DEVICE;
    *value = device_attribute(&description, device, attribute);
    if (*value < 0)
        unsimulated_attribute("cuDeviceGetAttribute", attribute);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer), (can, device, peer))
{
    *can = device != peer;
    return is_device(device) && is_device(peer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

DRIVER_CALL(cuCtxGetStreamPriorityRange, (int *least, int *greatest), (least, greatest))
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemGetInfo_v2, (size_t * available, size_t *total), (available, total))
{
    CUcontext context = current_context();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    LOCK_MACHINE();
    *total = DEVICE_MEMORY_BYTES;
    *available = DEVICE_MEMORY_BYTES - context->used_bytes;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemGetAllocationGranularity,
            (size_t * granularity, const CUmemAllocationProp *properties,
             CUmemAllocationGranularity_flags option),
            (granularity, properties, option))
{
    (void)option;
    *granularity = MAPPING_GRANULARITY;
    return properties ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_CALL(cuPointerGetAttribute,
            (void *value, CUpointer_attribute attribute, CUdeviceptr address),
            (value, attribute, address))
{
    struct sim_place place = place_of(address);
    if (place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
        return CUDA_ERROR_INVALID_VALUE;

    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = address;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = (int)place.device;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = place.kind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED ? CU_MEMORYTYPE_HOST
                                                                             : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    default:
        unsimulated_attribute("cuPointerGetAttribute", attribute);
    }
}

DRIVER_CALL(cuFuncGetAttribute, (int *value, CUfunction_attribute attribute, CUfunction function),
            (value, attribute, function))
{
    struct sim_device device;
    if (!function || !describe_device(0, &device))
        return CUDA_ERROR_INVALID_HANDLE;

    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = BLOCK_THREADS;
        return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        *value = (int)function->static_shared;
        return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        *value = function->registers;
        return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        *value = 0;
        return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        *value = (int)(10 * device.major + device.minor);
        return CUDA_SUCCESS;
    default:
        unsimulated_attribute("cuFuncGetAttribute", attribute);
    }
}

/* No launch is refused for its shared memory, so these two have nothing to keep. */
DRIVER_CALL(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute attribute, int value),
            (function, attribute, value))
{
    (void)attribute, (void)value;
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_CALL(cuFuncSetCacheConfig, (CUfunction function, CUfunc_cache config), (function, config))
{
    (void)config;
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor,
            (int *blocks, CUfunction function, int threads, size_t shared),
            (blocks, function, threads, shared))
{
    (void)shared;
    if (!function || threads <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    *blocks = MIN(MULTIPROCESSOR_THREADS / threads, MULTIPROCESSOR_BLOCKS);
    return CUDA_SUCCESS;
}

/* The error log stays empty. These fire no callbacks, and work before cuInit(). */
EXPORT CUresult cuLogsRegisterCallback(CUlogsCallback callback, void *data G_GNUC_UNUSED,
                                       CUlogsCallbackHandle *handle)
{
    if (handle)
        *handle = (CUlogsCallbackHandle)callback;
    return callback ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

EXPORT CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle)
{
    return handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Fires no callback, like the runtime's. */
EXPORT CUresult cuGetErrorString(CUresult error, const char **text)
{
    g_autofree char *number = g_strdup_printf("error %d from the simulated driver", error);
    *text = g_intern_string(number);
    return CUDA_SUCCESS;
}
