/* Allocation. Device memory is only addresses, above any that the host can map, with the device's
 * number in the top bits. Pinned and managed memory is real, since programs touch it. */
#include "driver.h"

enum {
    DEVICE_SHIFT = 52,
    ALIGNMENT = 512,
    MALLOC_COST_NS = 90000,
    FREE_COST_NS = 60000
};

struct allocation {
    CUdeviceptr address;
    size_t size;
    CUpti_ActivityMemoryKind kind;
    bool owns_host_memory;
    uint32_t context; /* of device memory */
};

static gint compare_ranges(gconstpointer left, gconstpointer right, gpointer unused G_GNUC_UNUSED)
{
    const struct allocation *a = left, *b = right;
    return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address;
}

static GTree *allocations(void)
{
    static GTree *tree;
    if (!tree)
        tree = g_tree_new_full(compare_ranges, NULL, g_free, NULL);
    return tree;
}

static struct allocation *allocation_at(CUdeviceptr address)
{
    return g_tree_lookup(allocations(), &(struct allocation){.address = address, .size = 1});
}

static void remember(struct allocation allocation)
{
    struct allocation *copy = g_memdup2(&allocation, sizeof allocation);
    g_tree_replace(allocations(), copy, copy);
}

static CUcontext owner_of(CUdeviceptr address)
{
    uint64_t number = address >> DEVICE_SHIFT;
    return number && number <= MAX_DEVICES ? context_of_device(number - 1) : NULL;
}

struct sim_place place_of(CUdeviceptr address)
{
    LOCK_MACHINE();
    CUcontext owner = owner_of(address);
    if (owner)
        return (struct sim_place){CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, owner->device, owner->id};
    const struct allocation *known = allocation_at(address);
    return (struct sim_place){.kind = known ? known->kind : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE};
}

static CUresult allocate_addresses(CUdeviceptr *address, size_t size, bool backed)
{
    CUcontext context = current_context();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!size)
        return CUDA_ERROR_INVALID_VALUE;
    LOCK_MACHINE();
    if (backed && size > DEVICE_MEMORY_BYTES - context->used_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;

    *address = ((CUdeviceptr)(context->device + 1) << DEVICE_SHIFT) + context->next_offset;
    context->next_offset += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    context->used_bytes += backed ? size : 0;
    remember((struct allocation){*address, size, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                                 .context = backed ? context->id : 0});
    return CUDA_SUCCESS;
}

static CUresult allocate_on_host(void **pointer, size_t size, CUpti_ActivityMemoryKind kind)
{
    if (!size)
        return CUDA_ERROR_INVALID_VALUE;
    *pointer = g_try_malloc0(size);
    if (!*pointer)
        return CUDA_ERROR_OUT_OF_MEMORY;
    host_cost(MALLOC_COST_NS + size / 4);
    LOCK_MACHINE();
    remember((struct allocation){(uintptr_t)*pointer, size, kind, .owns_host_memory = true});
    return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address)
{
    LOCK_MACHINE();
    struct allocation *allocation = allocation_at(address);
    if (!allocation || allocation->address != address)
        return CUDA_ERROR_INVALID_VALUE;

    CUcontext owner = owner_of(address);
    if (owner && owner->id == allocation->context)
        owner->used_bytes -= allocation->size;
    if (allocation->owns_host_memory)
        g_free(GSIZE_TO_POINTER(address));
    g_tree_remove(allocations(), allocation);
    return CUDA_SUCCESS;
}

/* Freeing waits for the whole device, which is what makes it costly in a loop. */
static CUresult release_when_idle(CUdeviceptr address)
{
    CUresult result = synchronize_context(current_context());
    host_cost(FREE_COST_NS);
    return result ? result : release(address);
}

DRIVER_CALL(cuMemAlloc_v2, (CUdeviceptr * address, size_t size), (address, size))
{
    host_cost(MALLOC_COST_NS);
    return allocate_addresses(address, size, true);
}

DRIVER_CALL(cuMemFree_v2, (CUdeviceptr address), (address))
{
    return release_when_idle(address);
}

