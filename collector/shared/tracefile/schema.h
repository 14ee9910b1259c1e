/* The tables that a trace is made of. docs/internals/trace-format.md is the specification.
 *
 * Every row is a struct of 64-bit integers, and a field's position is its column's number in the
 * file. So the format grows by appending fields, tables and enumerators; nothing is ever reordered
 * or reused. Zero means "none" or "unknown" wherever that makes sense. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TRACE_FORMAT_VERSION = 1,
    TRACE_MAX_TEXT = 1 << 17, /* bytes in one string */
    TRACE_MAX_DEPTH = 4096,   /* links in one stack or scope */
    RANGE_COUNTERS = 8,
};

/* Times and durations beyond this are refused, so that sums of a few cannot overflow. */
#define TRACE_MAX_TIME (INT64_C(1) << 61)

enum table {
    TABLE_NONE,
    /* Definitions: interned, and named by id in other rows. Each refers only to those before it. */
    TABLE_STRING,
    TABLE_MODULE,
    TABLE_FRAME,
    TABLE_STACK,
    TABLE_SCOPE,
    TABLE_SITE,
    TABLE_SHAPE,
    TABLE_INPUTS,
    TABLE_COLLECTIVE,
    TABLE_PRODUCT,
    DEFINITIONS_END,
    /* Facts about the process. */
    TABLE_PROCESS = 16,
    TABLE_DEVICE,
    TABLE_THREAD,
    TABLE_SYMBOL,
    TABLE_NOTE,
    TABLE_END,
    /* Events. Each row begins as a struct event does. */
    TABLE_CALL = 32,
    TABLE_GPU,
    TABLE_RANGE,
    TABLE_MEMORY,
    TABLE_POLL,
    TABLE_WINDOW,
    /* What was in progress at the checkpoint that follows them. */
    TABLE_OPEN_CALL,
    TABLE_OPEN_RANGE,
    TABLE_CHECKPOINT,
    /* Later events. */
    TABLE_TENSOR, /* memory rows, kept apart because release 0.1.0 would add them to CUDA's */
    TABLE_SAMPLE,
    TABLE_LOAD,
    TABLES_END,
};

typedef int64_t string_id, module_id, frame_id, stack_id, scope_id, site_id, shape_id, inputs_id,
    collective_id, product_id;

struct module_row {
    string_id path;
    string_id build_id; /* lower-case hexadecimal */
};

enum frame_kind {
    FRAME_NATIVE = 1, /* module and offset; its names come in symbol rows */
    FRAME_PYTHON,     /* function, file and line */
    FRAME_CUT,        /* stands for the outer frames of a stack that was too deep */
    FRAME_NAMED,      /* native, imported with its function but no address */
};

struct frame_row {
    int64_t kind;
    module_id module;
    int64_t offset; /* of the call instruction, as an address in the ELF file */
    string_id function;
    string_id file;
    int64_t line;
};

struct stack_row {
    stack_id caller;
    frame_id frame;
};

enum range_style {
    RANGE_PUSH_POP = 1,
    RANGE_START_END,
    RANGE_MARK,
    RANGE_ANNOTATION, /* imported: record_function, ProfilerStep */
    RANGE_OPERATOR,   /* imported: a framework's operator */
    RANGE_PYTHON,     /* imported: a Python function's call. Never part of a scope */
    RANGE_STEP,       /* one iteration as --step defined it; process-wide, never part of a scope */
    RANGE_OVERHEAD,   /* imported: the profiler's own work. Never part of a scope */
};

/* The ranges open on a thread, innermost last, by their folded names. */
struct scope_row {
    scope_id outer;
    string_id name;
    string_id domain;
    int64_t style;
};

/* Where on the host something was done. `waiter` and `forward` are inferred. */
struct site_row {
    scope_id scope;
    stack_id stack;
    site_id waiter; /* where the thread that this one works for was waiting */
    int64_t waiter_thread;
    site_id forward; /* the forward operator whose gradient this computes */
};

/* CUPTI's numbering, and then that of Nsight Systems for the migrations of unified memory. */
enum copy_kind {
    COPY_UNKNOWN,
    COPY_HTOD,
    COPY_DTOH,
    COPY_HTOA,
    COPY_ATOH,
    COPY_ATOA,
    COPY_ATOD,
    COPY_DTOA,
    COPY_DTOD,
    COPY_HTOH,
    COPY_PTOP,
    COPY_UNIFIED_HTOD,
    COPY_UNIFIED_DTOH,
    COPY_UNIFIED_DTOD,
};

static inline bool copy_is_migration(int64_t copy_kind)
{
    return copy_kind >= COPY_UNIFIED_HTOD && copy_kind <= COPY_UNIFIED_DTOD;
}

