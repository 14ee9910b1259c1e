#include "nsys_events.h"

#include <inttypes.h>
#include <string.h>

#include "base/nsys_numbers.h"
#include "base/progress.h"
#include "base/range_style.h"
#include "tracefile/range_name.h"

/* Every event's query begins with these, and GPU work goes on with the rest. */
enum {
    START,
    END,
    GLOBAL_ID,
    OWN_COLUMNS,
    DEVICE = OWN_COLUMNS,
    CONTEXT,
    STREAM,
    CORRELATION,
    GRAPH,
    GRAPH_NODE,
    UNTIMED,
    OWN_GPU_COLUMNS
};
#define HOST_COLUMNS "start end globalTid "
#define GPU_COLUMNS \
    "start end globalPid deviceId contextId streamId correlationId graphId graphNodeId untimed "

static int64_t integer(sqlite3_stmt *row, int column)
{
    return sqlite3_column_int64(row, column);
}

static int64_t amount(sqlite3_stmt *row, int column)
{
    return capture_amount(integer(row, column));
}

/* For an id that each process counts by itself. */
static void *key_in_process(sqlite3_stmt *row, int column)
{
    return GSIZE_TO_POINTER((uint64_t)integer(row, column) << 24 |
                            nsys_pid(integer(row, GLOBAL_ID)));
}

/* NULL once there are too many. */
static struct capture_process *process_of(struct nsys *nsys, sqlite3_stmt *row)
{
    int64_t pid = nsys_pid(integer(row, GLOBAL_ID));
    struct capture_process *process = nsys_find_process(nsys, pid);

    if (process)
        return process;
    if (g_hash_table_size(nsys->processes) == CAPTURE_MAX_PROCESSES) {
        nsys->too_many_processes = true;
        return NULL;
    }
    process = capture_add_process(nsys->capture, SOURCE_NSYS);
    process->row.pid = pid;
    g_hash_table_insert(nsys->processes, GINT_TO_POINTER(pid), process);
    return process;
}

static void add_until(struct nsys *nsys, sqlite3_stmt *row, int64_t end, struct import_item *item)
{
    struct capture_process *process = process_of(nsys, row);

    item->event.start = integer(row, START);
    if (!process || column_is_null(row, START) ||
        __builtin_sub_overflow(end, item->event.start, &item->event.duration))
        nsys->capture->unusable_count++;
    else
        capture_add(nsys->capture, process, item);
}

static void add(struct nsys *nsys, sqlite3_stmt *row, struct import_item *item)
{
    if (column_is_null(row, END))
        nsys->capture->unusable_count++;
    else
        add_until(nsys, row, integer(row, END), item);
}

/* An initialiser would zero only one member of the union. */
static void begin_item(struct import_item *item, enum item_type type)
{
    memset(item, 0, sizeof *item);
    item->type = type;
}

/* Frames come outermost first. */
#define FRAME_COLUMNS "id stackDepth $symbol $module $file line"
static void read_frame(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    struct catalog *catalog = nsys->capture->catalog;
    void *chain = GSIZE_TO_POINTER(integer(row, 0));
    const char *path = column_text(row, 3);

    if (strstr(path, "libToolsInjection") || strstr(path, "libcupti"))
        return; /* the profiler's own frames */

    bool is_python = strcmp(path, NSYS_PYTHON_MODULE) == 0;
    struct module_row module = {.path = is_python ? 0 : catalog_string(catalog, path, -1)};
    struct frame_row frame = {.kind = is_python ? FRAME_PYTHON : FRAME_NAMED,
                              .module = catalog_intern(catalog, TABLE_MODULE, &module),
                              .function = nsys_string(nsys, row, 2),
                              .file = nsys_string(nsys, row, 4),
                              .line = (int32_t)integer(row, 5)};
    stack_id caller = GPOINTER_TO_INT(g_hash_table_lookup(nsys->stacks, chain));
    g_hash_table_insert(nsys->stacks, chain,
                        GINT_TO_POINTER(catalog_push_frame(catalog, caller, &frame)));
}

