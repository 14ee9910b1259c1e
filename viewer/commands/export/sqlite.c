/* A database with the names and numbers of `nsys export --type sqlite`. */
#include <string.h>

#include "base/nsys_numbers.h"
#include "base/range_style.h"
#include "base/signature.h"
#include "commands/export/export.h"
#include "commands/export/sqlite_tables.h"
#include "commands/export/stacks.h"
#include "commands/export/walk.h"

enum {
    THREAD_BITS = 24,
    UNKNOWN_MEMORY = 7,
};

struct database_export {
    struct run *run;
    struct sqlite_tables *tables;
    struct stacks *stacks;
    GHashTable *chains;     /* the stacks that have been written */
    GHashTable *base_names; /* by the address of the whole name */

    /* Of the process in hand. */
    const struct process *process;
    int64_t global_pid;
    struct walk *walk;
    GHashTable *domains; /* their ids, by name */
};

#define SPAN(row) NUMBER((row)->start), NUMBER((row)->start + (row)->duration)

static struct sql_value global_thread(const struct database_export *db, int64_t thread)
{
    return NUMBER(db->global_pid | (thread & ((1 << THREAD_BITS) - 1)));
}

static struct sql_value string_of(struct database_export *db, string_id id)
{
    return tables_string(db->tables, run_text(db->run, id));
}

static struct sql_value memory_kind(int64_t kind)
{
    return NUMBER(kind >= MEMORY_PAGEABLE && kind <= MEMORY_MANAGED_STATIC ? kind - MEMORY_PAGEABLE
                                                                           : UNKNOWN_MEMORY);
}

static void write_frame(struct database_export *db, stack_id chain, int64_t depth, frame_id id)
{
    const struct catalog *catalog = db->stacks->catalog;
    const struct frame_row *frame = catalog_frame(catalog, id);
    const char *module = frame->kind == FRAME_PYTHON
                             ? NSYS_PYTHON_MODULE
                             : catalog_text(catalog, catalog_module(catalog, frame->module)->path);
    struct sql_value file = {0};

    if (frame->file)
        file = tables_string(db->tables, catalog_text(catalog, frame->file));
    INSERT(db->tables, SQL_CALLCHAINS, NUMBER(chain), NUMBER(depth),
           tables_string(db->tables, catalog_text(catalog, frame->function)),
           tables_string(db->tables, module), file, UNLESS_ZERO(frame->line));
}

static struct sql_value callchain(struct database_export *db, site_id site, string_id kernel)
{
    const struct catalog *catalog = db->stacks->catalog;
    stack_id chain = stacks_code(db->stacks, site, kernel);
    int64_t depth = 0;

    if (g_hash_table_add(db->chains, GSIZE_TO_POINTER(chain)))
        for (stack_id stack = chain; stack; stack = catalog_stack(catalog, stack)->caller)
            write_frame(db, chain, depth++, catalog_stack(catalog, stack)->frame);
    return UNLESS_ZERO(chain);
}

static void write_call(struct database_export *db, const struct call_row *call)
{
    INSERT(db->tables, SQL_RUNTIME, SPAN(call), NUMBER(!!(call->flags & CALL_DRIVER)),
           global_thread(db, call->thread), UNLESS_ZERO(call->correlation),
           string_of(db, call->name), NUMBER(call->result),
           callchain(db, call->site, call->kernel));
}

#define GPU_WORK(db, work)                                                                     \
    SPAN(work), NUMBER(process_device_number((db)->process, (work)->device)),                  \
        NUMBER((work)->context), NUMBER((work)->stream), UNLESS_ZERO((work)->correlation),     \
        NUMBER((db)->global_pid), UNLESS_ZERO((work)->graph), UNLESS_ZERO((work)->graph_node), \
        NUMBER(!gpu_is_timed(work))

static const char *short_name(struct database_export *db, const char *name)
{
    char *base = g_hash_table_lookup(db->base_names, name);

    if (!base)
        g_hash_table_insert(db->base_names, (char *)name, base = name_base(name));
    return name_unqualified(base);
}

static void write_kernel(struct database_export *db, const struct gpu_row *work)
{
    const struct shape_row *shape = catalog_shape(db->run->catalog, work->shape);
    const char *name = names_gpu_work(db->run->names, work);

    INSERT(db->tables, SQL_KERNEL, GPU_WORK(db, work), tables_string(db->tables, name),
           tables_string(db->tables, short_name(db, name)), string_of(db, work->name),
           NUMBER(shape->registers), NUMBER(shape->grid[0]), NUMBER(shape->grid[1]),
           NUMBER(shape->grid[2]), NUMBER(shape->block[0]), NUMBER(shape->block[1]),
           NUMBER(shape->block[2]), NUMBER(shape->static_shared), NUMBER(shape->dynamic_shared),
           NUMBER(shape->local_per_thread));
}

