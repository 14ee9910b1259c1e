#include "commands/export/sqlite_tables.h"

#include <sqlite3.h>
#include <string.h>

#include "tracefile/wide_hash.h"

#define SPAN "start end "
#define GPU_WORK \
    SPAN "deviceId contextId streamId correlationId globalPid graphId graphNodeId untimed "
#define ENUMERATION "id! name$ label$"

/* A column is an integer, or with "$" text, with "." real, and with "!" the key. Those after "|"
 * are never filled, and are there for the queries that name them. */
static const struct {
    const char *name, *columns;
} layouts[SQL_TABLES] = {
    [SQL_STRINGS] = {"StringIds", "id! value$"},
    [SQL_RUNTIME] = {"CUPTI_ACTIVITY_KIND_RUNTIME",
                     SPAN "eventClass globalTid correlationId nameId returnValue callchainId"},
    [SQL_KERNEL] = {"CUPTI_ACTIVITY_KIND_KERNEL", GPU_WORK
                    "demangledName shortName mangledName registersPerThread gridX gridY "
                    "gridZ blockX blockY blockZ staticSharedMemory dynamicSharedMemory "
                    "localMemoryPerThread | greenContextId launchType cacheConfig "
                    "localMemoryTotal gridId sharedMemoryExecuted sharedMemoryLimitConfig"},
    [SQL_MEMCPY] = {"CUPTI_ACTIVITY_KIND_MEMCPY",
                    GPU_WORK "bytes copyKind srcKind dstKind srcDeviceId dstDeviceId "
                             "greenContextId srcContextId dstContextId migrationCause | "
                             "virtualAddress"},
    [SQL_MEMSET] = {"CUPTI_ACTIVITY_KIND_MEMSET", GPU_WORK "value bytes memKind | greenContextId"},
    [SQL_NVTX] = {"NVTX_EVENTS", SPAN "eventType text$ globalTid endGlobalTid domainId | textId "
                                      "rangeId category color uint64Value int64Value doubleValue. "
                                      "uint32Value int32Value floatValue. jsonTextId jsonText$"},
    [SQL_CALLCHAINS] = {"CUDA_CALLCHAINS",
                        "id stackDepth symbol module file line | unresolved originalIP"},
    [SQL_MEMORY] = {"CUDA_GPU_MEMORY_USAGE_EVENTS",
                    "start globalPid deviceId address bytes memKind memoryOperationType "
                    "callchainId | contextId pc correlationId"},
    [SQL_OVERHEAD] = {"PROFILER_OVERHEAD", SPAN "globalTid nameId returnValue"},
    [SQL_PROCESSES] = {"PROCESSES", "globalPid pid name$"},
    [SQL_THREADS] = {"ThreadNames", "nameId globalTid | priority"},
    [SQL_RANKS] = {"MPI_RANKS", "globalTid rank worldSize"},
    [SQL_GPUS] = {"TARGET_INFO_GPU",
                  "id cuDevice name$ uuid$ smCount computeMajor computeMinor totalMemory"},
    [SQL_DEVICE_NUMBERS] = {"TARGET_INFO_CUDA_DEVICE", "gpuId cudaId pid uuid$"},
    [SQL_SESSION_START] = {"TARGET_INFO_SESSION_START_TIME", "utcEpochNs utcTime$ | localTime$"},
    [SQL_DIAGNOSTICS] = {"DIAGNOSTIC_EVENT",
                         "timestamp severity text$ | timestampType source globalPid"},
    [SQL_ABOUT] = {"META_DATA_EXPORT", "name$ value$"},
    [SQL_COPY_KINDS] = {"ENUM_CUDA_MEMCPY_OPER", ENUMERATION},
    [SQL_MEMORY_KINDS] = {"ENUM_CUDA_MEM_KIND", ENUMERATION},
    [SQL_SPANS] = {"CUTRACE_SPANS", SPAN "globalTid style$ text$ inputDims$"},
    [SQL_POLLS] = {"CUTRACE_POLLS", SPAN "globalTid nameId count"},
    [SQL_WINDOWS] = {"CUTRACE_WINDOWS", SPAN "globalPid"},
};

/* Starting and ending a statement costs as much as a row does, so one statement takes many. */
enum {
    STATEMENT_ROWS = 32,
    BATCH_ROWS = 16 * STATEMENT_ROWS,
    MOST_WAITING = 8, /* batches */
};

