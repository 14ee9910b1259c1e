#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/installation.h"
#include "cli/command.h"
#include "commands/export/export.h"
#include "commands/record/child.h"
#include "commands/record/outcome.h"
#include "options/job.h"

enum {
    MAX_SPECS = 32,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127
};

/* By index in option_specs. */
static struct {
    char *text;
    gboolean is_on;
} given[MAX_SPECS];

static const GOptionEntry *make_entries(void)
{
    static GOptionEntry entries[MAX_SPECS + 1];

    for (size_t i = 0; option_specs[i].name; i++) {
        const struct option_spec *spec = &option_specs[i];
        g_assert(i < MAX_SPECS);
        entries[i] = (GOptionEntry){
            .long_name = spec->name,
            .short_name = spec->letter,
            .arg = spec->placeholder ? G_OPTION_ARG_FILENAME : G_OPTION_ARG_NONE,
            .arg_data = spec->placeholder ? (void *)&given[i].text : &given[i].is_on,
            .description = spec->help,
            .arg_description = spec->placeholder,
        };
    }
    return entries;
}

static bool tells_export_format(const char *path)
{
    return export_format_for(path) || g_str_has_suffix(path, "/") ||
           g_file_test(path, G_FILE_TEST_IS_DIR);
}

/* A directory is made by the export; a file's must be there, unless it is the run's own. */
static bool export_has_a_place(const struct options *options)
{
    g_autofree char *directory = g_path_get_dirname(options->export);
    g_autofree char *absolute = g_canonicalize_filename(directory, NULL);
    g_autofree char *run = g_canonicalize_filename(options->output, NULL);

    return g_str_has_suffix(options->export, "/") || g_str_has_prefix(run, absolute) ||
           access(directory, W_OK) == 0;
}

/* Flags become variables, so that one parser reads both. */
static bool read_options(struct options *options, GError **error)
{
    char problem[OPTION_ERROR_SIZE];

    for (size_t i = 0; option_specs[i].name; i++) {
        if (given[i].text && !*given[i].text)
            return !usage_error(error, "--%s is empty: give it a value", option_specs[i].name);
        if (given[i].text || given[i].is_on)
            g_setenv(option_specs[i].variable, given[i].is_on ? "1" : given[i].text, TRUE);
    }
    if (!options_read(options, environ, problem))
        return !usage_error(error, "%s", problem);
    if (*options->cupti && strcmp(options->cupti, CUPTI_OFF) != 0 && strchr(options->cupti, '/') &&
        access(options->cupti, R_OK) != 0)
        return !usage_error(error, "--cupti names %s: %s", options->cupti, g_strerror(errno));
    if (*options->export && !tells_export_format(options->export))
        return !usage_error(error,
                            "--export %s tells no format: end it in .pftrace, .json, "
                            ".json.gz, .pprof, .sqlite or /",
                            options->export);
    if (!job_name_run(options, environ))
        return !usage_error(error, "cannot name a run directory here: give an absolute --output");
    if (*options->export && !export_has_a_place(options))
        return !usage_error(error, "--export %s is in a directory that is missing or read-only",
                            options->export);
    return true;
}

/* The directory itself is left to the first process that has something to record. */
static bool check_writable(const char *directory, GError **error)
{
    g_autofree char *existing = g_strdup(directory);

    while (access(existing, F_OK) != 0 && errno == ENOENT) {
        g_autofree char *missing = existing;
        existing = g_path_get_dirname(missing);
    }
    g_autofree char *inside = g_build_filename(existing, ".", NULL);
    if (access(inside, W_OK | X_OK) == 0)
        return true;
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                "cannot record into %s: %s; choose another --output", directory, g_strerror(errno));
    return false;
}

static void offer_library(const char *variable, const char *library)
{
    if (!environment_other_tool(environ, variable))
        g_setenv(variable, library, TRUE);
}