static void write_transfer(struct database_export *db, const struct gpu_row *work)
{
    const struct shape_row *shape = catalog_shape(db->run->catalog, work->shape);
    bool between_peers = shape->copy_kind == COPY_PTOP;

    if (work->kind == GPU_MEMSET)
        INSERT(db->tables, SQL_MEMSET, GPU_WORK(db, work), NUMBER(shape->fill_value),
               NUMBER(work->bytes), memory_kind(shape->target_kind));
    else
        INSERT(db->tables, SQL_MEMCPY, GPU_WORK(db, work), NUMBER(work->bytes),
               NUMBER(shape->copy_kind), memory_kind(shape->source_kind),
               memory_kind(shape->target_kind), NUMBER_IF(between_peers, shape->source_device),
               NUMBER_IF(between_peers, shape->target_device), UNLESS_ZERO(0), UNLESS_ZERO(0),
               UNLESS_ZERO(0), UNLESS_ZERO(shape->migration_cause));
}

static void write_memory(struct database_export *db, const struct memory_row *memory)
{
    INSERT(db->tables, SQL_MEMORY, NUMBER(memory->start), NUMBER(db->global_pid),
           NUMBER(process_device_number(db->process, memory->device)), NUMBER(memory->address),
           NUMBER(memory->bytes < 0 ? -(uint64_t)memory->bytes : (uint64_t)memory->bytes),
           memory_kind(memory->kind), NUMBER(memory->bytes < 0), callchain(db, memory->site, 0));
}

/* A domain is named by a row of its own, before its first use. */
static struct sql_value domain_of(struct database_export *db, const struct range_row *range)
{
    void *name = GSIZE_TO_POINTER(range->domain);
    guint id = GPOINTER_TO_UINT(g_hash_table_lookup(db->domains, name));

    if (name && !id) {
        id = g_hash_table_size(db->domains) + 1;
        g_hash_table_insert(db->domains, name, GUINT_TO_POINTER(id));
        INSERT(db->tables, SQL_NVTX, NUMBER(range->start), UNLESS_ZERO(0),
               NUMBER(NVTX_DOMAIN_CREATE), TEXT(run_text(db->run, range->domain)),
               global_thread(db, range->thread), UNLESS_ZERO(0), NUMBER(id));
    }
    return NUMBER(id);
}

static void write_nvtx(struct database_export *db, const struct range_row *range)
{
    int type = range->style == RANGE_MARK        ? NVTX_MARK
               : range->style == RANGE_START_END ? NVTX_START_END
                                                 : NVTX_PUSH_POP;
    int64_t ended_by = range->end_thread ? range->end_thread : range->thread;

    INSERT(db->tables, SQL_NVTX, NUMBER(range->start),
           NUMBER_IF(type != NVTX_MARK, range->start + range->duration), NUMBER(type),
           TEXT(walk_range_name(db->walk, false)), global_thread(db, range->thread),
           NUMBER_IF(type == NVTX_START_END, global_thread(db, ended_by).number),
           domain_of(db, range));
}

static void write_range(struct database_export *db, const struct range_row *range)
{
    string_id dims = catalog_inputs(db->run->catalog, range->inputs)->dims;

    if (range_is_annotation(range) || range->style == RANGE_MARK)
        write_nvtx(db, range);
    else if (range->style == RANGE_OVERHEAD)
        INSERT(db->tables, SQL_OVERHEAD, SPAN(range), global_thread(db, range->thread),
               string_of(db, range->name), NUMBER(0));
    else
        INSERT(db->tables, SQL_SPANS, SPAN(range), global_thread(db, range->thread),
               TEXT(range_style_word(range->style)), TEXT(walk_range_name(db->walk, false)),
               dims ? TEXT(run_text(db->run, dims)) : UNLESS_ZERO(0));
}

static void write_item(struct database_export *db, const struct item *item)
{
    int64_t thread;

    if (walk_met_thread(db->walk, &thread) && process_thread_name(db->process, thread))
        INSERT(db->tables, SQL_THREADS, string_of(db, process_thread_name(db->process, thread)),
               global_thread(db, thread));

    if (item->table == TABLE_CALL)
        write_call(db, item->call);
    else if (item->table == TABLE_GPU)
        (item->gpu->kind == GPU_KERNEL ? write_kernel : write_transfer)(db, item->gpu);
    else if (item->table == TABLE_RANGE)
        write_range(db, item->range);
    else if (item->table == TABLE_MEMORY && !item_is_recorded_tensor(item))
        write_memory(db, item->memory);
    else if (item->table == TABLE_POLL)
        INSERT(db->tables, SQL_POLLS, SPAN(item->poll), global_thread(db, item->poll->thread),
               string_of(db, item->poll->name), NUMBER(item->poll->count));
}

