#include "commands/top/top_print.h"

#include <stdlib.h>

#include "base/progress.h"
#include "base/terminal.h"
#include "cli/driver.h"
#include "commands/top/fullscreen.h"
#include "commands/top/prometheus.h"
#include "options/quantity.h"
#include "run/tail.h"

#define DEFAULT_INTERVAL "1s"
#define DEFAULT_PERIOD "5s"
#define PROMETHEUS_INTERVAL "10s"
#define PROMETHEUS_PERIOD "60s"

enum {
    LINES_WHEN_PRINTED = 64,
    SHORTEST_TIME_NS = 1000000,
    INTERVALS_PER_PERIOD = 4, /* at least, or the counters could miss events between readings */
};

static char *interval_text, *period_text, *prometheus_path;
static gboolean once;

static const GOptionEntry entries[] = {
    {"once", 0, 0, G_OPTION_ARG_NONE, &once, "Print one frame and exit, as into a pipe", NULL},
    {"interval", 0, 0, G_OPTION_ARG_STRING, &interval_text,
     "Time between refreshes (default " DEFAULT_INTERVAL ")", "TIME"},
    {"period", 0, 0, G_OPTION_ARG_STRING, &period_text,
     "How far back the figures reach (default " DEFAULT_PERIOD ")", "TIME"},
    {"prometheus", 0, 0, G_OPTION_ARG_FILENAME, (void *)&prometheus_path,
     "Keep metrics in FILE for node_exporter (then the defaults are " PROMETHEUS_INTERVAL
     " and " PROMETHEUS_PERIOD ")",
     "FILE"},
    {0},
};
static const struct option_set top_options = {.entries = entries};

static int64_t interval_ns, period_ns;

static bool parse_time(const char *option, const char *text, int64_t *time, GError **error)
{
    if (quantity_parse_time(text, true, time) && *time >= SHORTEST_TIME_NS)
        return true;
    usage_error(error, "%s '%s' is not a time of at least 1ms, such as 2s", option, text);
    return false;
}

static void show_frame(struct job *job, const struct snapshot *snapshot)
{
    struct document document = job->document;
    struct fullscreen_size size = fullscreen_size();
    g_autofree char *columns = g_strdup_printf("%zu", size.columns);
    g_auto(GStrv) warnings = run_warnings(job->run);
    size_t warning_count = g_strv_length(warnings), length;
    char *text = NULL;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return;
    g_setenv("COLUMNS", columns, TRUE); /* a stream in memory has no width of its own */
    document_begin(&document, stream);
    top_write(&document, job->run, snapshot, input_attribution(job->input),
              size.lines - MIN(warning_count + 1, size.lines / 4));
    for (size_t i = 0; i < warning_count; i++) {
        g_autofree char *safe = terminal_safe(warnings[i]);
        fprintf(stream, "%s  %s\n", i ? "" : "\n", safe);
    }
    fclose(stream);
    fullscreen_show(text);
    free(text);
}

/* Returns the run's last state if it ends, and closes the run if the user quits first. */
static bool follow(struct job *job, struct snapshot **snapshot, GError **error)
{
    bool sound = true;

    progress_silence();
    fullscreen_enter();
    while (*snapshot && (*snapshot)->alive_count) {
        show_frame(job, *snapshot);
        g_clear_pointer(snapshot, snapshot_free);
        job_close_inputs(job);
        if (fullscreen_wait(interval_ns) && (sound = job_open_inputs(job, error)))
            *snapshot = snapshot_take(job->run, period_ns);
    }
    fullscreen_leave();
    return sound;
}

static bool check_prometheus(struct job *job, GError **error)
{
    if (given_output() || job->document.format != FORMAT_TABLE || given_steady()) {
        usage_error(error, "--prometheus has no use for -o, --format or --steady: leave them out");
        return false;
    }
    period_ns = MAX(period_ns,
                    MIN(interval_ns, TRACE_MAX_TIME / INTERVALS_PER_PERIOD) * INTERVALS_PER_PERIOD);
    job->needs_no_run = true;
    return true;
}

static bool check_top(struct job *job, GError **error)
{
    static char *newest[2];
    const char *interval = prometheus_path ? PROMETHEUS_INTERVAL : DEFAULT_INTERVAL;
    const char *period = prometheus_path ? PROMETHEUS_PERIOD : DEFAULT_PERIOD;

    if (!parse_time("--interval", interval_text ? interval_text : interval, &interval_ns, error) ||
        !parse_time("--period", period_text ? period_text : period, &period_ns, error))
        return false;
    if (given_selection()->from || given_selection()->to) {
        usage_error(error,
                    "top shows the latest --period; for --from and --to use 'cutrace summary'");
        return false;
    }
    if (prometheus_path && !check_prometheus(job, error))
        return false;
    if (!prometheus_path)
        job->tail = tail_new(period_ns + SNAPSHOT_LAG_NS);

    /* Chosen once, so that the view does not jump to another run that is written later. */
    if (!job->paths[0] && (newest[0] = run_find_newest(error)))
        job->paths = newest;
    return job->paths[0];
}

static bool write_top(struct job *job, GError **error)
{
    if (prometheus_path)
        return prometheus_follow(job, prometheus_path, once, interval_ns, period_ns, error);

    struct snapshot *snapshot = snapshot_take(job->run, period_ns);
    bool is_interactive = !once && job->document.format == FORMAT_TABLE &&
                          job->out->stream == stdout && fullscreen_is_possible();
    bool sound = !is_interactive || !snapshot->alive_count || follow(job, &snapshot, error);

    if (snapshot)
        top_write(&job->document, job->run, snapshot, input_attribution(job->input),
                  LINES_WHEN_PRINTED);
    g_clear_pointer(&snapshot, snapshot_free);
    return sound;
}

static const struct command top_command = {
    .name = "top",
    .summary = "Watch a running job",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Shows how busy each GPU is, each process's rates, the call that each thread is in and the "
        "busiest kernels, over the last few seconds. It refreshes until the run ends or you press "
        "q. Into a pipe, or as CSV or JSON, it prints one frame.",
    .examples =
        {
            {"cutrace top", "The newest run here"},
            {"cutrace top runs/train --rank 0-3 --period 1m", "Four ranks, averaged over a minute"},
            {"cutrace top --format json | jq .devices", "One sample for a script"},
            {"cutrace top --prometheus textfiles/job.prom", "Metrics for a dashboard"},
        },
    .group = GROUP_LIVE,
    .order = 10,
    .options = {&top_options, &document_options, &output_options, &user_code_options,
                &filter_options},
    .columns = top_kernel_columns,
    .check = check_top,
    .write = write_top,
};
REGISTER_COMMAND(top_command);
