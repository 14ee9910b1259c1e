/* An export also holds the environment, the program's output and every process of the host. Only
 * the tables named here and in nsys_events.c are read, and only for the traced processes. */
#include "nsys.h"

#include <string.h>

#include "base/nsys_numbers.h"
#include "nsys_events.h"
#include "tracefile/wide_hash.h"

static struct capture_process *process_in(const struct nsys *nsys, sqlite3_stmt *row)
{
    return nsys_find_process(nsys, nsys_pid(sqlite3_column_int64(row, 0)));
}

static void read_command(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    struct capture_process *process = process_in(nsys, row);

    if (process)
        process->row.command = capture_command(nsys->capture, column_text(row, 1));
}

static void read_rank(void *data, sqlite3_stmt *row)
{
    struct capture_process *process = process_in(data, row);

    if (!process || column_is_null(row, 1))
        return;
    process->row.rank = MAX(sqlite3_column_int(row, 1), -1);
    process->row.world_size = MAX(sqlite3_column_int(row, 2), 0);
}

static void read_window(void *data, sqlite3_stmt *row)
{
    struct capture_process *process = process_in(data, row);

    if (process)
        capture_add_window(process, sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2));
}

/* A name given through NVTX is the better one. */
static void read_thread_name(void *data, sqlite3_stmt *row)
{
    struct capture_process *process = process_in(data, row);
    int64_t thread = nsys_thread(sqlite3_column_int64(row, 0));

    if (process && !g_hash_table_contains(process->thread_names, GINT_TO_POINTER(thread)))
        capture_name_thread(process, thread, nsys_string(data, row, 1));
}

static void read_session_start(void *data, sqlite3_stmt *row)
{
    struct nsys *nsys = data;
    int64_t start = sqlite3_column_int64(row, 0);

    for (guint i = 0; i < nsys->capture->processes->len && start > 0 && start < TRACE_MAX_TIME;
         i++) {
        struct capture_process *process = nsys->capture->processes->pdata[i];
        process->row.wall_offset = start;
    }
}

struct gpus {
    struct nsys *nsys;
    GHashTable *by_id; /* struct device_row */
};

#define GPU_COLUMNS "id cuDevice name uuid smCount computeMajor computeMinor totalMemory"
static void read_gpu(void *data, sqlite3_stmt *row)
{
    enum {
        ID,
        CUDA_NUMBER,
        NAME,
        UUID,
        MULTIPROCESSORS,
        MAJOR,
        MINOR,
        MEMORY
    };
    struct gpus *gpus = data;
    const GPtrArray *processes = gpus->nsys->capture->processes;
    struct device_row device = {
        .device = sqlite3_column_int(row, column_is_null(row, CUDA_NUMBER) ? ID : CUDA_NUMBER),
        .name = nsys_string(gpus->nsys, row, NAME),
        .uuid = nsys_string(gpus->nsys, row, UUID),
        .multiprocessors = sqlite3_column_int(row, MULTIPROCESSORS),
        .compute_major = sqlite3_column_int(row, MAJOR),
        .compute_minor = sqlite3_column_int(row, MINOR),
        .memory_bytes = sqlite3_column_int64(row, MEMORY),
    };

    g_hash_table_insert(gpus->by_id, GINT_TO_POINTER(sqlite3_column_int(row, ID)),
                        g_memdup2(&device, sizeof device));
    for (guint i = 0; i < processes->len; i++)
        capture_describe_device(processes->pdata[i], &device);
}

/* CUDA_VISIBLE_DEVICES gives each process numbers of its own. */
#define NUMBERING_COLUMNS "pid gpuId cudaId"
static void read_device_number(void *data, sqlite3_stmt *row)
{
    struct gpus *gpus = data;
    struct capture_process *process = nsys_find_process(gpus->nsys, sqlite3_column_int(row, 0));
    struct device_row *device =
        g_hash_table_lookup(gpus->by_id, GINT_TO_POINTER(sqlite3_column_int(row, 1)));

    if (process && device) {
        device->device = sqlite3_column_int(row, 2);
        capture_describe_device(process, device);
    }
}

static void read_devices(struct nsys *nsys)
{
    g_autoptr(GHashTable) by_id = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct gpus gpus = {nsys, by_id};

    database_each(&nsys->database, "TARGET_INFO_GPU", GPU_COLUMNS, "LIMIT 256", read_gpu, &gpus);
    database_each(&nsys->database, "TARGET_INFO_CUDA_DEVICE", NUMBERING_COLUMNS,
                  "WHERE c1 IS NOT NULL", read_device_number, &gpus);
}

static void note_whole_graphs(void *data, G_GNUC_UNUSED sqlite3_stmt *row)
{
    capture_note(data, NOTE_WARNING,
                 "Nsight Systems timed CUDA graphs as wholes, so each counts as one kernel; to see "
                 "inside them, profile again with --cuda-graph-trace=node");
}

