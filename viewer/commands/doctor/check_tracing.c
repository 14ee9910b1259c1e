/* Whether CUPTI really works here, found by recording trial_workload.c and reading the trace. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/installation.h"
#include "commands/doctor/doctor.h"
#include "commands/doctor/trial_workload.h"
#include "run/events.h"

#define REPORT_IT "If nothing else here explains it, report it with this output."

/* Of the shortest kernel. Another process on the GPU can make any of them longer. */
#define TIME_TOLERANCE 0.1

/* What the trace holds. Only work that has its times and its launch is counted. */
struct trace_contents {
    int64_t kernels, graph_kernels, copied_bytes;
    int64_t without_stack;
    int64_t shortest_ns;
};

static char **trial_environment(const char *library, const char *cupti, const char *directory)
{
    char **variables = g_get_environ();
    g_autofree char *preloads = g_strjoin(":", library, g_getenv("LD_PRELOAD"), NULL);

    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        variables = g_environ_unsetenv(variables, spec->variable);
    variables = g_environ_unsetenv(variables, "NVTX_INJECTION64_PATH");
    variables = g_environ_setenv(variables, "CUTRACE_QUIET", "1", TRUE);
    variables = g_environ_setenv(variables, "CUTRACE_CUPTI", cupti, TRUE);
    variables = g_environ_setenv(variables, "CUTRACE_OUTPUT", directory, TRUE);
    return g_environ_setenv(variables, "LD_PRELOAD", preloads, TRUE);
}

static struct run *record_trial(const char *cupti, char *directory, bool uses_gpu, GError **error)
{
    g_autofree char *library = installation_library(error), *said = NULL;
    g_auto(GStrv) variables = library ? trial_environment(library, cupti, directory) : NULL;
    char *command[] = {"/proc/self/exe", "doctor", "--be-trial", uses_gpu ? "--" SELF_TEST : NULL,
                       NULL};
    int status;

    if (!library || !g_spawn_sync(NULL, command, variables, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL,
                                  NULL, &said, &status, error))
        return NULL;
    if (WIFSIGNALED(status))
        g_set_error(error, RUN_ERROR, 0, "%s",
                    WTERMSIG(status) == SIGALRM ? "it hung" : g_strsignal(WTERMSIG(status)));
    else if (status)
        g_set_error(error, RUN_ERROR, 0, "%s", g_strchomp(said));
    return status ? NULL : run_open((char *[]){directory, NULL}, &(struct selection){0}, error);
}

static struct trace_contents read_contents(struct run *run)
{
    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.events = GPU_EVENTS});
    struct trace_contents contents = {.shortest_ns = INT64_MAX};

    for (const struct item *item; (item = cursor_next(cursor));) {
        const struct gpu_row *work = item->gpu;
        if (!gpu_is_timed(work) || !work->launch_call)
            continue;
        contents.copied_bytes += work->kind == GPU_MEMCPY ? work->bytes : 0;
        if (!g_str_equal(run_text(run, work->name), TRIAL_KERNEL))
            continue;
        ++*(work->graph ? &contents.graph_kernels : &contents.kernels);
        contents.shortest_ns = MIN(contents.shortest_ns, work->duration);

        site_id site = work->graph ? work->capture_site : work->site;
        const struct site_row *row = site ? catalog_row(run->catalog, TABLE_SITE, site) : NULL;
        contents.without_stack += !row || !row->stack;
    }
    return contents;
}

static void expect(GPtrArray *faults, const char *what, int64_t traced, int64_t expected)
{
    if (traced != expected)
        g_ptr_array_add(faults, g_strdup_printf("%s: %" PRId64 " in the trace, not %" PRId64, what,
                                                traced, expected));
}

