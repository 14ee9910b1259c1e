#include "commands/export/export.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/progress.h"
#include "cli/options.h"
#include "output/warnings.h"

static char *format_name, *step_pattern;

static const struct option_set format_options = {
    .entries =
        (const GOptionEntry[]){
            {"format", 0, 0, G_OPTION_ARG_FILENAME, (void *)&format_name,
             "perfetto, chrome, pprof or sqlite; by default, what the output's name says",
             "FORMAT"},
            {"step", 0, 0, G_OPTION_ARG_STRING, (void *)&step_pattern,
             "For chrome, what one iteration is: an NVTX range, a CUDA call or py:FUNCTION",
             "PATTERN"},
            {0},
        },
};

static bool names_directory(const char *path)
{
    return path && (g_str_has_suffix(path, "/") || g_file_test(path, G_FILE_TEST_IS_DIR));
}

static const struct export_format *find_format(const char *name, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (const struct export_format *format = export_formats; format->name; format++)
        g_ptr_array_add(names, (char *)format->name);
    g_ptr_array_add(names, NULL);

    int index = choose("--format", name, (const char *const *)names->pdata, error);
    return index < 0 ? NULL : &export_formats[index];
}

static const struct export_format *choose_format(const char *path, GError **error)
{
    if (format_name)
        return find_format(format_name, error);
    if (names_directory(path))
        return export_format_of_directories;

    const struct export_format *format = path ? export_format_for(path) : NULL;
    if (!format)
        usage_error(error, "cannot tell which format to write: give --format, or an -o that ends "
                           "in .pftrace, .json, .json.gz, .pprof, .sqlite or /");
    return format;
}

static bool is_among(const char *path, char **inputs)
{
    struct stat output, input;

    if (stat(path, &output) != 0)
        return false;
    for (; *inputs; inputs++)
        if (!stat(*inputs, &input) && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return true;
    return false;
}

/* What is wrong with writing this format to this file, or without one to a directory; or NULL. */
static const char *find_mismatch(const struct export_format *format, const struct outfile *file,
                                 char **inputs)
{
    if (step_pattern && !format->marks_steps)
        return "has no use for --step: leave it out";
    if (!file)
        return format == export_format_of_directories ? NULL
                                                      : "is one file: name one, not a directory";
    if (file->temporary && is_among(file->path, inputs))
        return "would replace its own input: give another name with -o";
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

/* Without a file, the output is a directory. */
static bool write_run(const struct export_format *format, struct outfile *file, char **arguments,
                      GError **error)
{
    g_autoptr(Run) run = open_selected_run(arguments, error);
    g_autoptr(Steps) steps = NULL;

    if (!run || (format->marks_steps && !export_find_steps(run, step_pattern, &steps, error)))
        return false;
    if (!run->filtered)
        warn_of_windows(run);
    if (file && isatty(fileno(file->stream)))
        progress_silence();

    bool done = file
                    ? export_to_file(run, steps, format, file, error) && outfile_commit(file, error)
                    : export_to_directory(run, steps, given_output(), error);
    if (done)
        warnings_print(run);
    return done;
}

static int run_export(char **arguments, GError **error)
{
    const struct export_format *format = choose_format(given_output(), error);
    g_autoptr(Outfile) file = NULL;

    if (!format)
        return STATUS_USAGE;
    if (!names_directory(given_output()) && !(file = outfile_open(given_output(), error)))
        return STATUS_FAILED;

    const char *mismatch = find_mismatch(format, file, arguments);
    if (mismatch)
        return usage_error(error, "a %s export %s", format->name, mismatch);
    return write_run(format, file, arguments, error) ? STATUS_DONE : STATUS_FAILED;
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
                   "  sqlite    .sqlite, .db     the tables of Nsight Systems, plus stacks",
    .examples =
        {
            {"cutrace export -o run.pftrace", "The newest run here, for Perfetto"},
            {"cutrace export runs/train --range 'step 12' -o step.json", "One step"},
            {"cutrace export runs/train -o log/", "Then: tensorboard --logdir log"},
            {"cutrace export trace.json.gz -o trace.sqlite", "Query a PyTorch trace with SQL"},
        },
    .group = GROUP_CONVERT,
    .order = 20,
    .options = {&format_options, &output_options, &filter_options},
    .run = run_export,
};
REGISTER_COMMAND(export_command);
