/* cutrace start and cutrace stop. */
#include <string.h>

#include "analysis/activity.h"
#include "base/terminal.h"
#include "cli/command.h"
#include "options/job.h"
#include "options/quantity.h"
#include "run/tail.h"

#define DEFAULT_TIMEOUT "10s"

enum {
    /* Collectors read the control file every 50 ms. */
    SURELY_READ_NS = 100 * 1000 * 1000,
    RETRY_US = 20 * 1000,
};

static char *run_id, *timeout_text;

static const GOptionEntry entries[] = {
    {"run", 0, 0, G_OPTION_ARG_STRING, &run_id, "Of several live runs in one place, this one",
     "ID"},
    {"timeout", 0, 0, G_OPTION_ARG_STRING, &timeout_text,
     "How long to wait for the processes to appear and follow (default " DEFAULT_TIMEOUT ")",
     "TIME"},
    {0},
};
static const struct option_set control_options = {.entries = entries};

struct control_request {
    bool start;
    char *directory;
    char *id;
    int64_t deadline_us; /* monotonic */
    int64_t given_at;    /* nanoseconds since 1970 */
    bool revokes_stop;
    struct tail *tail;
};

struct response {
    size_t alive, pending, held;
    const struct process *first_pending;
};

static struct run *reopen(struct control_request *request, GError **error)
{
    struct selection selection = {.run = request->id ? request->id : run_id, .merge_runs = true};

    return tail_open_run(request->tail, (char *[]){request->directory, NULL}, &selection, error);
}

static bool may_retry(const struct control_request *request)
{
    g_usleep(RETRY_US);
    return g_get_monotonic_time() < request->deadline_us;
}

/* A program that was only just started has no trace until its first CUDA or NVTX call. */
static struct run *await_run(struct control_request *request, GError **error)
{
    for (;;) {
        g_autoptr(GError) failure = NULL;
        struct run *run = reopen(request, &failure);

        if (run || !may_retry(request)) {
            if (!run)
                g_propagate_error(error, g_steal_pointer(&failure));
            return run;
        }
    }
}

static bool choose_live_run(struct control_request *request, GError **error)
{
    g_autoptr(Run) run = await_run(request, error);

    for (guint i = 0; run && i < run->processes->len; i++) {
        const char *id = run_text(run, run_process(run, i)->row.run);

        if (!process_is_alive(run, run_process(run, i)) || !*id || strchr(id, '/'))
            continue;
        if (request->id && !g_str_equal(request->id, id)) {
            g_set_error(error, RUN_ERROR, 0,
                        "%s holds the live runs %s and %s: pick one with --run", run->name,
                        request->id, id);
            return false;
        }
        request->id = request->id ? request->id : g_strdup(id);
    }
    if (run && !request->id)
        g_set_error(error, RUN_ERROR, 0, "%s has ended, so there is nothing to %s", run->name,
                    request->start ? CONTROL_START : CONTROL_STOP);
    return request->id;
}

static bool give(struct control_request *request, GError **error)
{
    g_autofree char *path =
        g_strdup_printf("%s/" CONTROL_FILE_FORMAT, request->directory, request->id);
    g_autofree char *earlier = NULL;

    request->revokes_stop = g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
                            g_file_get_contents(path, &earlier, NULL, NULL) &&
                            g_str_has_prefix(earlier, CONTROL_STOP);
    request->given_at = g_get_real_time() * 1000;
    return g_file_set_contents_full(path, request->start ? CONTROL_START "\n" : CONTROL_STOP "\n",
                                    -1, G_FILE_SET_CONTENTS_CONSISTENT, 0666, error);
}

/* A collector answers a change with a checkpoint, and says nothing if there was none. A window
 * that has just closed reaches that checkpoint, and so looks the same as an open one. */
static bool has_followed(const struct control_request *request, const struct run *run,
                         const struct process *process)
{
    int64_t since_request = run->origin + process->checkpoint.start - request->given_at;

    if (since_request >= SURELY_READ_NS)
        return true;
    if (request->start)
        return process_is_recording(process) && (since_request >= 0 || !request->revokes_stop);
    return process->windows->len &&
           (since_request >= 0 || request->revokes_stop || !process_is_recording(process));
}

