/* The simulated machine. One lock guards it, and is never held while waiting or calling CUPTI. */
#pragma once

#include "simulator.h"

#include <glib.h>
#include <pthread.h>

/* Defines an entry point that fires callbacks around the function body which follows the macro.
 * The arguments initialise CUPTI's own parameter struct, so the compiler checks them. */
#define DRIVER_CALL(name, parameters, arguments)                                                   \
    static CUresult run_##name parameters;                                                         \
    DRIVER_ENTRY(name, run_##name, false, NULL, PARAMS_OF(name, arguments), parameters, arguments) \
    static CUresult run_##name parameters

#define DRIVER_CALL_VOID(name)                                    \
    static CUresult run_##name(void);                             \
    DRIVER_ENTRY(name, run_##name, false, NULL, NULL, (void), ()) \
    static CUresult run_##name(void)

/* Also defines the form for per-thread default streams, whose name ends in `suffix`. */
#define DRIVER_STREAM_CALL(name, suffix, parameters, arguments) \
    DRIVER_FORMS(name, name##suffix, NULL, parameters, arguments)

/* A stream call that launches its parameter `function`. */
#define DRIVER_LAUNCH_CALL(call, parameters, arguments) \
    DRIVER_FORMS(call, call##_ptsz, function ? function->name : NULL, parameters, arguments)

#define DRIVER_FORMS(plain, per_thread, kernel, parameters, arguments)                       \
    static CUresult run_##plain parameters;                                                  \
    DRIVER_ENTRY(plain, run_##plain, false, kernel, PARAMS_OF(plain, arguments), parameters, \
                 arguments)                                                                  \
    DRIVER_ENTRY(per_thread, run_##plain, true, kernel, PARAMS_OF(per_thread, arguments),    \
                 parameters, arguments)                                                      \
    static CUresult run_##plain parameters

#define PARAMS_OF(name, arguments) (&(name##_params){UNPACK arguments})

#define DRIVER_ENTRY(symbol, body, is_per_thread, kernel, params_struct, parameters, arguments) \
    EXPORT CUresult symbol parameters                                                           \
    {                                                                                           \
        struct sim_call call = {.domain = CUPTI_CB_DOMAIN_DRIVER_API,                           \
                                .id = CUPTI_DRIVER_TRACE_CBID_##symbol,                         \
                                .name = #symbol,                                                \
                                .params = (params_struct),                                      \
                                .kernel_name = (kernel),                                        \
                                .per_thread = (is_per_thread)};                                 \
        CUresult result = call_enter(&call);                                                    \
        if (result == CUDA_SUCCESS)                                                             \
            result = body arguments;                                                            \
        call_leave(&call, (int)result);                                                         \
        return result;                                                                          \
    }

/* Holds the lock to the end of the enclosing block. */
#define LOCK_MACHINE() \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&machine_lock)

extern GMutex machine_lock;

struct CUstream_st {
    CUcontext context;
    uint32_t id;
    int priority;        /* only reported: streams never compete */
    bool blocking;       /* ordered with the legacy default stream */
    uint64_t tail;       /* when its work ends; during capture, counted from the graph's start */
    uint64_t saved_tail; /* the real tail, during capture */
    CUgraph capture;
    uint32_t submitted;
    uint64_t checkpoint; /* the tail half a queue ago */
};

/* Each device has only its primary context. */
struct CUctx_st {
    uint32_t device;
    _Atomic uint32_t id; /* 0 while there is no context; a reset changes it */
    uint32_t references;
    struct CUstream_st legacy;
    uint64_t tail, blocking_tail; /* when all work, and all in blocking streams, ends */
    uint64_t used_bytes, next_offset;
};

/* One per name, never freed. */
struct CUfunc_st {
    char *name;
    uint32_t hash;
    uint32_t static_shared;
    uint16_t registers;
    uint64_t floor_ns, ps_per_thread;
    uint64_t fixed_ns; /* if the environment gives its duration */
    bool spins;        /* its first argument gives its duration */
    uint64_t runs;
    uint64_t ledger_count, ledger_ns;
};

/* An operation that has yet to be given a time. */
struct work {
    struct sim_operation operation;
    CUfunction function; /* of a kernel */
    uint64_t duration;
    bool exact;     /* no jitter */
    uint64_t start; /* of a collective, which has promised it to its peers; otherwise 0 */
    struct sim_timing timing;
};

/* Work, or the use of an event, which takes effect in order of submission. */
struct command {
    void (*run)(struct command *command); /* under the lock */
    uint64_t submitted;
    CUstream stream;
    CUevent event;
    struct work work;
};

static inline uint64_t time_after(uint64_t time, uint64_t delay)
{
    return time > NEVER - delay ? NEVER : time + delay;
}

/* calls.c */
CUresult call_enter(struct sim_call *call);
void call_leave(struct sim_call *call, int result);
bool call_is_per_thread(void);
uint32_t launch_correlation(void);
void report_operation(const struct sim_operation *operation);
void report_resource(CUpti_CallbackIdResource id, CUcontext context, void *descriptor);
void report_context_destroyed(uint32_t context);
/* Burns the host time that the real driver would, if CUDA_SIM_HOST_COSTS asks for it. */
void host_cost(uint64_t ns);
void wait_until(uint64_t time);

/* Handles are checked, so that a stale one is an error and not a crash. Under the lock. */
enum handle_type {
    STREAM = 1,
    EVENT,
    MODULE,
    PHYSICAL_MEMORY,
    GRAPH,
    GRAPH_EXEC,
    GRAPH_NODE
};
void *handle_new(enum handle_type type, size_t size);
bool handle_is(const void *handle, enum handle_type type);
bool handle_free(void *handle, enum handle_type type);

/* devices.c */
CUcontext current_context(void); /* NULL if none, or destroyed */
CUcontext context_of_device(uint32_t device);
bool is_device(CUdevice device);
int unbound_device(void);
bool has_contexts(void);
bool describe_device(int index, struct sim_device *device);
CUresult synchronize_context(CUcontext context);
#define DEVICE_MEMORY_BYTES (UINT64_C(80) << 30)

/* streams.c. The first five are for use under the lock. */
void stream_init(CUstream stream, CUcontext context, bool blocking);
CUresult stream_resolve(CUstream *stream);
uint64_t stream_next_start(CUstream stream, uint64_t submitted);
/* Gives `work` its times and enters it in the ledger. */
void stream_run(CUstream stream, struct work *work, uint64_t start);
/* Counts one submission, and says until when a full queue holds its caller. */
uint64_t stream_throttle(CUstream stream);
/* Runs or captures `work`. */
CUresult stream_submit(CUstream stream, const struct work *work, bool wait);

/* backlog.c. All but the last are for use under the lock. */
/* Runs the command and returns 0, or queues a copy, which it will report, and returns a ticket. */
uint64_t backlog_issue(struct command *command);
size_t backlog_length(void);
bool backlog_has_passed(uint64_t ticket);
void backlog_wait_for(uint64_t ticket);
void backlog_finish(void);

/* kernels.c */
CUfunction function_named(const char *name);
void set_timing(const struct sim_timing *timing);
uint64_t jittered_duration(const struct work *work); /* under the lock */

/* memory.c */
struct sim_place place_of(CUdeviceptr address);

/* contents.c */
void read_contents(void *to, CUdeviceptr from, size_t bytes);
void write_contents(CUdeviceptr to, const void *from, size_t bytes);
void copy_contents(CUdeviceptr to, CUdeviceptr from, size_t bytes);
void forget_contents(void);

/* graphs.c */
void capture_join(CUstream stream, CUgraph graph);                 /* under the lock */
CUgraphNode capture_add(CUstream stream, const struct work *work); /* under the lock */
void report_node_created(CUgraphNode node);
bool node_id(CUgraphNode node, uint64_t *id);

/* ledger.c */
extern struct sim_record_counts record_counts;
void ledger_open(void); /* again in a forked child, which starts from nothing */
void ledger_count_call(const struct sim_call *call);
void ledger_count_work(const struct work *work); /* under the lock */
/* Lets the ledger forget intervals, as no more work will start before `now`. Under the lock. */
void ledger_settle(uint64_t now);
/* Whether the symbol, less its prefix, version and stream suffix, is `name`. */
bool call_is_named(const char *symbol, const char *name);