#define CALL_COLUMNS HOST_COLUMNS "$nameId correlationId returnValue callchainId eventClass"
enum {
    CALL_NAME = OWN_COLUMNS,
    CALL_CORRELATION,
    CALL_RESULT,
    CALL_CHAIN
};

static void *call_stack(const struct nsys *nsys, sqlite3_stmt *row)
{
    return column_is_null(row, CALL_CHAIN)
               ? g_hash_table_lookup(nsys->backtraces, key_in_process(row, CALL_CORRELATION))
               : g_hash_table_lookup(nsys->stacks, GSIZE_TO_POINTER(integer(row, CALL_CHAIN)));
}

static void read_backtrace(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;

    g_hash_table_insert(nsys->backtraces, key_in_process(row, CALL_CORRELATION),
                        call_stack(nsys, row));
}

static void read_call(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    const char *name = column_text(row, CALL_NAME);
    struct import_item item;

    begin_item(&item, ITEM_CALL);
    item.call.thread = nsys_thread(integer(row, GLOBAL_ID));
    item.call.name = capture_call_name(nsys->capture, name);
    item.call.correlation = integer(row, CALL_CORRELATION);
    item.call.result = integer(row, CALL_RESULT);
    if (g_str_has_prefix(name, "cu") && g_ascii_isupper(name[2]))
        item.call.flags = CALL_DRIVER;
    item.stack = GPOINTER_TO_INT(call_stack(nsys, row));
    add(nsys, row, &item);
}

static void add_gpu_work(struct nsys *nsys, sqlite3_stmt *row, struct gpu_row work,
                         const struct shape_row *shape)
{
    struct import_item item;

    work.device = (int32_t)integer(row, DEVICE);
    work.context = integer(row, CONTEXT);
    work.stream = integer(row, STREAM);
    work.correlation = integer(row, CORRELATION);
    work.graph = integer(row, GRAPH);
    work.graph_node = integer(row, GRAPH_NODE);
    work.flags = integer(row, UNTIMED) ? GPU_UNTIMED : 0;
    work.shape = catalog_intern(nsys->capture->catalog, TABLE_SHAPE, shape);
    begin_item(&item, ITEM_GPU);
    item.gpu = work;
    add(nsys, row, &item);
}

#define KERNEL_COLUMNS                                                              \
    GPU_COLUMNS "$demangledName $shortName gridX gridY gridZ blockX blockY blockZ " \
                "dynamicSharedMemory staticSharedMemory registersPerThread localMemoryPerThread"
static void read_kernel(void *data, sqlite3_stmt *row)
{
    enum {
        NAME = OWN_GPU_COLUMNS,
        SHORT_NAME,
        GRID,
        BLOCK = GRID + 3,
        DYNAMIC = BLOCK + 3,
        STATIC,
        REGISTERS,
        LOCAL
    };
    string_id name = nsys_string(data, row, column_is_null(row, NAME) ? SHORT_NAME : NAME);
    struct shape_row shape = {
        .dynamic_shared = amount(row, DYNAMIC),
        .static_shared = amount(row, STATIC),
        .registers = amount(row, REGISTERS),
        .local_per_thread = amount(row, LOCAL),
    };

    for (int axis = 0; axis < 3; axis++) {
        shape.grid[axis] = (uint32_t)integer(row, GRID + axis);
        shape.block[axis] = (uint32_t)integer(row, BLOCK + axis);
    }
    add_gpu_work(data, row, (struct gpu_row){.kind = GPU_KERNEL, .name = name}, &shape);
}

/* By default a graph is timed as a whole, without its nodes. */
static void read_whole_graph(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    g_autofree char *text = g_strdup_printf(NSYS_WHOLE_GRAPH "%" PRId64 "]", integer(row, GRAPH));
    string_id name = catalog_string(nsys->capture->catalog, text, -1);

    add_gpu_work(nsys, row, (struct gpu_row){.kind = GPU_KERNEL, .name = name},
                 &(struct shape_row){0});
}

static void read_decompression(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    string_id name = catalog_string(nsys->capture->catalog, "[CUDA decompress]", -1);

    add_gpu_work(nsys, row, (struct gpu_row){.kind = GPU_KERNEL, .name = name},
                 &(struct shape_row){0});
}

