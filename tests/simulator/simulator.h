/* What the stand-ins share. The driver holds the simulated machine; the others
 * reach it through a private table, as NVIDIA's do. Times are CLOCK_MONOTONIC nanoseconds. */
#pragma once

#include <cupti.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef SIM_STATIC
#define EXPORT
#else
#define EXPORT __attribute__((visibility("default")))
#endif

#define UNPACK(...) __VA_ARGS__

/* The end of work that never ends, and of all that is queued behind it. */
#define NEVER UINT64_MAX

enum {
    MAX_DEVICES = 8,
    SMALL_COPY_BYTES = 64 << 10,
    MAX_CALLBACK_ID = 2048
};

/* One API call in progress, on its caller's stack. */
struct sim_call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    const char *name;
    const void *params;
    const char *kernel_name; /* NULL unless the call launches one */
    bool per_thread;         /* a _ptsz or _ptds form: stream 0 is the thread's own */

    /* Set by the driver and CUPTI. */
    struct sim_call *outer;
    CUcontext context;
    uint32_t context_id;
    uint32_t correlation;
    uint64_t client_data, entered;
    bool announced; /* the client got the entry callback, or will get a record */
    int result;
};

struct sim_kernel {
    const char *name; /* lives as long as the process */
    uint32_t grid[3], block[3];
    uint32_t static_shared, dynamic_shared;
    uint16_t registers;
    bool cooperative;
};

struct sim_place {
    CUpti_ActivityMemoryKind kind;
    uint32_t device, context; /* of device memory */
};

/* A copy, or a memset, which has a value and no source. */
struct sim_transfer {
    uint64_t bytes;
    struct sim_place from, to;
    uint32_t value;
    bool async;
};

/* One piece of work on a GPU. */
struct sim_operation {
    CUpti_ActivityKind kind; /* CONCURRENT_KERNEL, MEMCPY, MEMCPY2 or MEMSET */
    uint32_t device, context, stream, correlation, graph;
    uint64_t node, start, end;
    union {
        struct sim_kernel kernel;
        struct sim_transfer transfer;
    };
};

struct sim_device {
    char name[32];
    CUuuid uuid;
    uint64_t memory_bytes;
    uint32_t multiprocessors, major, minor;
};

/* What became of the operations that CUPTI was asked to record. CUPTI counts, the ledger tells. */
struct sim_record_counts {
    _Atomic uint64_t emitted, dropped, stolen, delivered, untimed, timed_ns;
};

/* How the driver reports to CUPTI: with no lock held, and on the program's thread but for
 * operations that were queued behind a collective. */
struct sim_tool {
    void (*call)(struct sim_call *call, CUpti_ApiCallbackSite site);
    void (*resource)(CUpti_CallbackIdResource id, const CUpti_ResourceData *data);
    void (*operation)(const struct sim_operation *operation);
    void (*context_destroyed)(uint32_t context);
};

/* How long a library's kernel takes, where the library knows better than the driver's model. */
struct sim_timing {
    uint64_t duration;
    /* For a collective: given when the kernel starts here, returns when it has started on every
     * rank, or NEVER. The duration counts from then. A thread of the driver's calls it, in order of
     * launch, unless the launch was captured. */
    uint64_t (*wait_for_peers)(void *data, uint64_t start);
    void *data;
};

struct sim_driver {
    /* For the runtime. */
    CUresult (*initialize)(void);
    /* Bracket every API call. If enter() returns an error, that is the call's result. */
    CUresult (*enter)(struct sim_call *call);
    void (*leave)(struct sim_call *call, int result);
    /* The device whose context this thread must bind before it can work, or -1. */
    int (*unbound_device)(void);
    CUfunction (*function_named)(const char *name);

    /* For cuBLAS and NCCL. The timing holds for this thread's launches until it is set to NULL. */
    void (*set_timing)(const struct sim_timing *timing);
    /* Waits until wait_for_peers() has returned for every collective launched so far. */
    void (*finish_collectives)(void);
    /* What small copies have left in memory. Only for sizes that sim_moves_data() accepts. */
    void (*read_contents)(void *to, CUdeviceptr from, size_t bytes);
    void (*write_contents)(CUdeviceptr to, const void *from, size_t bytes);

    /* For CUPTI. attach() takes the only subscriber slot, or frees it when given NULL. */
    bool (*attach)(const struct sim_tool *tool);
    int (*version)(void);
    bool (*has_contexts)(void);
    uint32_t (*device_of)(CUcontext context);
    bool (*node_id)(CUgraphNode node, uint64_t *id);
    /* Counts up while client code runs, so that its CUDA calls can be refused. */
    int *(*client_depth)(void);
    struct sim_record_counts *records;

    /* For both. False past the last device. */
    bool (*describe_device)(int index, struct sim_device *device);
};

/* Loads libcuda.so.1. NULL if there is none, or if it is NVIDIA's. */
static inline const struct sim_driver *sim_load_driver(void **library)
{
    *library = dlopen("libcuda.so.1", RTLD_NOW);
    return *library ? dlsym(*library, "cuSimulatedDriver") : NULL;
}

static inline uint64_t sim_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static inline uint64_t sim_now(void)
{
    return sim_clock(CLOCK_MONOTONIC);
}

/* A client that breaks a rule fails its test here, rather than now and then on a GPU. */
static inline void sim_require(bool kept, const char *rule)
{
    if (kept)
        return;
    fprintf(stderr, "CUDA simulator: rule broken: %s\n", rule);
    abort();
}

/* An error code could be swallowed, and leave a test to pass on a program that did less. */
_Noreturn static inline void sim_unsimulated(const char *what)
{
    fprintf(stderr, "CUDA simulator: %s is not simulated\n", what);
    abort();
}

/* The number in an environment variable. */
static inline uint64_t sim_setting(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    if (!text)
        return otherwise;

    char *end = NULL;
    uint64_t value = strtoull(text, &end, 10);
    if (end == text || *end) {
        fprintf(stderr, "CUDA simulator: %s must be a number, not '%s'\n", variable, text);
        abort();
    }
    return value;
}

static inline bool sim_moves_data(size_t bytes)
{
    return bytes <= SMALL_COPY_BYTES && sim_setting("CUDA_SIM_SMALL_COPIES", 0);
}

/* Whether the `count`th event, from 1, is hit by a fault that strikes every `period`th. */
static inline bool sim_strikes(uint64_t count, uint64_t period)
{
    return period && count % period == 0;
}
