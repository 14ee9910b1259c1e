/* What nvcc's generated code calls, and the launches. */
#include "runtime.h"

#include <pthread.h>
#include <search.h>
#include <string.h>

/* Never freed: programs keep handles in statics, and launch from their last destructors. */
struct CUkern_st {
    char *name;
    CUfunction _Atomic function;
};

/* A kernel is known by its host function's address, and by its own. */
struct alias {
    const void *address;
    cudaKernel_t kernel;
};

struct configuration {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
};

static pthread_mutex_t aliases_lock = PTHREAD_MUTEX_INITIALIZER;
static void *aliases;

/* A stack, since a launch's arguments may themselves launch. */
static __thread struct configuration configurations[4];
static __thread size_t configuration_count;

static void lock_aliases(void)
{
    pthread_mutex_lock(&aliases_lock);
}

static void unlock_aliases(void)
{
    pthread_mutex_unlock(&aliases_lock);
}

__attribute__((constructor)) static void keep_aliases_across_fork(void)
{
    pthread_atfork(lock_aliases, unlock_aliases, unlock_aliases);
}

static int compare_aliases(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct alias *)left)->address;
    uintptr_t b = (uintptr_t)((const struct alias *)right)->address;
    return (a > b) - (a < b);
}

/* A later library may reuse the address of one that was closed, so the newest name wins. */
static void add_alias(const void *address, cudaKernel_t kernel)
{
    struct alias *alias = malloc(sizeof *alias);
    if (!alias)
        abort();
    alias->address = address;

    lock_aliases();
    struct alias *kept = *(struct alias **)tsearch(alias, &aliases, compare_aliases);
    kept->kernel = kernel;
    unlock_aliases();
    if (kept != alias)
        free(alias);
}

static cudaKernel_t register_kernel(const void *host_function, const char *name)
{
    cudaKernel_t kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        abort();
    kernel->name = strdup(name);
    add_alias(host_function, kernel);
    add_alias(kernel, kernel);
    return kernel;
}

/* Unlike NVIDIA's runtime this accepts any address, so that a test needs no nvcc to launch. */
static cudaKernel_t kernel_at(const void *address)
{
    lock_aliases();
    struct alias **found = tfind(&(struct alias){.address = address}, &aliases, compare_aliases);
    cudaKernel_t kernel = found ? (*found)->kernel : NULL;
    unlock_aliases();
    if (kernel)
        return kernel;

    Dl_info symbol;
    bool named = dladdr(address, &symbol) && symbol.dli_sname;
    return register_kernel(address, named ? symbol.dli_sname : "unregistered_kernel");
}

CUfunction runtime_function(const void *address)
{
    cudaKernel_t kernel = kernel_at(address);
    if (!kernel->function)
        kernel->function = sim_driver->function_named(kernel->name);
    return kernel->function;
}

EXPORT void **__cudaRegisterFatBinary(void *binary)
{
    void **handle = malloc(sizeof *handle);
    if (handle)
        *handle = binary;
    return handle;
}

EXPORT void __cudaRegisterFatBinaryEnd(void **handle)
{
    (void)handle;
}

EXPORT void __cudaUnregisterFatBinary(void **handle)
{
    free(handle);
}

EXPORT char __cudaInitModule(void **handle)
{
    return (char)(handle != NULL);
}

/* The arguments after the name are unused, here as in nvcc's calls. */
EXPORT void __cudaRegisterFunction(void **handle, const char *host_function,
                                   const char *device_function, const char *name)
{
    (void)handle, (void)device_function;
    register_kernel(host_function, name);
}

/* Device variables need no storage, since no kernel runs. */
EXPORT void __cudaRegisterVar(void **handle)
{
    (void)handle;
}

EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared,
                                            cudaStream_t stream)
{
    if (configuration_count == sizeof configurations / sizeof *configurations)
        return cudaErrorInvalidConfiguration;
    configurations[configuration_count++] = (struct configuration){grid, block, shared, stream};
    return cudaSuccess;
}

EXPORT cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared,
                                              cudaStream_t *stream)
{
    if (!configuration_count)
        return runtime_result(cudaErrorMissingConfiguration);
    const struct configuration *top = &configurations[--configuration_count];
    *grid = top->grid;
    *block = top->block;
    *shared = top->shared;
    *stream = top->stream;
    return cudaSuccess;
}

#define LAUNCH_CALL(call, version, parameters, arguments)                                   \
    RUNTIME_FORMS(call, version, call##_ptsz, version, kernel_at(kernel)->name, parameters, \
                  arguments)

LAUNCH_CALL(cudaLaunchKernel, v7000,
            (const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
             cudaStream_t stream),
            (kernel, grid, block, arguments, shared, stream))
{
    return cu->cuLaunchKernel(runtime_function(kernel), grid.x, grid.y, grid.z, block.x, block.y,
                              block.z, shared, stream, arguments, NULL);
}

LAUNCH_CALL(cudaLaunchCooperativeKernel, v9000,
            (const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
             cudaStream_t stream),
            (kernel, grid, block, arguments, shared, stream))
{
    return cu->cuLaunchCooperativeKernel(runtime_function(kernel), grid.x, grid.y, grid.z, block.x,
                                         block.y, block.z, shared, stream, arguments);
}

LAUNCH_CALL(cudaLaunchKernelExC, v11060,
            (const cudaLaunchConfig_t *config, const void *kernel, void **arguments),
            (config, kernel, arguments))
{
    if (!config)
        return cudaErrorInvalidValue;
    dim3 grid = config->gridDim, block = config->blockDim;
    CUlaunchConfig converted = {grid.x,
                                grid.y,
                                grid.z,
                                block.x,
                                block.y,
                                block.z,
                                config->dynamicSmemBytes,
                                .hStream = config->stream};
    return cu->cuLaunchKernelEx(&converted, runtime_function(kernel), arguments, NULL);
}

#if SIM_CUDA_MAJOR >= 13
/* CUPTI's headers give these callbacks an id but no parameter struct. */
typedef cudaLaunchKernel_v7000_params __cudaLaunchKernel_v13000_params;
typedef cudaLaunchKernel_v7000_params __cudaLaunchKernel_ptsz_v13000_params;

EXPORT cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *host_function)
{
    *kernel = kernel_at(host_function);
    return cudaSuccess;
}

LAUNCH_CALL(__cudaLaunchKernel, v13000,
            (cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
             cudaStream_t stream),
            (kernel, grid, block, arguments, shared, stream))
{
    return run_cudaLaunchKernel(cu, kernel, grid, block, arguments, shared, stream);
}
#endif