/* Nsight Systems counts from pageable, and puts unknown last. */
static enum memory_kind memory_kind(sqlite3_stmt *row, int column)
{
    bool known = !column_is_null(row, column) && integer(row, column) >= 0 &&
                 integer(row, column) < MEMORY_MANAGED_STATIC;
    return known ? MEMORY_PAGEABLE + integer(row, column) : MEMORY_UNKNOWN;
}

#define MEMCPY_COLUMNS \
    GPU_COLUMNS "bytes copyKind srcKind dstKind srcDeviceId dstDeviceId migrationCause"
static void read_memcpy(void *data, sqlite3_stmt *row)
{
    enum {
        BYTES = OWN_GPU_COLUMNS,
        KIND,
        SOURCE,
        TARGET,
        SOURCE_DEVICE,
        TARGET_DEVICE,
        CAUSE
    };
    int64_t kind = integer(row, KIND);
    struct shape_row shape = {
        .copy_kind = kind >= 0 && kind <= COPY_UNIFIED_DTOD ? kind : COPY_UNKNOWN,
        .source_kind = memory_kind(row, SOURCE),
        .target_kind = memory_kind(row, TARGET),
        .source_device = integer(row, SOURCE_DEVICE),
        .target_device = integer(row, TARGET_DEVICE),
        .migration_cause = integer(row, CAUSE),
    };

    add_gpu_work(data, row, (struct gpu_row){.kind = GPU_MEMCPY, .bytes = amount(row, BYTES)},
                 &shape);
}

#define MEMSET_COLUMNS GPU_COLUMNS "bytes value memKind"
static void read_memset(void *data, sqlite3_stmt *row)
{
    enum {
        BYTES = OWN_GPU_COLUMNS,
        VALUE,
        KIND
    };
    struct shape_row shape = {.fill_value = integer(row, VALUE),
                              .target_kind = memory_kind(row, KIND)};

    add_gpu_work(data, row, (struct gpu_row){.kind = GPU_MEMSET, .bytes = amount(row, BYTES)},
                 &shape);
}

#define MEMORY_COLUMNS                                                    \
    "start start globalPid deviceId correlationId address bytes memKind " \
    "memoryOperationType localMemoryPoolAddress"
static void read_memory(void *data, sqlite3_stmt *row)
{
    enum {
        CAUSE = DEVICE + 1,
        ADDRESS,
        BYTES,
        KIND,
        IS_RELEASE,
        POOL
    };
    enum memory_kind kind = memory_kind(row, KIND);
    struct import_item item;

    begin_item(&item, ITEM_MEMORY);
    item.correlation = integer(row, CAUSE);
    item.memory.kind = kind;
    item.memory.device =
        kind == MEMORY_PAGEABLE || kind == MEMORY_PINNED ? -1 : (int32_t)integer(row, DEVICE);
    item.memory.address = integer(row, ADDRESS);
    item.memory.bytes = integer(row, IS_RELEASE) ? -amount(row, BYTES) : amount(row, BYTES);
    item.memory.flags = integer(row, POOL) ? MEMORY_POOLED : 0;
    add(data, row, &item);
}

/* A name is in `text` or, if it was registered, in `textId`. */
#define NVTX_COLUMNS HOST_COLUMNS "eventType text $textId domainId endGlobalTid"
enum {
    NVTX_TYPE = OWN_COLUMNS,
    NVTX_TEXT,
    NVTX_REGISTERED,
    NVTX_DOMAIN,
    NVTX_END_THREAD
};

static int nvtx_name_column(sqlite3_stmt *row)
{
    return column_is_null(row, NVTX_REGISTERED) ? NVTX_TEXT : NVTX_REGISTERED;
}

static void read_domain(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;

    g_hash_table_insert(nsys->domains, key_in_process(row, NVTX_DOMAIN),
                        GINT_TO_POINTER(nsys_string(nsys, row, nvtx_name_column(row))));
}