static void set_flag(void *flag, G_GNUC_UNUSED sqlite3_stmt *row)
{
    *(bool *)flag = true;
}

/* CUDA's work is on a stream. What draws, in Vulkan, OpenGL or Direct3D, is a "workload". */
static bool holds_gpu_work(struct database *database, const char *table)
{
    static const char *const only_wait[] = {
        "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "CUPTI_ACTIVITY_KIND_CUDA_EVENT",
        "CUPTI_ACTIVITY_KIND_GRAPH_HOST_NODE_AND_HOST_LAUNCH", NULL};
    bool found = false;

    if (g_str_has_prefix(table, "CUPTI_ACTIVITY_KIND_") && !g_strv_contains(only_wait, table))
        database_each(database, table, "start end streamId",
                      "WHERE c1 > c0 AND c2 IS NOT NULL LIMIT 1", set_flag, &found);
    else if (g_str_has_suffix(table, "_WORKLOAD") && !strstr(table, "VIDEO"))
        database_each(database, table, "start", "LIMIT 1", set_flag, &found);
    return found;
}

static void note_unread_work(struct nsys *nsys)
{
    g_auto(GStrv) tables = database_tables(&nsys->database);

    for (char **table = tables; *table; table++)
        if (!nsys_reads_table(*table) && holds_gpu_work(&nsys->database, *table))
            capture_note_unread_work(nsys->capture, *table);
}

static void note_lost_events(void *data, G_GNUC_UNUSED sqlite3_stmt *row)
{
    capture_note(data, NOTE_WARNING,
                 "Nsight Systems warned that it may not have collected every CUDA event");
}

static void relay_warning(void *data, sqlite3_stmt *row)
{
    capture_relay_warning(data, sqlite3_column_int(row, 1) == NSYS_SEVERITY_ERROR,
                          column_text(row, 0) + strlen(NSYS_OUR_DIAGNOSTIC));
}

static void read_facts(struct nsys *nsys)
{
    struct database *database = &nsys->database;

    database_each(database, "PROCESSES", "globalPid name", "", read_command, nsys);
    database_each(database, "MPI_RANKS", "globalTid rank worldSize", "", read_rank, nsys);
    database_each(database, "CUTRACE_WINDOWS", "globalPid start end", "", read_window, nsys);
    database_each(database, "ThreadNames", "globalTid $nameId", "", read_thread_name, nsys);
    database_each(database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "LIMIT 1",
                  read_session_start, nsys);
    read_devices(nsys);
    note_unread_work(nsys);
    database_each(database, "META_DATA_EXPORT", "name value",
                  "WHERE c0 = 'EXPORT_PRODUCT_NAME' AND c1 = 'cutrace'", set_flag,
                  &nsys->capture->is_our_export);
    database_each(database, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "start", "LIMIT 1",
                  note_whole_graphs, nsys->capture);
    database_each(database, "DIAGNOSTIC_EVENT", "text",
                  "WHERE c0 LIKE 'Not all CUDA events%' LIMIT 1", note_lost_events, nsys->capture);
    database_each(database, "DIAGNOSTIC_EVENT", "text severity",
                  "WHERE c0 GLOB '" NSYS_OUR_DIAGNOSTIC "*'", relay_warning, nsys->capture);
}

static bool conclude(const struct nsys *nsys, bool is_export, GError **error)
{
    if (nsys->database.failure)
        g_set_error(error, IMPORT_ERROR, 0, "SQLite says: %s; copy or export the report again",
                    nsys->database.failure);
    else if (!is_export)
        g_set_error(error, IMPORT_ERROR, 0,
                    "it is a database, but not one from `nsys export --type sqlite`: it has no "
                    "StringIds table");
    else if (nsys->too_many_processes)
        g_set_error(error, IMPORT_ERROR, 0, "it has more than %d processes; profile fewer at once",
                    CAPTURE_MAX_PROCESSES);
    else if (capture_is_empty(nsys->capture))
        g_set_error(
            error, IMPORT_ERROR, 0,
            "it holds no CUDA or NVTX event; profile again with `nsys profile -t cuda,nvtx`");
    else
        return true;
    return false;
}

bool nsys_read(const char *path, struct capture *capture, GError **error)
{
    g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) stacks = g_hash_table_new(wide_hash, NULL);
    g_autoptr(GHashTable) backtraces = g_hash_table_new(wide_hash, NULL);
    g_autoptr(GHashTable) domains = g_hash_table_new(wide_hash, NULL);
    g_autoptr(GHashTable) stream_kinds = g_hash_table_new(wide_hash, NULL);
    struct nsys nsys = {.capture = capture,
                        .stream_kinds = stream_kinds,
                        .processes = processes,
                        .stacks = stacks,
                        .backtraces = backtraces,
                        .domains = domains};

    bool is_export = database_open(&nsys.database, path);
    if (is_export) {
        nsys_read_events(&nsys);
        read_facts(&nsys);
    }
    bool done = conclude(&nsys, is_export, error);
    database_close(&nsys.database);
    return done;
}
