#include "launch_loop.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BURST = 5000,
    BURSTS = 101,
    PAUSE_US = 3000
};

static const char kernel;

void __cudaRegisterFunction(void **binary, const char *function, char *device_function,
                            const char *name, int limit, void *a, void *b, void *c, void *d,
                            int *e);

void register_kernel(void)
{
    static void *binary;
    __cudaRegisterFunction(&binary, &kernel, KERNEL_NAME, KERNEL_NAME, -1, 0, 0, 0, 0, 0);
}

#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

void launch_through_runtime(void)
{
    cudaLaunchKernel(&kernel, (dim3){64, 1, 1}, (dim3){128, 1, 1}, NULL, 0, NULL);
    KEEP_FRAME();
}

static __attribute__((noinline)) void descend(void (*operation)(void), int frames)
{
    if (frames > 1)
        descend(operation, frames - 1);
    else
        operation();
    KEEP_FRAME();
}

#define TEN_TIMES(statement)                                                                  \
    statement statement statement statement statement statement statement statement statement \
        statement

void repeat(void (*operation)(void), int extra_frames, long count)
{
    for (; count > 0; count -= 100) {
        TEN_TIMES(TEN_TIMES(descend(operation, extra_frames);))
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double time_bursts(void (*operation)(void), int extra_frames)
{
    double times[BURSTS];

    for (int i = 0; i < BURSTS; i++) {
        uint64_t start = now_ns();
        repeat(operation, extra_frames, BURST);
        times[i] = (double)(now_ns() - start) / BURST;
        usleep(PAUSE_US);
    }
    qsort(times, BURSTS, sizeof *times, compare);
    return times[BURSTS / 2];
}