/* 0 for a row that is no range. */
static enum range_style range_style(int64_t type)
{
    return type == NVTX_PUSH_POP || type == NVTXT_PUSH_POP     ? RANGE_PUSH_POP
           : type == NVTX_START_END || type == NVTXT_START_END ? RANGE_START_END
           : type == NVTX_MARK || type == NVTXT_MARK           ? RANGE_MARK
                                                               : 0;
}

static void read_range(struct nsys *nsys, sqlite3_stmt *row, enum range_style style)
{
    const struct capture_process *process = process_of(nsys, row);
    int64_t end = integer(row, style == RANGE_MARK ? START : END);
    int64_t end_thread = nsys_thread(integer(row, NVTX_END_THREAD));
    struct import_item item;

    begin_item(&item, ITEM_RANGE);
    item.range.style = style;
    item.range.thread = nsys_thread(integer(row, GLOBAL_ID));
    item.range.end_thread = end_thread == item.range.thread ? 0 : end_thread;
    item.range.domain =
        GPOINTER_TO_INT(g_hash_table_lookup(nsys->domains, key_in_process(row, NVTX_DOMAIN)));
    range_name_parse(nsys->capture->catalog, column_text(row, nvtx_name_column(row)), &item.range);
    if (process && style != RANGE_MARK && column_is_null(row, END)) {
        item.range.flags |= RANGE_UNFINISHED;
        end = MAX(process->end, integer(row, START));
    }
    add_until(nsys, row, end, &item);
}

static void read_nvtx(void *data, sqlite3_stmt *row)
{
    int64_t type = integer(row, NVTX_TYPE), id = integer(row, GLOBAL_ID);
    struct capture_process *process = nsys_find_process(data, nsys_pid(id));

    if (range_style(type))
        read_range(data, row, range_style(type));
    else if (type == NVTX_THREAD_NAME && process)
        capture_name_thread(process, nsys_thread(id),
                            nsys_string(data, row, nvtx_name_column(row)));
}

#define OVERHEAD_COLUMNS HOST_COLUMNS "$nameId"
static void read_overhead(void *data, sqlite3_stmt *row)
{
    struct import_item item;

    if (!nsys_find_process(data, nsys_pid(integer(row, GLOBAL_ID))))
        return;
    begin_item(&item, ITEM_RANGE);
    item.range.style = RANGE_OVERHEAD;
    item.range.thread = nsys_thread(integer(row, GLOBAL_ID));
    item.range.name = nsys_string(data, row, OWN_COLUMNS);
    add(data, row, &item);
}

#define SPAN_COLUMNS HOST_COLUMNS "text style"
static void read_span(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    struct import_item item;

    begin_item(&item, ITEM_RANGE);
    item.range.style = range_style_named(column_text(row, OWN_COLUMNS + 1));
    item.range.thread = nsys_thread(integer(row, GLOBAL_ID));
    range_name_parse(nsys->capture->catalog, column_text(row, OWN_COLUMNS), &item.range);
    if (item.range.style == RANGE_OPERATOR || item.range.style == RANGE_STEP)
        add(nsys, row, &item);
}

#define POLL_COLUMNS HOST_COLUMNS "$nameId count"
static void read_poll(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    struct import_item item;

    begin_item(&item, ITEM_POLL);
    item.poll.thread = nsys_thread(integer(row, GLOBAL_ID));
    item.poll.name = capture_call_name(nsys->capture, column_text(row, OWN_COLUMNS));
    item.poll.count = amount(row, OWN_COLUMNS + 1);
    add(nsys, row, &item);
}

#define OPERAND_COLUMNS "correlationId streamId globalPid eventId"
static void note_operands(struct nsys *nsys, sqlite3_stmt *row, struct call_operands operands)
{
    struct capture_process *process = nsys_find_process(nsys, nsys_pid(integer(row, GLOBAL_ID)));

    operands.stream_number = capture_stream_number(integer(row, 1));
    if (process)
        capture_note_operands(process, integer(row, 0), operands);
}

/* Of a synchronisation, or the recording of an event. */
static void read_operands(void *data, sqlite3_stmt *row)
{
    int64_t event = integer(row, OWN_COLUMNS);

    note_operands(
        data, row,
        (struct call_operands){.event = event >= 0 && event < UINT32_MAX ? event + 1 : 0});
}