/* CUPTI's numbering. */
enum migration_cause {
    MIGRATION_UNKNOWN,
    MIGRATION_REQUESTED, /* by cudaMemPrefetchAsync */
    MIGRATION_FAULT,
    MIGRATION_SPECULATIVE,
    MIGRATION_EVICTION,
    MIGRATION_ACCESS_COUNTERS,
};

/* CUPTI's numbering. */
enum memory_kind {
    MEMORY_UNKNOWN,
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_ARRAY,
    MEMORY_MANAGED,
    MEMORY_DEVICE_STATIC,
    MEMORY_MANAGED_STATIC,
};

/* What a launch, copy or memset has in common with its repeats. */
struct shape_row {
    int64_t grid[3];
    int64_t block[3];
    int64_t dynamic_shared;
    int64_t static_shared;
    int64_t registers;
    int64_t local_per_thread;
    int64_t copy_kind;
    int64_t source_kind; /* enum memory_kind */
    int64_t target_kind;
    int64_t source_device; /* peer copies only */
    int64_t target_device;
    int64_t fill_value;
    int64_t migration_cause;
};

/* An operator's arguments, each a JSON array with an element per argument. */
struct inputs_row {
    string_id dims;
    string_id types;
    string_id values;
};

struct collective_row {
    string_id kind; /* "allreduce" */
    string_id element_type;
    int64_t elements_in;
    int64_t elements_out;
    string_id group;
    int64_t group_size;
    string_id group_ranks;
    /* From NCCL's payloads, which have no element type. `group` is then its communicator's hash. */
    int64_t bytes;       /* as the call counts them: for a gather or scatter, one rank's share */
    int64_t group_order; /* members that are sorted by this, then by rank, are in NCCL's order */
    int64_t peer;        /* of a send or receive: its place in that order, plus one */
};

enum product_flag {
    PRODUCT_CONTINUED = 1 << 0, /* not the first kernel of the call, so it counts no arithmetic */
    PRODUCT_IMPORTED = 1 << 1,  /* read from an operator's inputs, not from cuBLAS's arguments */
    /* A matrix's rows or columns of this length do not begin at multiples of 16 bytes. */
    PRODUCT_UNALIGNED_M = 1 << 2,
    PRODUCT_UNALIGNED_N = 1 << 3,
    PRODUCT_UNALIGNED_K = 1 << 4,
    PRODUCT_UNALIGNED = PRODUCT_UNALIGNED_M | PRODUCT_UNALIGNED_N | PRODUCT_UNALIGNED_K,
};

enum number_type {
    NUMBER_UNKNOWN,
    NUMBER_FP64,
    NUMBER_FP32,
    NUMBER_TF32,
    NUMBER_FP16,
    NUMBER_BF16,
    NUMBER_FP8,
    NUMBER_FP6,
    NUMBER_FP4,
    NUMBER_INT8,
    NUMBER_INT32,
    NUMBER_COMPLEX64,
    NUMBER_COMPLEX128,
    NUMBER_TYPES
};

/* `batch` products of an m by k matrix and a k by n one. */
struct product_row {
    int64_t m, n, k, batch;
    int64_t type; /* enum number_type: what is multiplied, so TF32 for FP32 that may be rounded */
    int64_t input_type, output_type; /* what is in memory */
    int64_t flags;
};

enum process_source {
    SOURCE_RECORDED = 1,
    SOURCE_PYTORCH,
    SOURCE_NSYS,
    SOURCE_JAX,
};

/* A framework's own profiler runs for a stretch that the user chose, and records no results. */
static inline bool source_is_framework(int64_t source)
{
    return source == SOURCE_PYTORCH || source == SOURCE_JAX;
}

struct process_row {
    string_id id;  /* this process image; files that share it are parts of one trace */
    string_id run; /* shared by the processes of one run; empty if that cannot be known */
    string_id command;
    string_id host;
    string_id clock; /* processes that share this, if set, share a clock */
    int64_t pid;
    int64_t rank; /* -1 if it has none */
    int64_t world_size;
    int64_t start;       /* on the process's clock, like all times in its trace */
    int64_t wall_offset; /* added to a time, gives nanoseconds since 1970 */
    int64_t source;
    string_id writer;
    int64_t driver_version; /* as CUDA counts: 13000 is 13.0 */
    int64_t cupti_version;
    string_id python_version;
};

struct device_row {
    int64_t device; /* the process's own number for it */
    string_id name;
    string_id uuid;
    int64_t multiprocessors;
    int64_t compute_major;
    int64_t compute_minor;
    int64_t memory_bytes;
};

struct thread_row {
    int64_t thread;
    string_id name;
};

