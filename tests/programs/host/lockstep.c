/* lockstep STEPS [STUCK_RANK]: one rank, as $RANK says, of a job on the simulator.
 *
 * It prints "ready", and takes STEPS steps for each line of its input. The stuck rank never gets
 * its next batch, so the all-reduce that the others launch never ends: here it is a kernel that
 * spins for ever. */
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    KERNEL_NS = 200000,
    BATCH_BYTES = 4096
};

static nvtxDomainHandle_t nccl;
static void *batch;

/* The simulator runs a kernel with "spin_ns" in its name for as long as its argument says. */
static const char forward[] = "forward_spin_ns";
static const char reduction[] = "ncclDevKernel_AllReduce_spin_ns";

/* What nvcc's generated code calls. A kernel's name stands in for its host function here. */
void **__cudaRegisterFatBinary(void *binary);
void __cudaRegisterFunction(void **binary, const char *host_function, const char *device_function,
                            const char *name, int thread_limit, uint3 *thread, uint3 *block,
                            dim3 *block_size, dim3 *grid_size, int *warp_size);

static void register_kernels(void)
{
    void **binary = __cudaRegisterFatBinary(&batch);

    __cudaRegisterFunction(binary, forward, forward, forward, -1, NULL, NULL, NULL, NULL, NULL);
    __cudaRegisterFunction(binary, reduction, reduction, reduction, -1, NULL, NULL, NULL, NULL,
                           NULL);
}

static void launch(const char *kernel, uint64_t nanoseconds)
{
    cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){32, 1, 1}, (void *[]){&nanoseconds}, 0, NULL);
}

__attribute__((noinline)) static void load_batch(bool starves)
{
    nvtxRangePushA("load");
    cudaMemsetAsync(batch, 0, BATCH_BYTES, NULL); /* the stuck rank's last line */
    if (starves)
        for (;;)
            pause();
    nvtxRangePop();
}

__attribute__((noinline)) static void all_reduce(bool lacks_a_rank)
{
    nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = "ncclAllReduce"};

    nvtxDomainRangePushEx(nccl, &range);
    launch(reduction, lacks_a_rank ? UINT64_MAX : KERNEL_NS);
    nvtxDomainRangePop(nccl);
}

__attribute__((noinline)) static void take_step(long number, bool starves, bool lacks_a_rank)
{
    char name[32];

    snprintf(name, sizeof name, "step %ld", number);
    nvtxRangePushA(name);
    load_batch(starves);
    launch(forward, KERNEL_NS);
    all_reduce(lacks_a_rank);
    cudaDeviceSynchronize(); /* where the others wait */
    nvtxRangePop();
}

int main(int argc, char **argv)
{
    const char *rank = getenv("RANK");
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 1, taken = 0;
    bool is_stuck = argc > 2 && rank && strtol(argv[2], NULL, 10) == strtol(rank, NULL, 10);
    char line[16];

    register_kernels();
    nccl = nvtxDomainCreateA("NCCL");
    if (cudaMalloc(&batch, BATCH_BYTES) != cudaSuccess)
        return EXIT_FAILURE;
    while (puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        for (long i = 0; i < steps; i++)
            take_step(taken++, false, false);
        if (argc > 2)
            take_step(taken++, is_stuck, true);
    }
    return EXIT_SUCCESS;
}