DRIVER_STREAM_CALL(cuMemAllocAsync, _ptsz, (CUdeviceptr * address, size_t size, CUstream stream),
                   (address, size, stream))
{
    (void)stream;
    return allocate_addresses(address, size, true);
}

DRIVER_STREAM_CALL(cuMemFreeAsync, _ptsz, (CUdeviceptr address, CUstream stream), (address, stream))
{
    (void)stream;
    return release(address);
}

DRIVER_CALL(cuMemAllocManaged, (CUdeviceptr * address, size_t size, unsigned flags),
            (address, size, flags))
{
    (void)flags;
    void *pointer = NULL;
    CUresult result = allocate_on_host(&pointer, size, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED);
    *address = (uintptr_t)pointer;
    return result;
}

DRIVER_CALL(cuMemAllocHost_v2, (void **pointer, size_t size), (pointer, size))
{
    return allocate_on_host(pointer, size, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
}

DRIVER_CALL(cuMemHostAlloc, (void **pointer, size_t size, unsigned flags), (pointer, size, flags))
{
    (void)flags;
    return allocate_on_host(pointer, size, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
}

DRIVER_CALL(cuMemFreeHost, (void *pointer), (pointer))
{
    return release_when_idle((uintptr_t)pointer);
}

DRIVER_CALL(cuMemHostRegister_v2, (void *pointer, size_t size, unsigned flags),
            (pointer, size, flags))
{
    (void)flags;
    struct allocation range = {(uintptr_t)pointer, size, .kind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED};
    if (!pointer || !size)
        return CUDA_ERROR_INVALID_VALUE;
    LOCK_MACHINE();
    if (g_tree_lookup(allocations(), &range))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    remember(range);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemHostUnregister, (void *pointer), (pointer))
{
    return release((uintptr_t)pointer);
}

/* Virtual memory management: handles and ranges are checked, and nothing more is kept. */

static CUresult check_reserved(CUdeviceptr address, size_t size)
{
    LOCK_MACHINE();
    const struct allocation *range = allocation_at(address);
    return range && address + size <= range->address + range->size ? CUDA_SUCCESS
                                                                   : CUDA_ERROR_INVALID_VALUE;
}

static bool is_physical_memory(CUmemGenericAllocationHandle handle)
{
    LOCK_MACHINE();
    return handle_is(GSIZE_TO_POINTER(handle), PHYSICAL_MEMORY);
}

DRIVER_CALL(cuMemAddressReserve,
            (CUdeviceptr * address, size_t size, size_t alignment, CUdeviceptr hint,
             unsigned long long flags),
            (address, size, alignment, hint, flags))
{
    (void)alignment, (void)hint;
    return flags ? CUDA_ERROR_INVALID_VALUE : allocate_addresses(address, size, false);
}

DRIVER_CALL(cuMemAddressFree, (CUdeviceptr address, size_t size), (address, size))
{
    CUresult result = check_reserved(address, size);
    return result ? result : release(address);
}

DRIVER_CALL(cuMemCreate,
            (CUmemGenericAllocationHandle * handle, size_t size,
             const CUmemAllocationProp *properties, unsigned long long flags),
            (handle, size, properties, flags))
{
    if (!size || !properties || flags)
        return CUDA_ERROR_INVALID_VALUE;
    host_cost(MALLOC_COST_NS);
    LOCK_MACHINE();
    *handle = (uintptr_t)handle_new(PHYSICAL_MEMORY, 1);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemRelease, (CUmemGenericAllocationHandle handle), (handle))
{
    LOCK_MACHINE();
    return handle_free(GSIZE_TO_POINTER(handle), PHYSICAL_MEMORY) ? CUDA_SUCCESS
                                                                  : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_CALL(cuMemMap,
            (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags),
            (address, size, offset, handle, flags))
{
    if (offset || flags || !is_physical_memory(handle))
        return CUDA_ERROR_INVALID_VALUE;
    return check_reserved(address, size);
}

DRIVER_CALL(cuMemUnmap, (CUdeviceptr address, size_t size), (address, size))
{
    return check_reserved(address, size);
}

DRIVER_CALL(cuMemSetAccess,
            (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count),
            (address, size, access, count))
{
    return access && count ? check_reserved(address, size) : CUDA_ERROR_INVALID_VALUE;
}
