/* Loops whose launches say, by their grid, which iteration they are in: 1 before the loop, 100 + i
 * in iteration i, and 2 after it. */
#include <cuda_profiler_api.h>
#include <unistd.h>

#include "scenario.h"

static void steps(char **arguments)
{
    void *weights;

    nvtxRangePushA("training");
    cudaMalloc(&weights, 1 << 20);
    launch_grid(1);
    for (long i = 0; i < number(arguments[0]); i++) {
        char name[32];
        snprintf(name, sizeof name, "step %ld", i);
        nvtxRangePushA(name);
        launch_grid(100 + i);
        nvtxRangePushA("optimizer step");
        launch_grid(100 + i);
        nvtxRangePop();
        nvtxRangePop();
    }
    launch_grid(2);
    cudaDeviceSynchronize();
    cudaFree(weights);
    nvtxRangePop();
}

static void profiler_api(UNUSED char **arguments)
{
    for (int i = 0; i < 6; i++) {
        if (i == 1 || i == 4)
            cudaProfilerStart();
        launch_grid(100 + i);
        if (i == 2 || i == 4)
            cudaProfilerStop();
    }
    cudaDeviceSynchronize();
}

/* Runs an iteration for each line of input, through a pointer that it took before the first. */
static void on_request(UNUSED char **arguments)
{
    __typeof__(cudaLaunchKernel) *volatile pointer = cudaLaunchKernel;
    char line[16];

    for (unsigned i = 0; fgets(line, sizeof line, stdin); i++) {
        pointer(line, (dim3){100 + i, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL);
        puts("launched");
        fflush(stdout);
    }
    cudaDeviceSynchronize();
}

/* paced COUNT MICROSECONDS */
static void paced(char **arguments)
{
    for (long i = 0; i < number(arguments[0]); i++) {
        launch_grid(100 + i);
        usleep(number(arguments[1]));
    }
    cudaDeviceSynchronize();
}

static NOINLINE void serve(long request)
{
    char name[32];

    snprintf(name, sizeof name, "request %ld", request);
    nvtxRangePushA(name);
    launch_grid(100);
    nvtxRangePop();
}

static void server(char **arguments)
{
    void *cache;

    cudaMalloc(&cache, 1 << 20);
    nvtxRangePushA("serving");
    for (long i = 0; i < number(arguments[0]); i++)
        serve(i);
    cudaDeviceSynchronize();
}

SCENARIOS(SCENARIO(steps), SCENARIO(profiler_api), SCENARIO(on_request), SCENARIO(paced),
          SCENARIO(server))
