/* groups SCENARIO JOB FAULT RANK: one rank, as $RANK says, of a job whose RANK has a FAULT.
 *
 * JOB is a number that no other job on this host has. The faults are "slow", "absent" (it stops
 * before its third step), "size", "kind" and "none". It prints "launched" before it waits. */
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "../host/scenario.h"

enum {
    STEPS = 8,
    FAULTY_STEP = 2,
    TENSOR_RANKS = 4,
    ELEMENTS = 1 << 20,
    FLOAT32 = 7,
    SUM = 0,
    COMPUTE_NS = 10000000,
    SLOW_NS = 150000000,
};

struct unique_id {
    char bytes[128];
};

int ncclCommInitRank(void **communicator, int size, struct unique_id id, int rank);
int ncclCommSplit(void *parent, int color, int key, void **child, void *config);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclAllReduce(const void *, void *, size_t count, int type, int operation, void *, void *);
int ncclAllGather(const void *, void *, size_t count, int type, void *, void *);
int ncclBroadcast(const void *, void *, size_t count, int type, int root, void *, void *);
int ncclSend(const void *, size_t count, int type, int peer, void *, void *);
int ncclRecv(void *, size_t count, int type, int peer, void *, void *);

void **__cudaRegisterFatBinary(void *binary);
void __cudaRegisterFunction(void **binary, const char *host_function, const char *device_function,
                            const char *name, int thread_limit, uint3 *thread, uint3 *block,
                            dim3 *block_size, dim3 *grid_size, int *warp_size);

/* The simulator runs a kernel with "spin_ns" in its name for as long as its argument says. */
static const char kernel[] = "layer_spin_ns";
static int rank, size;
static const char *fault = "none";

static void *join_world(char **arguments)
{
    struct unique_id id = {0};
    long job = number(arguments[0]);
    void *world;

    rank = (int)number(getenv("RANK"));
    size = (int)number(getenv("WORLD_SIZE"));
    fault = rank == number(arguments[2]) ? arguments[1] : fault;
    memcpy(id.bytes, &job, sizeof job);
    __cudaRegisterFunction(__cudaRegisterFatBinary(&rank), kernel, kernel, kernel, -1, NULL, NULL,
                           NULL, NULL, NULL);
    REQUIRE(!ncclCommInitRank(&world, size, id, rank));
    return world;
}

static void *split(void *world, int color, int key)
{
    void *part;

    REQUIRE(!ncclCommSplit(world, color, key, &part, NULL));
    return part;
}

static bool has_fault(const char *name, int step)
{
    return strcmp(fault, name) == 0 && step == FAULTY_STEP;
}

static void finish(void)
{
    puts("launched");
    fflush(stdout);
    cudaDeviceSynchronize();
}

NOINLINE static void compute(int step)
{
    uint64_t nanoseconds = strcmp(fault, "slow") == 0 ? SLOW_NS : COMPUTE_NS;

    cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){32, 1, 1}, (void *[]){&nanoseconds}, 0, NULL);
    if (has_fault("absent", step)) {
        finish();
        pause();
    }
}

/* Tensor-parallel groups of four, and across them data-parallel pairs. */
static void tensor_and_data(char **arguments)
{
    void *world = join_world(arguments);
    void *tensor = split(world, rank / TENSOR_RANKS, rank);
    void *data = split(world, rank % TENSOR_RANKS, rank);

    REQUIRE(!ncclBroadcast(NULL, NULL, ELEMENTS, FLOAT32, 0, world, NULL));
    for (int step = 0; step < STEPS; step++) {
        compute(step);
        if (has_fault("kind", step))
            REQUIRE(!ncclAllGather(NULL, NULL, ELEMENTS, FLOAT32, tensor, NULL));
        else
            REQUIRE(!ncclAllReduce(NULL, NULL, ELEMENTS + has_fault("size", step), FLOAT32, SUM,
                                   tensor, NULL));
        ncclGroupStart();
        REQUIRE(!ncclAllGather(NULL, NULL, ELEMENTS, FLOAT32, data, NULL));
        REQUIRE(!ncclGroupEnd());
    }
    finish();
}

/* The last rank is the first stage, so that a stage's number is not its rank. */
static void pipeline(char **arguments)
{
    void *world = join_world(arguments);
    int stage = size - 1 - rank;
    void *stages = split(world, 0, stage);

    for (int step = 0; step < STEPS; step++) {
        if (stage > 0)
            REQUIRE(!ncclRecv(NULL, ELEMENTS, FLOAT32, stage - 1, stages, NULL));
        compute(step);
        if (stage < size - 1)
            REQUIRE(!ncclSend(NULL, ELEMENTS + has_fault("size", step), FLOAT32, stage + 1, stages,
                              NULL));
    }
    finish();
}

SCENARIOS(SCENARIO(tensor_and_data), SCENARIO(pipeline))
