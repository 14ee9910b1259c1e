/* Groups files into processes, picks the run, and puts the processes on one time line. */
#include <inttypes.h>
#include <string.h>

#include "base/intervals.h"
#include "run/private.h"
#include "tracefile/wide_hash.h"

enum {
    IDENTITY_TABLE_BYTES = 16 << 20,
    RUNS_NAMED = 6
};

/* Reads a process block through a catalog of its own: what tells processes apart must enter the
 * run's before anything can fill that up. */
static bool read_process_row(struct run *run, const struct trace_file *file, size_t index,
                             struct process_row *row)
{
    size_t count = file_block(file, index)->rows;
    g_autofree struct process_row *rows = g_new(struct process_row, count);
    struct catalog *own = catalog_new(IDENTITY_TABLE_BYTES);
    bool sound = trace_peek_block(file, index, thread_decoder(), own, rows);

    if (sound) {
        struct catalog_copier *copier = catalog_copier_new(own, run->catalog);
        *row = rows[count - 1];
        catalog_copy_references(copier, TABLE_PROCESS, row);
        catalog_copier_free(copier);
    }
    catalog_free(own);
    return sound;
}

/* The file's last readable process row. Without one, `source` is 0. */
static struct process_row identify(struct run *run, struct trace_file *file)
{
    struct process_row row = {.rank = -1, .start = TRACE_MAX_TIME};

    for (size_t i = file->blocks->len; i-- > 0;) {
        if (file_block(file, i)->table != TABLE_PROCESS)
            continue;
        if (read_process_row(run, file, i, &row))
            return row;
        file->damage++;
    }

    g_autofree char *name = g_path_get_basename(file->path);
    row.command = catalog_string(run->catalog, name, -1);
    file->damage += file->whole;
    return row;
}

static struct process *process_new(void)
{
    struct process *process = g_new0(struct process, 1);

    process->windows = intervals_new();
    process->open_calls = g_array_new(FALSE, FALSE, sizeof(struct call_row));
    process->open_ranges = g_array_new(FALSE, FALSE, sizeof(struct range_row));
    process->files = g_ptr_array_new_with_free_func((GDestroyNotify)trace_file_close);
    process->thread_names = g_hash_table_new_full(wide_hash_at, g_int64_equal, g_free, NULL);
    process->device_numbers = g_array_new(FALSE, FALSE, sizeof(struct device_number));
    return process;
}

void process_free(struct process *process)
{
    g_free(process->label);
    g_array_unref(process->windows);
    g_array_unref(process->open_calls);
    g_array_unref(process->open_ranges);
    g_ptr_array_unref(process->files);
    g_hash_table_unref(process->thread_names);
    g_array_unref(process->device_numbers);
    g_free(process);
}

/* Keeps the files in order of segment. Of two copies of one file, it keeps the longer. */
static void adopt(struct process *process, struct trace_file *file, const struct process_row *row)
{
    GPtrArray *files = process->files;
    uint32_t number = file_segment_number(file, 0);
    guint place = files->len;

    while (place && file_segment_number(files->pdata[place - 1], 0) > number)
        place--;
    if (place && file_segment_number(files->pdata[place - 1], 0) == number) {
        const struct trace_file *copy = files->pdata[place - 1];
        if (copy->blocks->len >= file->blocks->len) {
            trace_file_close(file);
            return;
        }
        g_ptr_array_remove_index(files, --place);
    }
    if (place == files->len)
        process->row = *row;
    g_ptr_array_insert(files, (int)place, file);
}

static void group_files(struct run *run, GPtrArray *files)
{
    g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
    gsize count;
    g_autofree struct trace_file **taken = (struct trace_file **)g_ptr_array_steal(files, &count);

    for (gsize i = 0; i < count; i++) {
        struct process_row row = identify(run, taken[i]);
        struct process *process = g_hash_table_lookup(by_id, GSIZE_TO_POINTER(row.id));

        if (!process || !row.id) {
            g_ptr_array_add(run->processes, process = process_new());
            g_hash_table_insert(by_id, GSIZE_TO_POINTER(row.id), process);
        }
        adopt(process, taken[i], &row);
    }
}

#define ORDER_BY(a, b) \
    if ((a) != (b))    \
    return (a) < (b) ? -1 : 1

/* Those without a rank come last. */
static int compare_processes(const void *left, const void *right, void *run)
{
    const struct process_row *a = &(*(struct process *const *)left)->row;
    const struct process_row *b = &(*(struct process *const *)right)->row;

    ORDER_BY((uint64_t)a->rank, (uint64_t)b->rank);
    ORDER_BY(strverscmp(run_text(run, a->host), run_text(run, b->host)), 0);
    ORDER_BY(a->pid, b->pid);
    ORDER_BY(a->start, b->start);
    return 0;
}