enum symbol_source {
    SYMBOL_ELF = 1,
    SYMBOL_DWARF
};

/* A native frame's name. DWARF may give several, one per inlined function, outermost at depth 0;
 * they supersede the ELF one. */
struct symbol_row {
    frame_id frame;
    int64_t source;
    int64_t depth;
    string_id function; /* possibly mangled */
    string_id file;
    int64_t line;
};

enum note_kind {
    NOTE_INFO = 1,
    NOTE_WARNING,      /* something is less exact than usual, but nothing is missing */
    NOTE_LOSS,         /* something that was asked for is missing, in an unknown amount */
    NOTE_NO_GPU_TIMES, /* why not, and what to do */
    NOTE_DROPPED_EVENTS,
    NOTE_DROPPED_GPU_RECORDS,
    NOTE_UNRECORDED_LAUNCHES, /* succeeded, but no GPU record came */
    NOTE_UNREAD_GPU_WORK,     /* an imported file holds a kind of it that we do not know */
};

/* A note with a count adds to the earlier ones of its kind and text. One without is a standing
 * fact, which every segment restates. */
struct note_row {
    int64_t kind;
    int64_t count;
    string_id text;
};

enum ending {
    ENDING_EXIT = 1,
    ENDING_ABRUPT,   /* without exit handlers: a signal, _exit or exec */
    ENDING_CONTINUED /* the trace goes on in another file */
};

/* A file is whole if this is its last block. */
struct end_row {
    int64_t time;
    int64_t ending;
};

struct event {
    int64_t start;
    int64_t duration;
};

enum call_flag {
    CALL_DRIVER = 1 << 0,   /* of the driver API, not the runtime */
    CALL_CAPTURED = 1 << 1, /* added a node to a graph, and so ran nothing */
};

/* How a stream relates to the legacy default stream. */
enum stream_kind {
    STREAM_UNKNOWN,
    STREAM_BLOCKING, /* it and the legacy stream wait for each other */
    STREAM_NON_BLOCKING,
    STREAM_LEGACY,
};

struct call_row {
    int64_t start;
    int64_t duration;
    int64_t thread;
    string_id name; /* without version or _ptsz suffix */
    site_id site;
    int64_t result;
    int64_t correlation;
    int64_t flags;
    int64_t stream;   /* the handle that the program passed, not CUPTI's number */
    string_id kernel; /* possibly mangled */
    shape_id shape;
    int64_t bytes;
    int64_t event;         /* the one that it records or waits for: a handle, or any other id */
    int64_t stream_number; /* imported: its stream as GPU rows number it, plus one */
    int64_t stream_kind;   /* of the stream that it creates or, if imported, uses */
};

enum gpu_kind {
    GPU_KERNEL = 1,
    GPU_MEMCPY,
    GPU_MEMSET
};

enum gpu_flag {
    /* It ran, but its times were lost. `start` is only a nearby time, and `duration` is 0. */
    GPU_UNTIMED = 1 << 0,
};

struct gpu_row {
    int64_t start;
    int64_t duration;
    int64_t device;
    int64_t stream;
    int64_t context;
    int64_t kind;
    string_id name; /* kernels only; possibly mangled */
    shape_id shape;
    int64_t bytes;
    int64_t flags;
    int64_t correlation;
    string_id launch_call; /* 0 if the launch is unknown, and then so are the next four */
    int64_t launch_start;
    int64_t launch_duration;
    int64_t launch_thread;
    site_id site;
    int64_t graph;
    int64_t graph_node;
    site_id capture_site; /* where the graph's node was captured */
    collective_id collective;
    int64_t collective_number; /* from 1; the same on every rank that takes part */
    product_id product;
};

enum range_flag {
    RANGE_UNFINISHED = 1 << 0,  /* still open when recording stopped; ends there */
    RANGE_IS_OPERATOR = 1 << 1, /* an NVTX range that PyTorch's emit_nvtx put around an operator */
    RANGE_IS_BACKWARD = 1 << 2,
};

/* range_name.h fills in and reads back the names and counters. */
struct range_row {
    int64_t start;
    int64_t duration;
    int64_t thread;
    int64_t style;
    string_id name; /* folded: "step {n}" */
    string_id domain;
    scope_id outer; /* what was open around it */
    int64_t flags;
    int64_t end_thread; /* if not `thread` */
    inputs_id inputs;
    int64_t sequence;  /* autograd's sequence number, plus one */
    string_id pattern; /* the full name with "{n}" for each counter, if that is not `name` */
    int64_t counters[RANGE_COUNTERS];
    collective_id collective; /* of one of NCCL's calls; without a kind, it made the communicator */
    int64_t collective_number; /* as in a gpu row, but sends and receives are counted apart */
    site_id site;              /* of some imported ones: the Python stack as it began */
};