/* Nsight Systems numbers the kinds as we do. */
static void read_stream_kind(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    uint64_t key = (uint64_t)integer(row, 0) << 24 | (integer(row, 1) & 0xffffff);

    g_hash_table_insert(nsys->stream_kinds, GSIZE_TO_POINTER(key),
                        GSIZE_TO_POINTER(integer(row, 2)));
}

/* A stream's first launch carries its kind. */
static void read_first_launch(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    void *kind = g_hash_table_lookup(nsys->stream_kinds, key_in_process(row, 1));

    if (kind)
        note_operands(nsys, row, (struct call_operands){.stream_kind = (int64_t)kind});
}

/* In order: stacks and domains before their use, and unfinished ranges once the end is known. */
static const struct query {
    const char *table, *columns, *clauses;
    row_handler *handler;
} queries[] = {
    {"CUDA_CALLCHAINS", FRAME_COLUMNS, "ORDER BY c0, c1 DESC", read_frame},
    {"CUPTI_ACTIVITY_KIND_RUNTIME", CALL_COLUMNS, "WHERE c7 IS " G_STRINGIFY(NSYS_BACKTRACE_CLASS),
     read_backtrace},
    {"CUPTI_ACTIVITY_KIND_RUNTIME", CALL_COLUMNS,
     "WHERE c7 IS NOT " G_STRINGIFY(NSYS_BACKTRACE_CLASS), read_call},
    {"CUPTI_ACTIVITY_KIND_KERNEL", KERNEL_COLUMNS, "", read_kernel},
    {"CUPTI_ACTIVITY_KIND_MEMCPY", MEMCPY_COLUMNS, "", read_memcpy},
    {"CUPTI_ACTIVITY_KIND_MEMSET", MEMSET_COLUMNS, "", read_memset},
    {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", GPU_COLUMNS, "", read_whole_graph},
    {"CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS", GPU_COLUMNS, "", read_decompression},
    {"CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", OPERAND_COLUMNS, "", read_operands},
    {"CUPTI_ACTIVITY_KIND_CUDA_EVENT", OPERAND_COLUMNS, "", read_operands},
    {"TARGET_INFO_CUDA_STREAM", "streamId processId flag", "", read_stream_kind},
    {"CUPTI_ACTIVITY_KIND_KERNEL", OPERAND_COLUMNS, "GROUP BY c1, c2 HAVING min(c0)",
     read_first_launch},
    {"CUDA_GPU_MEMORY_USAGE_EVENTS", MEMORY_COLUMNS, "", read_memory},
    {"CUTRACE_SPANS", SPAN_COLUMNS, "", read_span},
    {"CUTRACE_POLLS", POLL_COLUMNS, "", read_poll},
    {"NVTX_EVENTS", NVTX_COLUMNS, "WHERE c3 = " G_STRINGIFY(NVTX_DOMAIN_CREATE), read_domain},
    {"NVTX_EVENTS", NVTX_COLUMNS, "WHERE c1 IS NOT NULL", read_nvtx},
    {"NVTX_EVENTS", NVTX_COLUMNS, "WHERE c1 IS NULL ORDER BY c0 DESC", read_nvtx},
    {"PROFILER_OVERHEAD", OVERHEAD_COLUMNS, "", read_overhead},
    {"CUPTI_ACTIVITY_KIND_OVERHEAD", OVERHEAD_COLUMNS, "", read_overhead},
};

void nsys_read_events(struct nsys *nsys)
{
    struct progress progress = progress_begin("Importing", G_N_ELEMENTS(queries));

    for (const struct query *query = queries; query < queries + G_N_ELEMENTS(queries); query++) {
        database_each(&nsys->database, query->table, query->columns, query->clauses, query->handler,
                      nsys);
        progress_update(&progress, query - queries + 1);
    }
    progress_end(&progress);
}

bool nsys_reads_table(const char *table)
{
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++)
        if (g_str_equal(table, queries[i].table))
            return true;
    return false;
}
