/* What the program sends to the collector through a lane's ring.
 *
 * Texts, frames and stacks are sent once, and from then on named by a slot. Slots belong to a lane,
 * and a later definition replaces an earlier one. Slot 0 is "none". */
#pragma once

#include <stdint.h>

enum {
    CACHED_TEXT_SLOTS = 1 << 13,
    TEXT_SLOTS = CACHED_TEXT_SLOTS + 256, /* the rest are the names of calls */
    STACK_SLOTS = 1 << 14,
    NATIVE_FRAME_SLOTS = 1 << 14,
    FRAME_SLOTS = 2 * NATIVE_FRAME_SLOTS, /* the rest are Python's */

    RECORD_MAX_TEXT = 96 << 10,
    STACK_MAX_NATIVE = 1024, /* frames; the outer ones of a deeper stack are cut */
    STACK_MAX_PYTHON = 1024,
    RANGE_MAX_DEPTH = 1024,
};

enum record_kind {
    RECORD_PADDING, /* up to the ring's end */
    RECORD_TEXT,
    RECORD_NATIVE_FRAME,
    RECORD_PYTHON_FRAME,
    RECORD_STACK,
    RECORD_THREAD_BEGIN,
    RECORD_THREAD_NAME,
    RECORD_THREAD_END,
    RECORD_CALL,
    RECORD_RANGE_PUSH,
    RECORD_RANGE_POP,
    RECORD_RANGE_START,
    RECORD_RANGE_END,
    RECORD_MARK,
    RECORD_GPU,
    RECORD_GRAPH_NODE,
    RECORD_DEVICE,
    RECORD_NOTE,
    RECORD_HOLD,
    RECORD_STEP,
    RECORD_TENSOR,
    RECORD_NODE_MADE,
    RECORD_NODE_RUNNING,
    RECORD_WAIT,
    RECORD_PRODUCT,
    RECORD_COLLECTIVE,
    RECORD_LIBRARY_END,
    RECORD_SAMPLE,
    RECORD_KINDS,
};

struct record {
    uint16_t kind;
    uint16_t slot; /* the one that it defines, if any */
    uint32_t size; /* with this header; a multiple of its size */
    uint64_t time; /* in ticks. The collector merges lanes by it; 0 means "at once" */
};

struct text_record {
    struct record header;
    char text[];
};

struct native_frame_record {
    struct record header;
    uint64_t offset; /* an address in the ELF file; in memory, if `path` is empty */
    uint8_t build_id_size;
    uint8_t build_id[39];
    char path[];
};

struct python_frame_record {
    struct record header;
    int32_t line;
    char names[]; /* the function, a NUL, the file, a NUL */
};

struct stack_record {
    struct record header;
    uint16_t depth;
    uint16_t frames[]; /* outermost first; slot 0 stands for frames that were cut */
};

/* RECORD_THREAD_BEGIN gives the lane a new owner. RECORD_THREAD_NAME may name any thread. */
struct thread_record {
    struct record header;
    int32_t thread;
    char name[];
};

enum call_effect {
    EFFECT_NONE,
    EFFECT_KERNEL,
    EFFECT_GRAPH,
    EFFECT_COPY,
    EFFECT_SET,
    EFFECT_ALLOCATE,
    EFFECT_FREE,
    EFFECT_RESET, /* frees everything on a device */
};

enum call_mark {
    MARK_DRIVER = 1 << 0,
    MARK_CAPTURED = 1 << 1,
    MARK_AWAITED = 1 << 2, /* a GPU record must follow */
    MARK_OUTSIDE = 1 << 3, /* of any window: sent only for its effect */
    MARK_ALIAS = 1 << 4,   /* a repeat of a call, to give another of its correlation ids */
    MARK_POOLED = 1 << 5,
    MARK_POLLED = 1 << 6, /* no one call, but a query that was repeated until it succeeded */
};

/* A stack, and for a worker thread, the thread that waits for it. */
struct origin {
    uint16_t stack;
    uint16_t waiter_stack; /* a slot of this lane; 0 for that of the waiter's RECORD_WAIT */
    int32_t waiter_thread;
};

/* The header's time is the call's end. */
struct call_record {
    struct record header;
    uint64_t start;
    uint64_t stream;
    struct origin origin;
    uint32_t correlation;
    int32_t result;
    uint16_t name;
    uint16_t kernel;
    uint8_t effect;
    uint8_t marks;
    uint8_t copy_kind; /* both as CUPTI numbers them */
    uint8_t memory_kind;
    union {
        struct {
            uint32_t grid[3];
            uint32_t shared_bytes;
            uint16_t block[3]; /* saturated; no device takes more than 1,024 */
        } launch;
        struct {
            uint64_t bytes;
            uint64_t address;
            int32_t device;
        } memory;
        struct {
            uint64_t no_bytes;
            uint64_t event;
            uint8_t creates_stream, is_non_blocking;
        } order; /* if it has no effect */
    };
};

struct range_record {
    struct record header;
    uint64_t key; /* pairs a pop with its push (the domain), or an end with its start (the id) */
    uint16_t name;
    uint16_t domain;
};

enum work_kind {
    WORK_KERNEL = 1,
    WORK_COPY,
    WORK_SET
};

