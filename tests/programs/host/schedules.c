/* schedules SCHEDULE [NAME=NUMBER...]: steps whose dependencies are known, on the simulator.
 *
 * Times are milliseconds, and are set by kernels that spin and by sleeps. `scale` multiplies
 * them, and 0 leaves the work out. `ranks` forks, and takes the path of the simulated NCCL from
 * $NCCL. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

enum {
    MEGABYTE = 1000000,
    MOST_BYTES = 480 * MEGABYTE
};

static char **settings;
static cudaStream_t first, second, blocking;
static cudaEvent_t event;
static void *device;

static const char attention[] = "attention_spin_ns", mlp[] = "mlp_spin_ns";
static const char side[] = "side_spin_ns", update[] = "update_spin_ns";

/* What nvcc's generated code calls. A kernel's name stands in for its host function here. */
void **__cudaRegisterFatBinary(void *binary);
void __cudaRegisterFunction(void **binary, const char *host_function, const char *device_function,
                            const char *name, int thread_limit, uint3 *thread, uint3 *block,
                            dim3 *block_size, dim3 *grid_size, int *warp_size);

static double setting(const char *name, double otherwise)
{
    size_t length = strlen(name);

    for (char **each = settings; *each; each++)
        if (strncmp(*each, name, length) == 0 && (*each)[length] == '=')
            return strtod(*each + length + 1, NULL);
    return otherwise;
}

static void launch(const char *kernel, double milliseconds, cudaStream_t stream)
{
    uint64_t nanoseconds = (uint64_t)(milliseconds * setting("scale", 1) * 1e6);

    if (nanoseconds)
        CHECK(cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){32, 1, 1}, (void *[]){&nanoseconds},
                               0, stream));
}

static void prepare(double milliseconds)
{
    nvtxRangePushA("prepare");
    usleep((useconds_t)(milliseconds * setting("scale", 1) * 1000));
    nvtxRangePop();
}

static void order(cudaStream_t before, cudaStream_t after)
{
    CHECK(cudaEventRecord(event, before));
    CHECK(cudaStreamWaitEvent(after, event, 0));
}

static void one_stream(void)
{
    static void *pinned;

    if (!pinned)
        CHECK(cudaMallocHost(&pinned, MOST_BYTES));
    CHECK(cudaMemcpyAsync(device, pinned, (size_t)(setting("megabytes", 480) * MEGABYTE),
                          cudaMemcpyHostToDevice, first));
    launch(attention, setting("attention", 40), first);
    launch(mlp, setting("mlp", 20), first);
    CHECK(cudaStreamSynchronize(first));
}

/* One event serves both the fork and the join. */
static void fork_and_join(void)
{
    launch(mlp, setting("mlp", 10), first);
    order(first, second);
    launch(attention, setting("attention", 60), first);
    launch(side, setting("side", 40), second);
    order(second, first);
    launch(update, 10, first);
}

static void two_streams(void)
{
    fork_and_join();
    CHECK(cudaEventRecord(event, first));
    CHECK(cudaEventSynchronize(event));
}

static void graph(void)
{
    static cudaGraphExec_t executable;
    cudaGraph_t captured;

    if (!executable) {
        CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
        fork_and_join();
        CHECK(cudaStreamEndCapture(first, &captured));
        CHECK(cudaGraphInstantiate(&executable, captured, 0));
    }
    CHECK(cudaGraphLaunch(executable, first));
    CHECK(cudaStreamSynchronize(first));
}

/* The host never waits, so the slower of it and the GPU sets the pace. */
static void running_ahead(void)
{
    prepare(setting("prepare", 60));
    launch(attention, setting("attention", 40), first);
}

static void reading_back(void)
{
    float loss;

    prepare(setting("prepare", 30));
    launch(attention, setting("attention", 50), NULL);
    if (setting("read", 1))
        CHECK(cudaMemcpy(&loss, device, sizeof loss, cudaMemcpyDeviceToHost)); /* the read-back */
}

