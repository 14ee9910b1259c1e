/* Finding the driver, and the calls that need none. These fire no callbacks. */
#include "runtime.h"

#include <pthread.h>

const struct sim_driver *sim_driver;
struct driver_api sim_driver_apis[2];

static __thread cudaError_t last_error;

static void *per_thread_form(void *library, const char *ptsz, const char *ptds, void *plain)
{
    void *function = dlsym(library, ptsz);
    if (!function)
        function = dlsym(library, ptds);
    return function ? function : plain;
}

static void load_driver(void)
{
    void *library = NULL;
    sim_driver = sim_load_driver(&library);
    if (!sim_driver)
        return;

    struct driver_api *plain = &sim_driver_apis[0], *per_thread = &sim_driver_apis[1];
#define RESOLVE(name)                    \
    plain->name = dlsym(library, #name); \
    per_thread->name = per_thread_form(library, #name "_ptsz", #name "_ptds", plain->name);
    DRIVER_FUNCTIONS(RESOLVE)
}

bool runtime_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (sim_driver)
        sim_driver->initialize(); /* if this fails, so does the call's entry */
    return sim_driver;
}

cudaError_t runtime_result(int result)
{
    if (result && result != cudaErrorNotReady)
        last_error = result;
    return result;
}

EXPORT cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

EXPORT cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

EXPORT const char *cudaGetErrorName(cudaError_t error)
{
#define NAME(code) \
    case code:     \
        return #code
    switch (error) {
        NAME(cudaSuccess);
        NAME(cudaErrorInvalidValue);
        NAME(cudaErrorMemoryAllocation);
        NAME(cudaErrorInitializationError);
        NAME(cudaErrorInvalidMemcpyDirection);
        NAME(cudaErrorInsufficientDriver);
        NAME(cudaErrorInvalidDeviceFunction);
        NAME(cudaErrorNoDevice);
        NAME(cudaErrorInvalidDevice);
        NAME(cudaErrorInvalidResourceHandle);
        NAME(cudaErrorNotReady);
        NAME(cudaErrorIllegalAddress);
        NAME(cudaErrorStreamCaptureUnsupported);
    default:
        return "cudaErrorUnknown";
    }
}

EXPORT const char *cudaGetErrorString(cudaError_t error)
{
    return cudaGetErrorName(error);
}

EXPORT cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = SIM_CUDA_MAJOR == 12 ? 12080 : 13000;
    return cudaSuccess;
}

EXPORT cudaError_t cudaDriverGetVersion(int *version)
{
    *version = runtime_start() ? sim_driver->version() : 0;
    return cudaSuccess;
}