static bool prepare_environment(const struct options *options, GError **error)
{
    g_autofree char *library = installation_library(error);
    const char *preloads = g_getenv("LD_PRELOAD");

    if (!library)
        return false;
    if (strpbrk(library, ": ")) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "LD_PRELOAD cannot name %s, which has a space or colon in it: move cutrace",
                    library);
        return false;
    }

    g_autofree char *preload =
        preloads && *preloads ? g_strconcat(library, ":", preloads, NULL) : g_strdup(library);
    g_setenv("LD_PRELOAD", preload, TRUE);
    g_setenv("CUTRACE_OUTPUT", options->output, TRUE);
    g_setenv("CUTRACE_RUN_ID", options->run_id, TRUE);
    /* The library sets these too, but other libraries' constructors run before it can. */
    if (strcmp(options->cupti, CUPTI_OFF) != 0)
        offer_library("CUDA_INJECTION64_PATH", library);
    if (options_need_nvtx(options))
        offer_library("NVTX_INJECTION64_PATH", library);
    /* These are done here, once for the whole run. */
    g_setenv("CUTRACE_QUIET", "1", TRUE);
    g_unsetenv("CUTRACE_STATS");
    g_unsetenv("CUTRACE_EXPORT");
    return true;
}

static void run_viewer(char **argv, char **environment)
{
    if (child_run("/proc/self/exe", argv, environment) < 0)
        fprintf(stderr, "cutrace: cannot run `cutrace %s`: %s\n", argv[1], g_strerror(errno));
}

/* The program's stdout may be its data, so these write to stderr. */
static void run_requested_reports(struct options *options, char **environment)
{
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (options->stats)
        run_viewer(
            (char *[]){"cutrace", "summary", "--run", options->run_id, options->output, NULL},
            environment);
    if (*options->export)
        run_viewer((char *[]){"cutrace", "export", "--run", options->run_id, "-o", options->export,
                              options->output, NULL},
                   environment);
}

static int record(char **arguments, GError **error)
{
    static struct options options;
    g_auto(GStrv) own_environment = g_get_environ();

    if (!arguments[0])
        return usage_error(error, "name the program to record: cutrace record -- ./app");
    if (!read_options(&options, error) || !check_writable(options.output, error) ||
        !prepare_environment(&options, error))
        return STATUS_FAILED;

    struct outcome outcome;
    outcome_begin(&outcome, &options);
    child_prepare();

    int status = child_run(arguments[0], arguments, environ), cause = errno;
    bool has_trace = status >= 0 && outcome_report(&outcome, &options, arguments[0]);
    outcome_clear(&outcome);
    if (has_trace)
        run_requested_reports(&options, own_environment);
    if (status >= 0)
        return child_end_as(status);
    fprintf(stderr, "cutrace: cannot run %s: %s\n", arguments[0], g_strerror(cause));
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

static const struct option_set record_options = {.make_entries = make_entries};

static const struct command record_command = {
    .name = "record",
    .summary = "Run a program and record its CUDA calls, GPU work, ranges and stacks",
    .usage = "[OPTION...] [--] PROGRAM [ARGUMENT...]",
    .description =
        "Runs the program under libtrace.so, with every process that it starts, and exits "
        "as it did. Each option is also a variable, which works with a bare "
        "LD_PRELOAD=libtrace.so too: --keep-last is CUTRACE_KEEP_LAST.",
    .examples = {{"cutrace record -- python train.py", "Record a whole run"},
                 {"cutrace record --step py:train_step --schedule wait=10,active=3,repeat=1 -- "
                  "python train.py",
                  "Record three iterations, with no change to the program"},
                 {"cutrace record --keep-last 200MB -o /var/tmp/server -- ./server",
                  "Leave it on for days"}},
    .group = GROUP_RECORD,
    .options = {&record_options},
    .takes_program = true,
    .run = record,
};
REGISTER_COMMAND(record_command);
