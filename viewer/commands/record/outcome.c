#include "commands/record/outcome.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands/record/child.h"
#include "options/job.h"
#include "options/record_socket.h"
#include "options/shell.h"
#include "run/run.h"
#include "tracefile/liveness.h"
#include "tracefile/writer.h"

/* The paths of the traces in a directory, as a set. */
static GHashTable *list_traces(const char *directory)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    GHashTable *paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_str_has_suffix(name, TRACE_SUFFIX))
            g_hash_table_add(paths, g_build_filename(directory, name, NULL));
    return paths;
}

void outcome_begin(struct outcome *outcome, const struct options *options)
{
    g_autofree char *name = g_uuid_string_random();

    outcome->earlier_traces = list_traces(options->output);
    outcome->listener = record_socket_listen(name);
    g_setenv(RECORD_SOCKET_VARIABLE, name, TRUE);
}

void outcome_clear(struct outcome *outcome)
{
    g_hash_table_unref(outcome->earlier_traces);
    close(outcome->listener);
}

static gboolean is_among(void *path, void *value, void *paths)
{
    (void)value;
    return g_hash_table_contains(paths, path);
}

static gboolean is_from_another_host(void *path, void *value, void *unused)
{
    g_autofree char *host = g_strdup_printf(".%.64s.", g_get_host_name());

    (void)value;
    (void)unused;
    return !strstr(strrchr(path, '/'), host);
}

static bool no_window_opened(const struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++) {
        const GArray *windows = run_process(run, i)->windows;
        if (windows->len != 1 || g_array_index(windows, struct interval, 0).first <
                                     g_array_index(windows, struct interval, 0).last)
            return false;
    }
    return true;
}

/* What these files lack, for g_free(); or NULL. A rank leaves other hosts' files to their own. */
static char *find_missing(GHashTable *traces, const struct options *options)
{
    g_autoptr(GError) error = NULL;

    if (job_rank(environ).rank >= 0)
        g_hash_table_foreach_remove(traces, is_from_another_host, NULL);

    g_autofree char **paths = (char **)g_hash_table_get_keys_as_array(traces, NULL);
    if (!*paths)
        return NULL;

    g_autoptr(Run) run =
        run_open(paths, &(struct selection){.run = (char *)options->run_id}, &error);
    if (!run)
        return g_strdup_printf("the trace cannot be read: %s", error->message);

    g_auto(GStrv) warnings = run_warnings(run);
    if (no_window_opened(run) && *warnings)
        return g_strdup_printf("the trace is empty: %s", warnings[0]);
    return run_is_complete(run) ? NULL
                                : g_strdup_printf("the trace is incomplete: %s", warnings[0]);
}

static void point_to_summary(const char *state, const char *directory)
{
    g_autofree char *here = g_get_current_dir(), *quoted = g_shell_quote(directory);
    const char *shown = directory;

    if (g_str_has_prefix(shown, here) && shown[strlen(here)] == '/')
        shown += strlen(here) + 1;
    fprintf(stderr, "cutrace: %.*s; see `cutrace summary %s`\n",
            (int)strlen(state) - g_str_has_suffix(state, "."), state,
            shell_needs_quotes(shown) || *shown == '-' ? quoted : shown);
}

bool outcome_report(struct outcome *outcome, const struct options *options, const char *program)
{
    g_autoptr(GHashTable) traces = list_traces(options->output);
    char problem[PATH_MAX];

    g_hash_table_foreach_remove(traces, is_among, outcome->earlier_traces);

    g_autofree char **paths = (char **)g_hash_table_get_keys_as_array(traces, NULL);
    bool has_trace = *paths;
    trace_await_collectors(paths);
    child_clean_up(); /* a collector whose file is gone is waited for only here */

    if (record_socket_receive(outcome->listener, problem, sizeof problem)) {
        if (has_trace)
            point_to_summary(problem, options->output);
        else
            fprintf(stderr, "cutrace: no trace is in %s: %s\n", options->output, problem);
    } else if (has_trace && !options->quiet) {
        g_autofree char *missing = find_missing(traces, options);
        point_to_summary(missing ? missing : "trace saved", options->output);
    } else if (!options->quiet && *options->ranks && job_rank(environ).rank < 0) {
        fprintf(stderr,
                "cutrace: nothing was recorded: no process with a rank in --ranks %s used CUDA. A "
                "program that no launcher started has no rank\n",
                options->ranks);
    } else if (!options->quiet && options_include_rank(options, job_rank(environ).rank)) {
        fprintf(stderr,
                "cutrace: nothing was recorded. If %s uses CUDA, `cutrace doctor -- %s` says why\n",
                program, program);
    }
    return has_trace;
}
