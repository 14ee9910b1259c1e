#include "launch.h"

#include <pthread.h>

enum {
    BLOCK_THREADS = 384
};

static const struct sim_driver *driver;
static __typeof__(cuDevicePrimaryCtxRetain) *retain_context;
static __typeof__(cuCtxSetCurrent) *set_context;
static __typeof__(cuCtxGetDevice) *get_device;
static __typeof__(cuLaunchKernelEx) *launch_kernel;

static void load_driver(void)
{
    void *library = NULL;
    driver = sim_load_driver(&library);
    if (!driver)
        return;
    retain_context = dlsym(library, "cuDevicePrimaryCtxRetain");
    set_context = dlsym(library, "cuCtxSetCurrent");
    get_device = dlsym(library, "cuCtxGetDevice");
    launch_kernel = dlsym(library, "cuLaunchKernelEx");
}

const struct sim_driver *library_driver(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (!driver || driver->initialize())
        return NULL;

    CUcontext context = NULL;
    int device = driver->unbound_device();
    if (device >= 0 && (retain_context(&context, device) || set_context(context)))
        return NULL;
    return driver;
}

int library_device(void)
{
    CUdevice device = 0;
    return library_driver() && !get_device(&device) ? device : -1;
}

CUresult library_launch(const char *kernel, uint64_t blocks, CUstream stream,
                        const struct sim_timing *timing)
{
    if (!library_driver())
        return CUDA_ERROR_NOT_INITIALIZED;
    CUlaunchConfig config = {blocks, 1, 1, BLOCK_THREADS, 1, 1, .hStream = stream};
    driver->set_timing(timing);
    CUresult result = launch_kernel(&config, driver->function_named(kernel), NULL, NULL);
    driver->set_timing(NULL);
    return result;
}
