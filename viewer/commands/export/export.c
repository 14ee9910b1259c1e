#include "commands/export/export.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/intervals.h"
#include "cli/driver.h"

enum {
    SPARE_PIDS = 1 << 22 /* Linux gives out none from here on */
};

/* Hosts and containers reuse pids, and so does exec. PyTorch's schema also gives them to GPUs. */
static int64_t *distinct_pids(const struct run *run)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    int64_t *pids = g_new(int64_t, run->processes->len);

    for (guint i = 0; i < run->devices->len; i++)
        g_hash_table_add(taken, GINT_TO_POINTER(run_device(run, i)->row.device));
    for (guint i = 0; i < run->processes->len; i++) {
        int64_t pid = run_process(run, i)->row.pid;
        bool usable = pid > 0 && pid < SPARE_PIDS && g_hash_table_add(taken, GINT_TO_POINTER(pid));

        pids[i] = usable ? pid : SPARE_PIDS + i;
    }
    return pids;
}

static bool has_profiler_steps(const struct run *run)
{
    for (size_t id = 1; id < catalog_size(run->catalog, TABLE_STRING); id++)
        if (g_str_has_prefix(run_text(run, (string_id)id), CHROME_STEP_PREFIX))
            return true;
    return false;
}

const struct steps *export_steps(struct input *input)
{
    if (!has_profiler_steps(input->run))
        return input_steps(input);
    if (given_step())
        run_warn(input->run, "--step is not used, since the run has PyTorch's own steps");
    return NULL;
}

GArray *export_windows(const struct run *run, const struct process *process)
{
    GArray *windows = intervals_new();

    for (guint i = 0; i < process->windows->len; i++) {
        struct interval whole = g_array_index(process->windows, struct interval, i);
        struct interval part = {MAX(whole.first, run->start), MIN(whole.last, run->end)};

        if (part.first < part.last)
            g_array_append_val(windows, part);
    }
    return windows;
}

static bool write_file(struct export_job job, const struct export_format *format,
                       struct outfile *file, GError **error)
{
    bool done;

    if (format->needs_file) {
        job.path = file->temporary;
        done = format->write(&job, error);
    } else {
        job.sink = sink_open(file, format->always_gzipped || sink_name_is_gzip(file->path));
        done = format->write(&job, error);
        done = sink_close(job.sink, done ? error : NULL) && done;
    }
    if (!done)
        g_prefix_error(
            error, "cannot write %s: ", file->stream == stdout ? "to standard output" : file->path);
    return done;
}

/* Processes are in order of rank, so a rank's are neighbours. */
static size_t end_of_rank(const struct run *run, size_t first)
{
    int64_t rank = run_process(run, first)->row.rank;
    size_t end = first + 1;

    while (rank >= 0 && end < run->processes->len && run_process(run, end)->row.rank == rank)
        end++;
    return end;
}

bool export_to_file(struct export_job job, const struct export_format *format, struct outfile *file,
                    GError **error)
{
    g_autofree int64_t *pids = distinct_pids(job.run);

    job.pids = pids;
    job.end = job.run->processes->len;
    job.rank = end_of_rank(job.run, 0) == job.end ? run_process(job.run, 0)->row.rank : -1;
    return write_file(job, format, file, error);
}

static void free_file(void *file)
{
    outfile_free(file);
}

static bool write_ranks(struct export_job job, const char *directory, char *const *inputs,
                        GError **error)
{
    const struct run *run = job.run;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(free_file);
    g_autofree int64_t *pids = distinct_pids(run);

    job.pids = pids;
    for (; job.first < run->processes->len; job.first = job.end) {
        int64_t rank = run_process(run, job.first)->row.rank;
        g_autofree char *name =
            g_strdup_printf("%s%" PRId64 ".pt.trace.json.gz", rank < 0 ? "pid" : "rank",
                            rank < 0 ? pids[job.first] : rank);
        g_autofree char *path = g_build_filename(directory, name, NULL);
        struct outfile *file = output_open(path, inputs, error);

        if (!file)
            return false;
        g_ptr_array_add(files, file);
        job.end = end_of_rank(run, job.first);
        /* HTA keeps one file for each rank, so processes without one are numbered on. */
        job.rank = rank >= 0 ? rank : job.first ? job.rank + 1 : 0;
        if (!write_file(job, export_formats[0], file, error))
            return false;
    }
    for (guint i = 0; i < files->len; i++)
        if (!outfile_commit(files->pdata[i], error))
            return false;
    return true;
}

bool export_to_directory(struct export_job job, const char *directory, char *const *inputs,
                         GError **error)
{
    bool existed = g_file_test(directory, G_FILE_TEST_IS_DIR);

    if (g_mkdir_with_parents(directory, 0777) != 0) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot create %s: %s",
                    directory, g_strerror(errno));
        return false;
    }
    if (write_ranks(job, directory, inputs, error))
        return true;
    if (!existed)
        rmdir(directory);
    return false;
}