/* Kinds of copy that follow CUPTI's own. */
enum {
    WORK_MIGRATION_HTOD = 11,
    WORK_MIGRATION_DTOH,
    WORK_MIGRATION_DTOD,
};

struct gpu_record {
    struct record header;
    uint64_t start, end; /* as CUPTI gave them: nanoseconds, not ticks */
    uint64_t graph_node;
    uint32_t graph, correlation, device, context, stream;
    uint16_t kind;
    uint16_t name;
    union {
        struct {
            uint32_t grid[3], block[3];
            uint32_t dynamic_shared, static_shared, local_per_thread, registers;
        } kernel;
        struct {
            uint64_t bytes;
            uint32_t source_device, target_device, fill_value;
            uint8_t copy_kind, source_kind, target_kind, migration_cause;
        } memory;
    };
};

struct graph_node_record {
    struct record header;
    uint64_t node;
    uint64_t original; /* if it is a clone; otherwise it was made at `origin` */
    struct origin origin;
};

struct device_record {
    struct record header;
    uint64_t memory_bytes;
    uint32_t device, multiprocessors, compute_major, compute_minor;
    uint8_t uuid[16];
    char name[];
};

enum report_kind {
    REPORT_WARNING,
    REPORT_LOSS,
    REPORT_NO_GPU_TIMES,
    REPORT_PYTHON_VERSION, /* not a note, but a fact for the process row */
    REPORT_NO_GPU,         /* there are no GPU times, but none are missing: nothing ran */
    REPORT_INFO,
    REPORT_KINDS,
};

struct note_record {
    struct record header;
    uint32_t kind;
    char text[];
};

struct hold_record {
    struct record header;
    uint32_t hold; /* enum hold */
    uint32_t held;
};

/* Ends the step in progress, if any, and begins `number` unless that is negative. */
struct step_record {
    struct record header;
    int64_t number;
};

/* PyTorch's allocator has handed out a block, taken one back, or run out of memory. */
struct tensor_record {
    struct record header;
    uint64_t address;
    int64_t bytes; /* negative for a release */
    int64_t total_allocated, total_reserved;
    struct origin origin;
    int32_t device;
    uint8_t is_refused;
};

/* An autograd node, as PyTorch names it. RECORD_NODE_MADE says where it was made. After
 * RECORD_NODE_RUNNING, what the lane does is part of that node; `maker` is 0 for none. */
struct node_record {
    struct record header;
    uint64_t sequence;
    uint32_t maker; /* PyTorch's own number for the thread */
    uint16_t stack;
};

/* The thread begins to wait for a backward pass. */
struct wait_record {
    struct record header;
    uint16_t stack;
};

/* The kernels that the lane launches, up to a RECORD_LIBRARY_END, compute this matrix product. */
struct product_record {
    struct record header;
    int64_t m, n, k, batch;
    uint16_t input_type, output_type; /* cudaDataType */
    uint16_t compute_type;            /* cublasComputeType_t */
    uint8_t unaligned;                /* a bit each for m, n and k, from the lowest */
};

/* NCCL's calls, without their prefix. One whose name begins with another's comes before it. */
#define COLLECTIVE_CALLS(X)                      \
    X(AllReduce)                                 \
    X(AllGather)                                 \
    X(AlltoAll)                                  \
    X(ReduceScatter)                             \
    X(Reduce)                                    \
    X(Broadcast)                                 \
    X(Gather)                                    \
    X(Scatter)                                   \
    X(SendRecv) /* stands for a group of both */ \
    X(Send)                                      \
    X(Recv)

#define AS_COLLECTIVE_CALL(name) COLLECTIVE_##name,
enum collective_call {
    COLLECTIVE_NONE,
    COLLECTIVE_CALLS(AS_COLLECTIVE_CALL) COLLECTIVE_CALLS_END
};

enum collective_subject {
    SUBJECT_RANGE,        /* the lane's innermost one */
    SUBJECT_FIRST_KERNEL, /* of those that it launches, up to a RECORD_LIBRARY_END */
    SUBJECT_EVERY_KERNEL,
};

/* Zeros are unknown. */
struct collective_record {
    struct record header;
    uint64_t communicator, bytes, number;
    int32_t size, order, peer; /* as in a collective_row */
    uint8_t call;              /* enum collective_call */
    uint8_t subject;
};

enum sampled_state {
    SAMPLED_NOTHING, /* the thread has ended, or the window has */
    SAMPLED_RUNNING,
    SAMPLED_IN_CUDA,
    SAMPLED_GIL,
    SAMPLED_LOCK,
    SAMPLED_SLEEP,
    SAMPLED_FILE,
    SAMPLED_SOCKET,
    SAMPLED_PAGE_FAULT,
    SAMPLED_CHILD,
    SAMPLED_BLOCKED,
    SAMPLED_STATES,
};

/* What a thread is doing, from now until its next such record. The slots are the sampler's. */
struct sample_record {
    struct record header;
    int64_t runnable_ns; /* since its last */
    uint32_t round;      /* the channel's sampling_rounds */
    int32_t thread, holder_thread;
    uint16_t stack, holder_stack;
    uint8_t state, is_collecting;
};

_Static_assert(sizeof(struct record) == 16, "any gap at the ring's end can hold padding");
_Static_assert(sizeof(struct call_record) == 80, "calls are the bulk of the traffic");