static void describe_process(struct database_export *db, int64_t pid)
{
    const struct run *run = db->run;
    const struct process_row *row = &db->process->row;
    g_autoptr(GArray) windows = export_windows(run, db->process);

    INSERT(db->tables, SQL_PROCESSES, NUMBER(db->global_pid), NUMBER(row->pid),
           TEXT(run_text(run, row->command)));
    if (row->rank >= 0)
        INSERT(db->tables, SQL_RANKS, global_thread(db, row->pid), NUMBER(row->rank),
               UNLESS_ZERO(row->world_size));
    for (guint i = 0; i < windows->len; i++)
        INSERT(db->tables, SQL_WINDOWS, NUMBER(g_array_index(windows, struct interval, i).first),
               NUMBER(g_array_index(windows, struct interval, i).last), NUMBER(db->global_pid));
    for (guint device = 0; device < run->devices->len; device++) {
        int64_t number = process_device_number(db->process, device);
        if (number >= 0)
            INSERT(db->tables, SQL_DEVICE_NUMBERS, NUMBER(device), NUMBER(number), NUMBER(pid),
                   TEXT(run_text(run, run_device(run, device)->row.uuid)));
    }
}

static void write_process(struct database_export *db, const struct process *process, int64_t pid)
{
    g_autoptr(Walk) walk = walk_open(db->run, process, true);

    db->process = process;
    db->global_pid = pid << THREAD_BITS;
    db->walk = walk;
    g_hash_table_remove_all(db->domains);
    describe_process(db, pid);
    for (const struct item *item; !tables_failed(db->tables) && (item = walk_next(walk));)
        write_item(db, item);
}

static void write_enumerator(struct sqlite_tables *tables, enum sql_table table,
                             struct sql_value id, const char *prefix, const char *word,
                             const char *label)
{
    g_autofree char *joined = g_strconcat(prefix, word, NULL);
    g_autofree char *name = g_ascii_strup(g_strdelimit(joined, " ", '_'), -1);

    INSERT(tables, table, id, TEXT(name), TEXT(label));
}

static void write_enumerations(struct sqlite_tables *tables)
{
    for (enum copy_kind kind = COPY_UNKNOWN; kind <= COPY_UNIFIED_DTOD; kind++) {
        const char *label = copy_name(kind) + strlen("[CUDA memcpy ");
        g_autofree char *bare = g_strndup(label, strlen(label) - strlen("]"));

        write_enumerator(tables, SQL_COPY_KINDS, NUMBER(kind), "CUDA_MEMCPY_KIND_",
                         copy_direction(kind), bare);
    }
    for (enum memory_kind kind = MEMORY_UNKNOWN; kind <= MEMORY_MANAGED_STATIC; kind++)
        write_enumerator(tables, SQL_MEMORY_KINDS, memory_kind(kind), "CUDA_MEMOPR_MEMORY_KIND_",
                         memory_kind_name(kind), memory_kind_name(kind));
}

static void describe_run(struct sqlite_tables *tables, const struct run *run)
{
    g_autoptr(GDateTime) origin = g_date_time_new_from_unix_utc(run->origin / 1000000000);
    g_autofree char *when = g_date_time_format(origin, "%FT%T");

    INSERT(tables, SQL_ABOUT, TEXT("EXPORT_PRODUCT_NAME"), TEXT("cutrace"));
    INSERT(tables, SQL_ABOUT, TEXT("EXPORT_PRODUCT_VERSION"), TEXT(CUTRACE_VERSION));
    INSERT(tables, SQL_SESSION_START, NUMBER(run->origin), TEXT(when));
    for (guint i = 0; i + 1 < run->devices->len; i++) {
        const struct device_row *gpu = &run_device(run, i)->row;

        INSERT(tables, SQL_GPUS, NUMBER(i), NUMBER(gpu->device), TEXT(run_text(run, gpu->name)),
               TEXT(run_text(run, gpu->uuid)), NUMBER(gpu->multiprocessors),
               NUMBER(gpu->compute_major), NUMBER(gpu->compute_minor), NUMBER(gpu->memory_bytes));
    }
}

/* If there is a loss, it is the first. */
static void write_warnings(struct sqlite_tables *tables, struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);

    for (char **warning = warnings; *warning; warning++) {
        bool is_loss = warning == warnings && !run_is_complete(run);
        g_autofree char *text = g_strconcat(NSYS_OUR_DIAGNOSTIC, *warning, NULL);

        INSERT(tables, SQL_DIAGNOSTICS, NUMBER(run->start),
               NUMBER(is_loss ? NSYS_SEVERITY_ERROR : NSYS_SEVERITY_WARNING), TEXT(text));
    }
}

bool export_sqlite(const struct export_job *job, GError **error)
{
    g_autoptr(Stacks) stacks = stacks_new(job->run, job->attribution);
    g_autoptr(GHashTable) chains = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) base_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) domains = g_hash_table_new(NULL, NULL);
    struct database_export db = {.run = job->run,
                                 .tables = tables_create(job->path),
                                 .stacks = stacks,
                                 .chains = chains,
                                 .base_names = base_names,
                                 .domains = domains};

    describe_run(db.tables, job->run);
    write_enumerations(db.tables);
    for (size_t index = job->first; index < job->end; index++)
        write_process(&db, run_process(job->run, index), job->pids[index]);
    write_warnings(db.tables, job->run);
    return tables_finish(db.tables, error);
}