/* Lists the runs for a message, and returns how many there are. */
static size_t list_runs(const struct run *run, GString *list)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < run->processes->len; i++) {
        const struct process_row *row = &run_process(run, i)->row;
        if (row->run && g_hash_table_add(seen, GSIZE_TO_POINTER(row->run)) &&
            g_hash_table_size(seen) <= RUNS_NAMED)
            g_string_append_printf(list, "%s%s (%s)", list->len ? ", " : "",
                                   run_text(run, row->run), run_text(run, row->command));
    }
    if (g_hash_table_size(seen) > RUNS_NAMED)
        g_string_append(list, ", …");
    return g_hash_table_size(seen);
}

static double wall_start(const struct process_row *row)
{
    return (double)row->start + (double)row->wall_offset;
}

/* A launcher that is started on each host, as torchrun is, gives each its own run id. They are one
 * job if they share out the ranks of one program, and began at about the same time. */
static bool are_one_job(const struct run *run)
{
    const double start_spread_ns = 600e9;
    const struct process_row *first = &run_process(run, 0)->row;

    for (guint i = 0; i < run->processes->len; i++) { /* by rank */
        const struct process_row *row = &run_process(run, i)->row;
        const struct process_row *previous = i ? &run_process(run, i - 1)->row : row;
        if (i && run_process(run, i)->is_auxiliary)
            continue;
        if (row->rank < 0 || row->world_size <= 1 || row->world_size != first->world_size ||
            row->command != first->command ||
            (row->rank == previous->rank && row->run != previous->run) ||
            (row->rank != previous->rank &&
             ABS(wall_start(row) - wall_start(first)) > start_spread_ns))
            return false;
    }
    return true;
}

/* Other profilers' traces have no run id. Theirs may be one process's several recordings, the ranks
 * of a job, or the processes of one merged file or Nsight Systems session. */
static bool seem_related(const struct process_row *a, const struct process_row *b)
{
    if ((a->run && b->run) || (a->clock && a->clock == b->clock))
        return true;
    if (a->source == SOURCE_NSYS && b->source == SOURCE_NSYS && a->wall_offset == b->wall_offset)
        return true;
    if (a->rank >= 0 && b->rank >= 0 && a->rank != b->rank)
        return a->world_size == b->world_size;
    return !a->source || !b->source || (a->pid == b->pid && a->host == b->host);
}

static void warn_of_unrelated_imports(struct run *run)
{
    for (guint i = 1; i < run->processes->len; i++) { /* by rank */
        const struct process_row *a = &run_process(run, i - 1)->row, *b = &run_process(run, i)->row;
        if (seem_related(a, b))
            continue;
        run_warn(run,
                 "the traces of pids %" PRId64 " and %" PRId64 " are added up, but are not ranks "
                 "of one job: name one file, compare them with 'cutrace diff', or confirm with "
                 "--merge-runs",
                 a->pid, b->pid);
        return;
    }
}

static bool choose_run(struct run *run, const struct selection *selection, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    size_t count = list_runs(run, list);

    if (selection->run) {
        for (guint i = run->processes->len; i-- > 0;)
            if (!g_str_equal(run_text(run, run_process(run, i)->row.run), selection->run))
                g_ptr_array_remove_index(run->processes, i);
        if (!run->processes->len)
            g_set_error(error, RUN_ERROR, 0, "%s holds no run '%s'%s%s", run->name, selection->run,
                        count ? ", only " : "", list->str);
        return run->processes->len;
    }
    if (count <= 1 && !selection->merge_runs)
        warn_of_unrelated_imports(run);
    if (count <= 1 || selection->merge_runs)
        return true;
    if (are_one_job(run)) {
        run_warn(run,
                 "ranks that were launched apart are read as one job: %s. Give them one --run-id "
                 "if they are, or pick one with --run",
                 list->str);
        return true;
    }
    g_set_error(
        error, RUN_ERROR, 0,
        "there are %zu unrelated runs in %s: %s. Pick one with --run ID, or add them up with "
        "--merge-runs",
        count, run->name, list->str);
    return false;
}

/* What the process's files cover, on its own clock. */
static struct interval stored_extent(const struct process *process)
{
    int64_t start = CLAMP(process->row.start, -TRACE_MAX_TIME, TRACE_MAX_TIME);
    struct interval extent = {start, -TRACE_MAX_TIME};

