/* Devices and their primary contexts. */
#include "driver.h"

#include <string.h>

static struct CUctx_st contexts[MAX_DEVICES];
static _Atomic uint32_t contexts_made;
static __thread CUcontext bound;

/* Read once, as a driver does: otherwise each launch would pay for the environment's length. */
static int device_count(void)
{
    static _Atomic int count = -1;

    if (count < 0)
        count = (int)MIN(sim_setting("CUDA_SIM_DEVICES", 2), MAX_DEVICES);
    return count;
}

bool is_device(CUdevice device)
{
    return device >= 0 && device < device_count();
}

bool describe_device(int index, struct sim_device *device)
{
    if (!is_device(index))
        return false;
    bool hopper = sim_setting("CUDA_SIM_HOPPER", 0);
    *device = (struct sim_device){.name = "GPU (simulated)",
                                  .uuid = {"simulated GPU"},
                                  .memory_bytes = DEVICE_MEMORY_BYTES,
                                  .multiprocessors = hopper ? 132 : 108,
                                  .major = hopper ? 9 : 8};
    device->uuid.bytes[15] = (char)(sim_setting("CUDA_SIM_FIRST_GPU", 0) + index);
    return true;
}

CUcontext current_context(void)
{
    return bound && bound->id ? bound : NULL;
}

CUcontext context_of_device(uint32_t device)
{
    return &contexts[device];
}

int unbound_device(void)
{
    if (current_context())
        return -1;
    return bound ? (int)bound->device : 0;
}

bool has_contexts(void)
{
    return contexts_made > 0;
}

static uint64_t context_tail(CUcontext context)
{
    LOCK_MACHINE();
    return context->tail;
}

CUresult synchronize_context(CUcontext context)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    backlog_finish();
    wait_until(context_tail(context));
    return CUDA_SUCCESS;
}

/* Returns whether the context had to be created. */
static bool retain_context(CUdevice device)
{
    LOCK_MACHINE();
    CUcontext context = &contexts[device];
    context->references++;
    if (context->id)
        return false;
    context->device = device;
    context->used_bytes = 0;
    stream_init(&context->legacy, context, true);
    context->id = ++contexts_made;
    return true;
}

static bool release_last_reference(CUcontext context)
{
    LOCK_MACHINE();
    return context->references && --context->references == 0;
}

static void destroy_context(CUcontext context)
{
    if (!context->id)
        return;
    synchronize_context(context);
    report_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
    report_context_destroyed(atomic_exchange(&context->id, 0));
}

DRIVER_CALL(cuDeviceGetCount, (int *count), (count))
{
    *count = device_count();
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuDeviceGet, (CUdevice * device, int ordinal), (device, ordinal))
{
    *device = ordinal;
    return is_device(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

DRIVER_CALL(cuDeviceGetName, (char *name, int size, CUdevice device), (name, size, device))
{
    struct sim_device description;
    if (!describe_device(device, &description))
        return CUDA_ERROR_INVALID_DEVICE;
    g_strlcpy(name, description.name, size);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), (context, device))
{
    if (!is_device(device))
        return device_count() ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_NO_DEVICE;
    *context = &contexts[device];
    if (retain_context(device))
        report_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, *context, NULL);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuDevicePrimaryCtxRelease_v2, (CUdevice device), (device))
{
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    if (release_last_reference(&contexts[device]))
        destroy_context(&contexts[device]);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuDevicePrimaryCtxReset_v2, (CUdevice device), (device))
{
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    destroy_context(&contexts[device]);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active),
            (device, flags, active))
{
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *flags = 0;
    *active = contexts[device].id != 0;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxSetCurrent, (CUcontext context), (context))
{
    bound = context;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxGetCurrent, (CUcontext * context), (context))
{
    *context = bound;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuCtxGetDevice, (CUdevice * device), (device))
{
    if (!bound)
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = (CUdevice)bound->device;
    return CUDA_SUCCESS;
}

DRIVER_CALL_VOID(cuCtxSynchronize)
{
    return synchronize_context(current_context());
}

DRIVER_CALL(cuCtxSynchronize_v2, (CUcontext context), (context))
{
    return synchronize_context(context ? context : current_context());
}
