/* driver_api [LAUNCHES]: uses only the driver API, through dlsym as Triton and XLA do. It makes
 * LAUNCHES (100) plain launches, one extended and one cooperative. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define STRING(text) #text

/* Calls a driver function by the versioned name that cuda.h gives it, and exits on failure. */
#define CALL(function, ...) \
    check(((__typeof__(function) *)find(STRING(function)))(__VA_ARGS__), #function)

enum {
    BYTES = 4096,
    GRANULE = 2 << 20
};

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                          ".visible .entry jit_kernel() { ret; }\n"
                          ".visible .entry jit_extended() { ret; }\n"
                          ".visible .entry jit_cooperative() { ret; }\n";

static void *find(const char *name)
{
    static void *library;
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        fprintf(stderr, "driver_api: %s\n", dlerror());
        exit(1);
    }
    return function;
}

static void check(CUresult result, const char *name)
{
    if (result == CUDA_SUCCESS)
        return;
    fprintf(stderr, "driver_api: %s failed with error %d\n", name, result);
    exit(1);
}

__attribute__((noinline)) static void launch_kernels(long launches, CUstream stream)
{
    CUmodule module = NULL;
    CUfunction plain = NULL, extended = NULL, cooperative = NULL;
    CALL(cuModuleLoadData, &module, ptx);
    CALL(cuModuleGetFunction, &plain, module, "jit_kernel");
    CALL(cuModuleGetFunction, &extended, module, "jit_extended");
    CALL(cuModuleGetFunction, &cooperative, module, "jit_cooperative");

    for (long i = 0; i < launches; i++)
        CALL(cuLaunchKernel, plain, 64, 1, 1, 128, 1, 1, 0, stream, NULL, NULL);
    CUlaunchConfig config = {2, 3, 4, 32, 2, 1, 512, stream, NULL, 0};
    CALL(cuLaunchKernelEx, &config, extended, NULL, NULL);
    CALL(cuLaunchCooperativeKernel, cooperative, 4, 1, 1, 32, 1, 1, 0, stream, NULL);
    CALL(cuStreamSynchronize, stream);
    CALL(cuModuleUnload, module);
}

__attribute__((noinline)) static void move_data(CUstream stream)
{
    static char pageable[BYTES];
    CUdeviceptr data = 0;
    void *pinned = NULL;
    CALL(cuMemAlloc, &data, BYTES);
    CALL(cuMemAllocHost, &pinned, BYTES);
    CALL(cuMemcpyHtoD, data, pageable, BYTES);
    CALL(cuMemsetD32Async, data, 7, BYTES / 4, stream);
    CALL(cuMemcpyDtoHAsync, pinned, data, BYTES, stream);
    CALL(cuStreamSynchronize, stream);
    CALL(cuMemFreeHost, pinned);
    CALL(cuMemFree, data);
}

__attribute__((noinline)) static void map_memory(CUdevice device)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory = 0;
    CUdeviceptr address = 0;
    CALL(cuMemAddressReserve, &address, GRANULE, 0, 0, 0);
    CALL(cuMemCreate, &memory, GRANULE, &properties, 0);
    CALL(cuMemMap, address, GRANULE, 0, memory, 0);
    CALL(cuMemSetAccess, address, GRANULE, &access, 1);
    CALL(cuMemUnmap, address, GRANULE);
    CALL(cuMemRelease, memory);
    CALL(cuMemAddressFree, address, GRANULE);
}

int main(int argc, char **argv)
{
    long launches = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    CUdevice device = 0;
    CUcontext context = NULL;
    CUstream stream = NULL;
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT);

    launch_kernels(launches, stream);
    move_data(stream);
    map_memory(device);

    CALL(cuStreamDestroy, stream);
    printf("launches %ld\n", launches + 2);
    return 0;
}