    for (guint i = 0; i < process->files->len; i++) {
        const struct trace_file *file = process->files->pdata[i];
        for (guint j = 0; j < file->blocks->len; j++) {
            const struct trace_block *block = file_block(file, j);
            if (!table_is_event(block->table))
                continue;
            extent.first = MIN(extent.first, block->first_time);
            extent.last = MAX(extent.last, block->last_time);
        }
    }
    extent.last = MAX(extent.first, extent.last);
    return extent;
}

/* Each process samples the wall clock for itself, a little differently. Where they share a clock,
 * one sample serves all. A process that lost its process row borrows any. */
static void choose_wall_offsets(struct run *run)
{
    g_autoptr(GHashTable) by_clock = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        void *clock = GSIZE_TO_POINTER(process->row.clock);
        const struct process *model = clock ? g_hash_table_lookup(by_clock, clock) : NULL;

        if (!process->row.source)
            model = run_process(run, 0);
        if (!model)
            g_hash_table_insert(by_clock, clock, process);
        process->shift = (model ? model : process)->row.wall_offset;
        process->shift = CLAMP(process->shift, -TRACE_MAX_TIME, TRACE_MAX_TIME);
    }
}

static bool align_clocks(struct run *run, GError **error)
{
    int64_t last = INT64_MIN;

    choose_wall_offsets(run);
    run->origin = INT64_MAX;
    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        struct interval extent = stored_extent(process);

        process->start = extent.first + process->shift;
        process->end = extent.last + process->shift;
        run->origin = MIN(run->origin, process->start);
        last = MAX(last, process->end);
    }
    if (last - TRACE_MAX_TIME > run->origin) {
        g_set_error(error, RUN_ERROR, 0,
                    "the times in %s lie more than 70 years apart: a clock in it is wrong",
                    run->name);
        return false;
    }
    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        process->shift -= run->origin;
        process->start -= run->origin;
        process->end -= run->origin;
    }
    return true;
}

static char *make_label(const struct run *run, guint index)
{
    const struct process_row *row = &run_process(run, index)->row;
    bool shares_rank =
        (index > 0 && run_process(run, index - 1)->row.rank == row->rank) ||
        (index + 1 < run->processes->len && run_process(run, index + 1)->row.rank == row->rank);

    if (row->rank >= 0 && !shares_rank)
        return g_strdup_printf("rank %" PRId64, row->rank);
    if (row->rank >= 0)
        return g_strdup_printf("rank %" PRId64 " (pid %" PRId64 ")", row->rank, row->pid);
    if (!row->command)
        return g_strdup_printf("pid %" PRId64, row->pid);
    return g_strdup_printf("%s (pid %" PRId64 ")", run_text(run, row->command), row->pid);
}

bool processes_assemble(struct run *run, GPtrArray *files, const struct selection *selection,
                        GError **error)
{
    group_files(run, files);
    auxiliary_mark(run);
    g_ptr_array_sort_with_data(run->processes, compare_processes, run);
    /* Aligned before any is left out, so that a time means the same under every filter. */
    if (!choose_run(run, selection, error) || !align_clocks(run, error))
        return false;

    for (guint i = run->processes->len; i-- > 0;)
        if (!filter_selects_process(run->filter, &run_process(run, i)->row))
            g_ptr_array_remove_index(run->processes, i);
    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        process->index = i;
        process->label = make_label(run, i);
    }
    if (!run->processes->len)
        g_set_error(error, RUN_ERROR, 0,
                    "no process in %s has that %s: 'cutrace summary --format json' lists them",
                    run->name,
                    !selection->ranks      ? "pid"
                    : selection->processes ? "pid and rank"
                                           : "rank");
    return run->processes->len;
}

bool processes_copy_one(struct run *run, const struct run *whole, const struct process *original,
                        GError **error)
{
    struct catalog_copier *copier = catalog_copier_new(whole->catalog, run->catalog);
    struct process *process = process_new();

    process->row = original->row;
    catalog_copy_references(copier, TABLE_PROCESS, &process->row);
    catalog_copier_free(copier);
    process->is_auxiliary = original->is_auxiliary;
    g_ptr_array_add(run->processes, process);
    for (guint i = 0; i < original->files->len; i++) {
        struct trace_file *file = trace_file_copy(original->files->pdata[i], error);
        if (!file)
            return false;
        g_ptr_array_add(process->files, file);
    }
    process->label = make_label(run, 0);
    return align_clocks(run, error);
}