enum memory_flag {
    MEMORY_FRAMEWORK = 1 << 0, /* handed out by a framework's allocator, not by CUDA */
    MEMORY_POOLED = 1 << 1,    /* from a stream-ordered pool */
    MEMORY_RESTATED = 1 << 2,  /* allocated before this segment or window, and still live */
    MEMORY_HAS_TOTALS = 1 << 3,
};

struct memory_row {
    int64_t start;
    int64_t duration; /* always 0 */
    int64_t thread;
    int64_t device; /* -1 for the host */
    int64_t kind;   /* enum memory_kind */
    int64_t flags;
    int64_t address;
    int64_t bytes; /* negative for a release */
    site_id site;
    int64_t total_allocated; /* the framework's own figures, after this event */
    int64_t total_reserved;
    int64_t refused_bytes; /* a request that ran out of memory; then `bytes` is 0 */
};

/* Calls such as cudaEventQuery, which are counted over an interval and not timed. */
struct poll_row {
    int64_t start;
    int64_t duration;
    int64_t thread;
    string_id name;
    int64_t count;
    /* With a count of 0 it is a wait: one query, repeated from `start` until it succeeded. */
    site_id site;
    int64_t stream;
    int64_t event;
};

/* A stretch during which calls were recorded. A trace with none was recorded throughout. A window
 * that stays open is written in pieces that touch. */
struct window_row {
    int64_t start;
    int64_t duration;
};

enum sample_state {
    SAMPLE_RUNNING = 1, /* or runnable */
    SAMPLE_IN_CUDA,     /* in a recorded call, which has the stack */
    SAMPLE_GIL,         /* from here on it is blocked */
    SAMPLE_LOCK,
    SAMPLE_SLEEP,
    SAMPLE_FILE,
    SAMPLE_SOCKET,
    SAMPLE_PAGE_FAULT,
    SAMPLE_CHILD,
    SAMPLE_BLOCKED, /* on something else, or something unknown */
};

/* Samples of one thread that were alike: from the first of them until the next that differed. */
struct sample_row {
    int64_t start;
    int64_t duration;
    int64_t thread;
    int64_t state;
    site_id site;
    int64_t count;         /* 0 if it only carries on the row before it */
    int64_t runnable;      /* the part of the duration spent waiting for a core */
    int64_t is_collecting; /* it, or the holder, was in Python's garbage collector */
    int64_t holder_thread; /* of the GIL that it waits for */
    site_id holder_site;
};

/* The whole process, over some seconds in which it was sampled. */
struct load_row {
    int64_t start;
    int64_t duration;
    int64_t cores;     /* that it may run on */
    int64_t quota;     /* its cgroup's, in thousandths of a core */
    int64_t throttled; /* that cgroup's time */
    int64_t major_faults;
    int64_t workers;     /* processes of PyTorch's DataLoaders */
    int64_t worker_time; /* their lifetimes within the duration, summed */
    int64_t worker_cpu;  /* and how much of that they ran */
    int64_t torn_samples;
};

struct checkpoint_row {
    int64_t start;
    int64_t duration;         /* always 0 */
    int64_t awaited_launches; /* whose GPU records have not come yet */
    /* The oldest of those, if any. */
    int64_t awaited_start;
    int64_t awaited_thread;
    string_id awaited_call;
    string_id awaited_kernel;
    site_id awaited_site;
};

enum {
    SCHEMA_MAX_COLUMNS = 32,
    SCHEMA_MAX_REFERENCES = 8
};

struct reference {
    uint8_t column;
    uint8_t table;
};

/* What this version knows of a table's kinds and flags. A column of 0 means that there is none. */
struct known_values {
    uint8_t kind_column, last_kind; /* kinds count from 1 */
    uint8_t flags_column, last_flag;
};

struct schema {
    const char *name;
    uint8_t columns;
    uint8_t lane; /* the column that rows are grouped by in a block, or 0 */
    struct reference references[SCHEMA_MAX_REFERENCES + 1]; /* ends with TABLE_NONE */
    struct known_values known;
};

/* NULL for a table that this version does not know. */
const struct schema *schema_of(unsigned table);

/* Removes the rows that have a kind or a flag from a later version, and returns how many remain. */
size_t schema_keep_known_rows(enum table table, void *rows, size_t count);

static inline bool table_is_definition(unsigned table)
{
    return table > TABLE_NONE && table < DEFINITIONS_END;
}

static inline bool table_is_event(unsigned table)
{
    return table >= TABLE_CALL && table < TABLES_END;
}

static inline size_t row_size(enum table table)
{
    return schema_of(table)->columns * sizeof(int64_t);
}
