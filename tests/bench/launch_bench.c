/* launch_bench OPERATION FRAMES THREADS [COUNT | SECONDSs]
 *
 * Prints the nanoseconds that an operation takes in bursts, with FRAMES frames on the stack, or 0
 * for as few as can be. With a fourth argument it runs flat out instead, and then waits for its
 * input to end. For a count, it prints the nanoseconds and CPU nanoseconds of one; for a time, how
 * many it did. */
#include <dlfcn.h>
#include <execinfo.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch_loop.h"

static int (*unwind)(void **, int);
static void (*operation)(void);
static int frames, frames_seen;
static long seconds, count;
static double cpu_ns;
static pthread_barrier_t ready;

static void read_clock_twice(void)
{
    now_ns();
    now_ns();
}

static void unwind_once(void)
{
    void *addresses[256];
    frames_seen = unwind(addresses, 256);
}

static void count_frames(void)
{
    void *addresses[256];
    frames_seen = backtrace(addresses, 256);
}

static double time_flat_out(int extra_frames)
{
    uint64_t start = now_ns();
    clock_t cpu_start = clock();

    repeat(operation, extra_frames, count);
    cpu_ns = (double)(clock() - cpu_start) * (1e9 / CLOCKS_PER_SEC) / (double)count;
    return (double)(now_ns() - start) / (double)count;
}

static void *measure(void *result)
{
    repeat(count_frames, 1, 1);
    pthread_barrier_wait(&ready);

    int extra_frames = frames - frames_seen; /* time_bursts() adds one */
    pthread_barrier_wait(&ready);
    if (!seconds) {
        *(double *)result =
            count ? time_flat_out(extra_frames) : time_bursts(operation, extra_frames);
        return NULL;
    }
    for (uint64_t end = now_ns() + seconds * 1000000000; now_ns() < end;) {
        char name[32];
        snprintf(name, sizeof name, "step %.0f", *(double *)result);
        nvtxRangePushA(name);
        repeat(operation, extra_frames + 1, 1000);
        nvtxRangePop();
        *(double *)result += 1000;
    }
    return NULL;
}

static void (*choose(const char *name))(void)
{
    const char *injection = getenv("CUDA_INJECTION64_PATH");

    if (strcmp(name, "unwind") == 0) {
        unwind = dlsym(dlopen("libunwind.so.8", RTLD_NOW), "unw_backtrace");
        return unwind_once;
    }
    if (strcmp(name, "cupti") == 0) {
        if (injection)
            ((int (*)(void))dlsym(dlopen(injection, RTLD_NOW), "InitializeInjection"))();
        return launch_through_cupti;
    }
    return strcmp(name, "clocks") == 0 ? read_clock_twice : launch_through_runtime;
}

int main(int argc, char **argv)
{
    enum {
        MAX_THREADS = 8
    };
    long threads = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    pthread_t workers[MAX_THREADS];
    double results[MAX_THREADS] = {0}, sum = 0;

    if (threads < 1 || threads > MAX_THREADS)
        return 2;
    operation = choose(argv[1]);
    frames = (int)strtol(argv[2], NULL, 10);
    if (argc > 4)
        *(strchr(argv[4], 's') ? &seconds : &count) = strtol(argv[4], NULL, 10);
    register_kernel();
    pthread_barrier_init(&ready, NULL, threads);
    for (long i = 0; i < threads; i++)
        pthread_create(&workers[i], NULL, measure, &results[i]);
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i], NULL);
        sum += results[i];
    }
    if (count)
        printf("%.2f %.2f\n", sum / (double)threads, cpu_ns);
    else
        printf("%.2f\n", seconds ? sum : sum / (double)threads);
    fflush(stdout);
    if (argc > 4)
        getchar();
    return 0;
}