static void polling(void)
{
    launch(attention, setting("attention", 60), first);
    CHECK(cudaEventRecord(event, first));
    while (cudaEventQuery(event) == cudaErrorNotReady)
        usleep(100);
    prepare(setting("prepare", 20));
}

static void legacy_stream(void)
{
    launch(attention, setting("attention", 40), blocking);
    launch(mlp, setting("mlp", 30), NULL);
    launch(side, setting("side", 50), second);
    CHECK(cudaDeviceSynchronize());
}

/* Enough launches that they wait for room in the queue. */
static void full_queue(void)
{
    prepare(setting("prepare", 10));
    for (int i = 0; i < 400; i++)
        launch(attention, setting("attention", 0.2), first);
}

struct nccl_id {
    char bytes[128];
};

static void *nccl, *communicator;
static int rank;

static void ranks(void)
{
    int (*all_reduce)(void *, void *, size_t, int, int, void *, cudaStream_t) =
        dlsym(nccl, "ncclAllReduce");
    const int bytes = 0, sum = 0;

    prepare(rank ? setting("late", 30) : 5);
    launch(attention, setting("attention", 40), first);
    order(first, second);
    if (all_reduce(device, device, (size_t)(setting("gigabytes", 6) * 1000 * MEGABYTE), bytes, sum,
                   communicator, second))
        abort();
    launch(mlp, setting("mlp", 10), first);
    order(second, first);
    launch(update, 5, first);
    CHECK(cudaStreamSynchronize(first));
}

static void start_ranks(void)
{
    struct nccl_id id;

    if (!(nccl = dlopen(getenv("NCCL"), RTLD_NOW)))
        abort();

    int (*get_id)(struct nccl_id *) = dlsym(nccl, "ncclGetUniqueId");
    int (*join)(void **, int, struct nccl_id, int) = dlsym(nccl, "ncclCommInitRank");
    get_id(&id);
    rank = fork() == 0;
    setenv("RANK", rank ? "1" : "0", 1);
    setenv("WORLD_SIZE", "2", 1);
    CHECK(cudaSetDevice(rank));
    if (join(&communicator, 2, id, rank))
        abort();
}

static void take_steps(void (*step)(void))
{
    const char *kernels[] = {attention, mlp, side, update};
    void **binary = __cudaRegisterFatBinary(&device);
    char name[32];

    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        __cudaRegisterFunction(binary, kernels[i], kernels[i], kernels[i], -1, NULL, NULL, NULL,
                               NULL, NULL);
    CHECK(cudaMalloc(&device, step == ranks ? (size_t)6000 * MEGABYTE : MOST_BYTES));
    CHECK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    CHECK(cudaStreamCreate(&blocking));
    CHECK(cudaEventCreate(&event));
    for (int i = 0; i < setting("steps", 12); i++) {
        snprintf(name, sizeof name, "step %d", i);
        nvtxRangePushA(name);
        step();
        nvtxRangePop();
    }
    CHECK(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } schedules[] = {
        {"one-stream", one_stream},       {"two-streams", two_streams},   {"graph", graph},
        {"running-ahead", running_ahead}, {"reading-back", reading_back}, {"polling", polling},
        {"legacy-stream", legacy_stream}, {"full-queue", full_queue},     {"ranks", ranks},
    };
    int status = 0;

    for (size_t i = 0; argc > 1 && i < sizeof schedules / sizeof *schedules; i++) {
        if (strcmp(argv[1], schedules[i].name) != 0)
            continue;
        settings = argv + 2;
        if (schedules[i].step == ranks)
            start_ranks();
        take_steps(schedules[i].step);
        wait(&status);
        return status != 0;
    }
    fprintf(stderr, "usage: schedules SCHEDULE [NAME=NUMBER...]\n");
    return 2;
}