/* Rows of one table that wait to be inserted. */
struct row_batch {
    const struct table_writer *writer;
    size_t count;
    GStringChunk *texts; /* copies of the values' */
    struct sql_value values[];
};

struct table_writer {
    sqlite3_stmt *insert_one, *insert_many;
    size_t width;
    struct row_batch *batch; /* NULL if it has no rows */
};

/* SQLite takes over half of the time, so from creation to finish a thread of its own runs it. */
struct sqlite_tables {
    sqlite3 *database;
    struct table_writer writers[SQL_TABLES];
    GHashTable *ids_by_address, *ids_by_text;
    _Atomic(char *) failure;

    GThread *inserter;    /* NULL if it could not start */
    GAsyncQueue *batches; /* or the tables themselves, to end it */
    GAsyncQueue *room;    /* an item for each batch that may yet wait */
};

static void check(struct sqlite_tables *tables, int status)
{
    if (tables->failure || status == SQLITE_OK || status == SQLITE_DONE)
        return;

    int cause = status == SQLITE_IOERR ? sqlite3_system_errno(tables->database) : 0;
    tables->failure = g_strdup(cause ? g_strerror(cause) : sqlite3_errmsg(tables->database));
}

static void execute(struct sqlite_tables *tables, const char *sql)
{
    if (!tables->failure)
        check(tables, sqlite3_exec(tables->database, sql, NULL, NULL, NULL));
}

static const char *type_of(char mark)
{
    return mark == '$' ? "TEXT" : mark == '.' ? "REAL" : mark ? "INTEGER PRIMARY KEY" : "INTEGER";
}

static sqlite3_stmt *prepare_insert(struct sqlite_tables *tables, enum sql_table table,
                                    const char *row, size_t rows)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite3_stmt *insert = NULL;

    /* With no abort to undo, SQLite keeps no journal for the statement. */
    g_string_printf(sql, "INSERT OR FAIL INTO %s VALUES %s", layouts[table].name, row);
    for (size_t i = 1; i < rows; i++)
        g_string_append_printf(sql, ", %s", row);
    if (!tables->failure)
        check(tables, sqlite3_prepare_v2(tables->database, sql->str, -1, &insert, NULL));
    return insert;
}

static void insert_rows(struct sqlite_tables *tables, sqlite3_stmt *insert,
                        const struct sql_value *values, size_t count)
{
    if (tables->failure)
        return;
    for (int i = 0; i < (int)count; i++) {
        if (values[i].text)
            sqlite3_bind_text(insert, i + 1, values[i].text, -1, SQLITE_STATIC);
        else if (values[i].present)
            sqlite3_bind_int64(insert, i + 1, values[i].number);
        else
            sqlite3_bind_null(insert, i + 1);
    }
    check(tables, sqlite3_step(insert));
    sqlite3_reset(insert);
}

static void create_table(struct sqlite_tables *tables, enum sql_table table)
{
    g_auto(GStrv) columns = g_strsplit(layouts[table].columns, " ", -1);
    g_autoptr(GString) create = g_string_new(NULL);
    g_autoptr(GString) row = g_string_new("(");
    struct table_writer *writer = &tables->writers[table];
    const char *value = "?";

    g_string_printf(create, "CREATE TABLE %s (", layouts[table].name);
    for (char **column = columns; *column; column++) {
        int length = (int)strcspn(*column, "$.!");
        const char *end = column[1] ? ", " : ")";

        if (**column == '|') {
            value = "NULL";
            continue;
        }
        g_string_append_printf(create, "%.*s %s%s", length, *column, type_of((*column)[length]),
                               end);
        g_string_append_printf(row, "%s%s", value, end);
        writer->width += *value == '?';
    }
    execute(tables, create->str);
    writer->insert_one = prepare_insert(tables, table, row->str, 1);
    writer->insert_many = prepare_insert(tables, table, row->str, STATEMENT_ROWS);
}

/* Frees it. */
static void insert_batch(struct sqlite_tables *tables, struct row_batch *batch)
{
    const struct table_writer *writer = batch->writer;

    for (size_t done = 0, rows; done < batch->count; done += rows) {
        rows = batch->count - done >= STATEMENT_ROWS ? STATEMENT_ROWS : 1;
        insert_rows(tables, rows > 1 ? writer->insert_many : writer->insert_one,
                    batch->values + done * writer->width, rows * writer->width);
    }
    g_string_chunk_free(batch->texts);
    g_free(batch);
}

