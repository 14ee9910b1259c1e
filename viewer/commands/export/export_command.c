#include "commands/export/export.h"

#include <unistd.h>

#include "base/progress.h"
#include "cli/driver.h"
#include "commands/export/parquet/tree.h"

static char *format_name, *run_name;
static const struct export_format *chosen;

static const struct option_set format_options = {
    .entries =
        (const GOptionEntry[]){
            {"format", 0, 0, G_OPTION_ARG_FILENAME, (void *)&format_name,
             "perfetto, chrome, pprof, sqlite or parquet; by default, what the output's name says",
             "FORMAT"},
            {"run-name", 0, 0, G_OPTION_ARG_FILENAME, (void *)&run_name,
             "What a parquet export calls the run; by default its id, or an import's input",
             "NAME"},
            {0},
        },
};

static bool names_directory(const char *path)
{
    return path && (g_str_has_suffix(path, "/") || g_file_test(path, G_FILE_TEST_IS_DIR));
}

static const struct export_format *choose_format(const char *path, GError **error)
{
    if (format_name)
        return choose_row("--format", format_name, (const void *const *)export_formats, error);
    if (names_directory(path))
        return export_formats[0];

    const struct export_format *format = path ? export_format_for(path) : NULL;
    if (!format)
        usage_error(error, "cannot tell which format to write: give --format, or an -o that ends "
                           "in .pftrace, .json, .json.gz, .pprof, .sqlite or /");
    return format;
}

static const char *tree_mismatch(const char *path)
{
    if (!path || !*path || g_str_equal(path, "-") ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !names_directory(path)))
        return "is a tree of files: name a directory with -o";
    return run_name && !*run_name ? "needs a --run-name that is not empty" : NULL;
}

/* What is wrong with writing this format to this file, or without one to a directory; or NULL. */
static const char *find_mismatch(const struct export_format *format, const struct outfile *file)
{
    if (format->is_tree)
        return tree_mismatch(given_output());
    if (run_name)
        return "has no use for --run-name: leave it out";
    if (given_step() && !given_steady() && !format->marks_steps)
        return "has no use for --step: leave it out";
    if (!file)
        return format == export_formats[0] ? NULL : "is one file: name one, not a directory";
    if (format->needs_file && !file->temporary)
        return "cannot go into a pipe or a device: name a file with -o";
    if (format->needs_file && sink_name_is_gzip(file->path))
        return "cannot be opened when gzipped: leave .gz off the name";
    if (!format->is_text && isatty(fileno(file->stream)))
        return "is not for a terminal: name a file with -o";
    return NULL;
}

static void warn_of_windows(struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++)
        if (run_process(run, i)->windows->len > 1) {
            run_warn(run, "recording was off between windows, which other tools show as idle time; "
                          "--from and --to pick one window");
            return;
        }
}

static bool check_export(struct job *job, GError **error)
{
    chosen = choose_format(given_output(), error);
    job->writes_directory = names_directory(given_output()) || (chosen && chosen->is_tree);
    if (!chosen || !job_open_output(job, error))
        return false;

    const char *mismatch = find_mismatch(chosen, job->out);
    if (mismatch)
        usage_error(error, "a %s export %s", chosen->name, mismatch);
    return !mismatch;
}

static bool write_export(struct job *job, GError **error)
{
    if (chosen->is_tree)
        return export_parquet(job->run, job->paths, given_output(), run_name, error);

    struct export_job whole = {.run = job->run, .attribution = input_attribution(job->input)};

    if (chosen->marks_steps)
        whole.steps = export_steps(job->input);
    if (!job->run->filtered)
        warn_of_windows(job->run);
    if (job->out && isatty(fileno(job->out->stream)))
        progress_silence();
    return job->out ? export_to_file(whole, chosen, job->out, error)
                    : export_to_directory(whole, given_output(), job->paths, error);
}

static const struct command export_command = {
    .name = "export",
    .summary = "Write a run for Perfetto, TensorBoard, HTA, pprof or SQL",
    .usage = "[OPTION...] [RUN] -o FILE",
    .description = "Writes a run in another tool's format, which the output's name tells:\n\n"
                   "  perfetto  .pftrace         a timeline for ui.perfetto.dev\n"
                   "  chrome    .json, .json.gz  PyTorch's schema, for chrome://tracing\n"
                   "            a directory      a file per rank, for TensorBoard and HTA\n"
                   "  pprof     .pprof, .pb.gz   stacks, for pprof, Parca and Pyroscope\n"
                   "  sqlite    .sqlite, .db     the tables of Nsight Systems, plus stacks\n"
                   "  parquet   by --format      a tree of tables, for DuckDB and Spark",
    .examples =
        {
            {"cutrace export -o run.pftrace", "The newest run here, for Perfetto"},
            {"cutrace export runs/train --range 'step 12' -o step.json", "One step"},
            {"cutrace export runs/train -o log/", "Then: tensorboard --logdir log"},
            {"cutrace export trace.json.gz -o trace.sqlite", "Query a PyTorch trace with SQL"},
            {"cutrace export runs/train --format parquet -o fleet",
             "Add a run to a tree of tables"},
        },
    .group = GROUP_CONVERT,
    .order = 20,
    .options = {&format_options, &step_options, &output_options, &user_code_options,
                &filter_options},
    .check = check_export,
    .write = write_export,
};
REGISTER_COMMAND(export_command);