static struct response gather(const struct control_request *request, const struct run *run)
{
    struct response response = {0};

    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);

        if (!process_is_alive(run, process))
            continue;
        response.alive++;
        response.held += request->start && !process_is_recording(process);
        if (!has_followed(request, run, process) && !response.pending++)
            response.first_pending = process;
    }
    return response;
}

static void report_response(const struct control_request *request, const struct response *response)
{
    diagnose("%s: %s %zu process%s", request->directory,
             request->start ? "recording" : "paused the recording of",
             response->alive - response->held, response->alive - response->held == 1 ? "" : "es");
    if (response->held)
        diagnose(
            "%zu more will record when --delay, --duration, --schedule or --capture-range allows",
            response->held);
}

static bool await_response(struct control_request *request, GError **error)
{
    g_usleep(SURELY_READ_NS / 1000);
    for (;;) {
        g_autoptr(Run) run = reopen(request, error);
        if (!run)
            return false;

        struct response response = gather(request, run);
        if (!response.pending) {
            report_response(request, &response);
            return true;
        }
        if (may_retry(request))
            continue;
        g_set_error(error, RUN_ERROR, 0,
                    "%zu of %zu processes, first %s, have not answered yet; they will follow when "
                    "their collectors next run. Allow more time with --timeout",
                    response.pending, response.alive, response.first_pending->label);
        return false;
    }
}

static int control(bool start, char **arguments, GError **error)
{
    int64_t timeout_ns;

    if (arguments[0] && arguments[1])
        return usage_error(error, "name one run, by its directory");
    if (!quantity_parse_time(timeout_text ? timeout_text : DEFAULT_TIMEOUT, true, &timeout_ns))
        return usage_error(error, "--timeout '%s' is not a time, such as 30s", timeout_text);

    g_autofree char *directory = !arguments[0] ? run_find_newest(error)
                                 : g_file_test(arguments[0], G_FILE_TEST_IS_REGULAR)
                                     ? g_path_get_dirname(arguments[0])
                                     : g_strdup(arguments[0]);
    g_autoptr(Tail) tail = tail_new(0);
    struct control_request request = {
        .start = start,
        .directory = directory,
        .deadline_us = g_get_monotonic_time() + timeout_ns / 1000,
        .tail = tail,
    };
    bool done = directory && choose_live_run(&request, error) && give(&request, error) &&
                await_response(&request, error);

    g_free(request.id);
    return done ? STATUS_DONE : STATUS_FAILED;
}

static int run_start(char **arguments, GError **error)
{
    return control(true, arguments, error);
}

static int run_stop(char **arguments, GError **error)
{
    return control(false, arguments, error);
}

static const struct command start_command = {
    .name = "start",
    .summary = "Resume the recording of a running job",
    .usage = "[OPTION...] [RUN]",
    .description = "Resumes a run that was recorded with --paused, or paused by 'cutrace stop'. It "
                   "returns once every live process is recording. The program gets no signal.",
    .examples =
        {
            {"cutrace record --paused -o runs/serve -- ./server &", "Be ready, at almost no cost"},
            {"cutrace start runs/serve; sleep 10; cutrace stop runs/serve", "Record ten seconds"},
        },
    .group = GROUP_RECORD,
    .order = 20,
    .options = {&control_options},
    .run = run_start,
};
REGISTER_COMMAND(start_command);

static const struct command stop_command = {
    .name = "stop",
    .summary = "Pause the recording of a running job",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Pauses recording until 'cutrace start', and returns once every live process has "
        "followed. The program runs on, and GPU work already launched is still recorded.",
    .examples = {{"cutrace stop", "The newest run here"}},
    .group = GROUP_RECORD,
    .order = 21,
    .options = {&control_options},
    .run = run_stop,
};
REGISTER_COMMAND(stop_command);