static void find_faults(GPtrArray *faults, struct run *run)
{
    struct trace_contents traced = read_contents(run);

    expect(faults, "timed kernels", traced.kernels, TRIAL_LAUNCHES);
    expect(faults, "timed kernels of the graph", traced.graph_kernels,
           (int64_t)TRIAL_GRAPH_KERNELS * TRIAL_GRAPH_LAUNCHES);
    expect(faults, "bytes copied", traced.copied_bytes, 2 * (int64_t)TRIAL_COPY_BYTES);
    expect(faults, "kernels with no stack", traced.without_stack, 0);
    if (traced.shortest_ns != INT64_MAX &&
        ABS(traced.shortest_ns - TRIAL_KERNEL_NS) > (int64_t)(TIME_TOLERANCE * TRIAL_KERNEL_NS))
        expect(faults, "nanoseconds of the shortest kernel", traced.shortest_ns, TRIAL_KERNEL_NS);

    g_auto(GStrv) warnings = run_warnings(run);
    for (char **warning = warnings; *warning; warning++)
        g_ptr_array_add(faults, g_strdup(*warning));
}

static bool judge_self_test(struct diagnosis *diagnosis, struct run *run, const char *directory)
{
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func(g_free);

    find_faults(faults, run);
    if (!faults->len) {
        diagnosis_add(diagnosis, SELF_TEST, CHECK_OK, NULL,
                      "%d kernels, 2 copies and %d launches of a graph were traced, with the right "
                      "times and their stacks",
                      TRIAL_LAUNCHES, TRIAL_GRAPH_LAUNCHES);
        return true;
    }
    g_ptr_array_add(faults, NULL);

    g_autofree char *list = g_strjoinv("; ", (char **)faults->pdata);
    g_autofree char *remedy = g_strdup_printf(REPORT_IT " The trace is in %s", directory);
    diagnosis_add(diagnosis, SELF_TEST, CHECK_PROBLEM, remedy, "%s", list)->path =
        g_strdup(directory);
    diagnosis_expect(diagnosis, CAPTURE_GPU, run->has_gpu_rows ? PARTLY_CAPTURED : NOT_CAPTURED,
                     "the self-test failed");
    return false;
}

/* Other warnings are about what the other checks have found already. */
static void judge_start(struct diagnosis *diagnosis, struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);
    char **warning = warnings;

    while (*warning && !strstr(*warning, "CUPTI"))
        warning++;
    if (!*warning)
        return;
    diagnosis_add(diagnosis, "tracing", run->no_gpu_times ? CHECK_PROBLEM : CHECK_WARNING, NULL,
                  "%s", *warning);
    diagnosis_expect(diagnosis, CAPTURE_GPU, run->no_gpu_times ? NOT_CAPTURED : PARTLY_CAPTURED,
                     "CUPTI failed in a trial");
}

void check_tracing(struct diagnosis *diagnosis, bool is_self_test)
{
    g_autoptr(GError) error = NULL;

    if (diagnosis->captures[CAPTURE_GPU].level == NOT_CAPTURED) {
        if (is_self_test)
            diagnosis_add(diagnosis, SELF_TEST, CHECK_PROBLEM, NULL, "It cannot run: %s",
                          diagnosis->captures[CAPTURE_GPU].reason);
        return;
    }

    const char *cupti = diagnosis_find(diagnosis, "cupti")->path;
    g_autofree char *directory = g_dir_make_tmp("cutrace-doctor-XXXXXX", &error);
    g_autoptr(Run) run = directory ? record_trial(cupti, directory, is_self_test, &error) : NULL;

    if (run && is_self_test && !judge_self_test(diagnosis, run, directory))
        return;
    if (run && !is_self_test)
        judge_start(diagnosis, run);
    if (!run && (directory || is_self_test)) /* the recorder's check tells of a bad TMPDIR */
        diagnosis_add(diagnosis, is_self_test ? SELF_TEST : "tracing", CHECK_PROBLEM, REPORT_IT,
                      "A trial with the driver failed: %s", error->message);
    if (directory)
        consume_trace(directory);
}