static void *insert_batches(void *data)
{
    struct sqlite_tables *tables = data;

    for (void *batch; (batch = g_async_queue_pop(tables->batches)) != tables;) {
        insert_batch(tables, batch);
        g_async_queue_push(tables->room, tables);
    }
    return NULL;
}

static void send_batch(struct sqlite_tables *tables, struct row_batch *batch)
{
    if (!tables->inserter) {
        insert_batch(tables, batch);
        return;
    }
    g_async_queue_pop(tables->room);
    g_async_queue_push(tables->batches, batch);
}

static void start_inserter(struct sqlite_tables *tables)
{
    tables->batches = g_async_queue_new();
    tables->room = g_async_queue_new();
    for (int i = 0; i < MOST_WAITING; i++)
        g_async_queue_push(tables->room, tables);
    tables->inserter = g_thread_try_new("sqlite", insert_batches, tables, NULL);
}

static void end_inserter(struct sqlite_tables *tables)
{
    g_async_queue_push(tables->batches, tables);
    if (tables->inserter)
        g_thread_join(tables->inserter);
    g_async_queue_unref(tables->batches);
    g_async_queue_unref(tables->room);
}

struct sqlite_tables *tables_create(const char *path)
{
    struct sqlite_tables *tables = g_new0(struct sqlite_tables, 1);
    g_autofree char *absolute = g_canonicalize_filename(path, NULL); /* never taken for a URI */

    tables->ids_by_address = g_hash_table_new(wide_hash, NULL);
    tables->ids_by_text = g_hash_table_new(g_str_hash, g_str_equal);
    check(tables, sqlite3_open_v2(absolute, &tables->database,
                                  SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    /* An unfinished file is thrown away, so it needs no journal, and must not leave one behind. */
    execute(tables, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    for (enum sql_table table = 0; table < SQL_TABLES; table++)
        create_table(tables, table);
    start_inserter(tables);
    return tables;
}

bool tables_finish(struct sqlite_tables *tables, GError **error)
{
    for (enum sql_table table = 0; table < SQL_TABLES; table++)
        if (tables->writers[table].batch)
            send_batch(tables, tables->writers[table].batch);
    end_inserter(tables);
    for (enum sql_table table = 0; table < SQL_TABLES; table++) {
        sqlite3_finalize(tables->writers[table].insert_one);
        sqlite3_finalize(tables->writers[table].insert_many);
    }
    execute(tables, "COMMIT");
    sqlite3_close(tables->database);

    bool failed = tables->failure;
    if (failed)
        g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_IO, tables->failure);
    g_hash_table_unref(tables->ids_by_address);
    g_hash_table_unref(tables->ids_by_text);
    g_free(tables->failure);
    g_free(tables);
    return !failed;
}

bool tables_failed(const struct sqlite_tables *tables)
{
    return tables->failure;
}

static struct row_batch *batch_new(const struct table_writer *writer)
{
    struct row_batch *batch =
        g_malloc(sizeof *batch + BATCH_ROWS * writer->width * sizeof *batch->values);

    *batch = (struct row_batch){writer, 0, g_string_chunk_new(4096)};
    return batch;
}

void tables_insert(struct sqlite_tables *tables, enum sql_table table,
                   const struct sql_value *values, size_t count)
{
    struct table_writer *writer = &tables->writers[table];
    struct row_batch *batch = writer->batch = writer->batch ?: batch_new(writer);
    struct sql_value *row = batch->values + batch->count * writer->width;

    for (size_t i = 0; i < writer->width; i++) {
        row[i] = i < count ? values[i] : (struct sql_value){0};
        if (row[i].text)
            row[i].text = g_string_chunk_insert(batch->texts, row[i].text);
    }
    if (++batch->count == BATCH_ROWS)
        send_batch(tables, g_steal_pointer(&writer->batch));
}

struct sql_value tables_string(struct sqlite_tables *tables, const char *text)
{
    void *id = g_hash_table_lookup(tables->ids_by_address, text);

    if (id)
        return NUMBER(GPOINTER_TO_UINT(id));
    id = g_hash_table_lookup(tables->ids_by_text, text);
    if (!id) {
        id = GUINT_TO_POINTER(g_hash_table_size(tables->ids_by_text) + 1);
        g_hash_table_insert(tables->ids_by_text, (char *)text, id);
        INSERT(tables, SQL_STRINGS, NUMBER(GPOINTER_TO_UINT(id)), TEXT(text));
    }
    g_hash_table_insert(tables->ids_by_address, (char *)text, id);
    return NUMBER(GPOINTER_TO_UINT(id));
}
