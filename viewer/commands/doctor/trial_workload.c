#include "commands/doctor/trial_workload.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Spins for as many nanoseconds of the GPU's own clock as its argument says. */
static const char ptx[] = ".version 6.0\n"
                          ".target sm_50\n"
                          ".address_size 64\n"
                          ".visible .entry " TRIAL_KERNEL "(.param .u64 duration)\n"
                          "{\n"
                          "    .reg .u64 wanted, start, elapsed;\n"
                          "    .reg .pred again;\n"
                          "    ld.param.u64 wanted, [duration];\n"
                          "    mov.u64 start, %globaltimer;\n"
                          "spin:\n"
                          "    mov.u64 elapsed, %globaltimer;\n"
                          "    sub.u64 elapsed, elapsed, start;\n"
                          "    setp.lt.u64 again, elapsed, wanted;\n"
                          "    @again bra spin;\n"
                          "    ret;\n"
                          "}\n";

/* The viewer builds without CUDA's headers. Every handle is a pointer, and a device is an int. */
typedef int cuInit(unsigned);
typedef int cuDeviceGet(int *, int);
typedef int cuDevicePrimaryCtxRetain(void **, int);
typedef int cuCtxSetCurrent(void *);
typedef int cuModuleLoadData(void **, const void *);
typedef int cuModuleGetFunction(void **, void *, const char *);
typedef int cuMemAlloc_v2(uint64_t *, size_t);
typedef int cuMemcpyHtoD_v2(uint64_t, const void *, size_t);
typedef int cuMemcpyDtoH_v2(void *, uint64_t, size_t);
typedef int cuStreamCreate(void **, unsigned);
typedef int cuStreamSynchronize(void *);
typedef int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                           unsigned, void *, void **, void **);
typedef int cuStreamBeginCapture_v2(void *, int);
typedef int cuStreamEndCapture(void *, void **);
typedef int cuGraphInstantiateWithFlags(void **, void *, unsigned long long);
typedef int cuGraphLaunch(void *, void *);

static void *find_in_driver(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    void *function = driver ? dlsym(driver, name) : NULL;

    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    return function;
}

static void require_success(const char *name, int result)
{
    if (result == 0)
        return;
    fprintf(stderr, "%s returned CUDA error %d\n", name, result);
    exit(EXIT_FAILURE);
}

#define CALL(name, ...) require_success(#name, ((name *)find_in_driver(#name))(__VA_ARGS__))

static void *load_kernel(void)
{
    void *context, *module, *kernel;
    int device;

    CALL(cuDeviceGet, &device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    CALL(cuModuleLoadData, &module, ptx);
    CALL(cuModuleGetFunction, &kernel, module, TRIAL_KERNEL);
    return kernel;
}

static void copy_there_and_back(void)
{
    static char host[TRIAL_COPY_BYTES];
    uint64_t device;

    CALL(cuMemAlloc_v2, &device, sizeof host);
    CALL(cuMemcpyHtoD_v2, device, host, sizeof host);
    CALL(cuMemcpyDtoH_v2, host, device, sizeof host);
}

static void launch(void *kernel, void *stream, int count)
{
    uint64_t duration = TRIAL_KERNEL_NS;

    for (int i = 0; i < count; i++)
        CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&duration}, NULL);
}

static void capture_and_replay(void *kernel, void *stream)
{
    void *graph, *executable;

    CALL(cuStreamBeginCapture_v2, stream, 0);
    launch(kernel, stream, TRIAL_GRAPH_KERNELS);
    CALL(cuStreamEndCapture, stream, &graph);
    CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
    for (int i = 0; i < TRIAL_GRAPH_LAUNCHES; i++)
        CALL(cuGraphLaunch, executable, stream);
}

void trial_workload_run(bool uses_gpu)
{
    alarm(TRIAL_TIMEOUT_S);
    CALL(cuInit, 0);
    if (!uses_gpu)
        return;

    void *kernel = load_kernel(), *stream;
    CALL(cuStreamCreate, &stream, 0);
    copy_there_and_back();
    launch(kernel, stream, TRIAL_LAUNCHES);
    capture_and_replay(kernel, stream);
    CALL(cuStreamSynchronize, stream);
}
