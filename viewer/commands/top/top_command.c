#include "commands/top/top_print.h"

#include <stdlib.h>

#include "base/progress.h"
#include "base/terminal.h"
#include "base/units.h"
#include "cli/options.h"
#include "cli/user_code.h"
#include "commands/top/fullscreen.h"
#include "run/tail.h"

#define DEFAULT_INTERVAL "1s"
#define DEFAULT_PERIOD "5s"

enum {
    LINES_WHEN_PRINTED = 64,
    SHORTEST_TIME_NS = 1000000
};

static char *interval_text, *period_text;
static gboolean once;

static const GOptionEntry entries[] = {
    {"once", 0, 0, G_OPTION_ARG_NONE, &once, "Print one frame and exit, as into a pipe", NULL},
    {"interval", 0, 0, G_OPTION_ARG_STRING, &interval_text,
     "Time between refreshes (default " DEFAULT_INTERVAL ")", "TIME"},
    {"period", 0, 0, G_OPTION_ARG_STRING, &period_text,
     "How far back the figures reach (default " DEFAULT_PERIOD ")", "TIME"},
    {0},
};
static const struct option_set top_options = {.entries = entries};

struct watch {
    struct document document; /* not begun */
    char **paths;
    int64_t interval_ns, period_ns;
    struct tail *tail;
    struct run *run;
    struct pulse *pulse;
};

static bool parse_time(const char *option, const char *text, int64_t *time, GError **error)
{
    if (parse_duration(text, time) && *time >= SHORTEST_TIME_NS)
        return true;
    usage_error(error, "%s '%s' is not a time of at least 1ms, such as 2s", option, text);
    return false;
}

static void forget(struct watch *watch)
{
    g_clear_pointer(&watch->pulse, pulse_free);
    g_clear_pointer(&watch->run, run_close);
}

static bool refresh(struct watch *watch, GError **error)
{
    forget(watch);
    watch->run = tail_open_run(watch->tail, watch->paths, given_selection(), error);
    if (watch->run)
        watch->pulse = pulse_take(watch->run, watch->period_ns);
    return watch->run;
}

static struct document write_frame(const struct watch *watch, FILE *stream, size_t height)
{
    g_autoptr(Attribution) attribution = selected_attribution(watch->run);
    struct document document = watch->document;

    document_begin(&document, stream);
    top_write(&document, watch->run, watch->pulse, attribution, height);
    return document;
}

static void show_frame(const struct watch *watch)
{
    struct fullscreen_size size = fullscreen_size();
    g_autofree char *columns = g_strdup_printf("%zu", size.columns);
    g_auto(GStrv) warnings = run_warnings(watch->run);
    size_t warning_count = g_strv_length(warnings), length;
    char *text = NULL;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return;
    g_setenv("COLUMNS", columns, TRUE); /* a stream in memory has no width of its own */
    write_frame(watch, stream, size.lines - MIN(warning_count + 1, size.lines / 4));
    for (size_t i = 0; i < warning_count; i++) {
        g_autofree char *safe = terminal_safe(warnings[i]);
        fprintf(stream, "%s  %s\n", i ? "" : "\n", safe);
    }
    fclose(stream);
    fullscreen_show(text);
    free(text);
}

/* Returns with the run's last state if it ends, and with none if the user quits first. */
static bool follow(struct watch *watch, GError **error)
{
    bool sound = true;

    progress_silence();
    fullscreen_enter();
    while (sound && watch->pulse->alive_count) {
        show_frame(watch);
        forget(watch);
        if (!fullscreen_wait(watch->interval_ns))
            break;
        sound = refresh(watch, error);
    }
    fullscreen_leave();
    return sound;
}

static bool watch_run(struct watch *watch, GError **error)
{
    bool is_interactive =
        !once && watch->document.format == FORMAT_TABLE && fullscreen_is_possible();

    if (!refresh(watch, error) ||
        (is_interactive && watch->pulse->alive_count && !follow(watch, error)))
        return false;
    if (!watch->run)
        return true;

    struct document document = write_frame(watch, stdout, LINES_WHEN_PRINTED);
    return document_end(&document, watch->run, error);
}

static int run_top(char **arguments, GError **error)
{
    struct watch watch = {0};

    if (!document_from_options(&watch.document, error) ||
        !document_check_sort(&watch.document, top_kernel_columns, error) ||
        !parse_time("--interval", interval_text ? interval_text : DEFAULT_INTERVAL,
                    &watch.interval_ns, error) ||
        !parse_time("--period", period_text ? period_text : DEFAULT_PERIOD, &watch.period_ns,
                    error))
        return STATUS_USAGE;
    if (given_selection()->from || given_selection()->to)
        return usage_error(
            error, "top shows the latest --period; for --from and --to use 'cutrace summary'");

    /* Chosen once, so that the view does not jump to another run that is written later. */
    g_autofree char *newest = arguments[0] ? NULL : run_find_newest(error);
    if (!arguments[0] && !newest)
        return STATUS_FAILED;

    g_autoptr(Tail) tail = tail_new(watch.period_ns + PULSE_LAG_NS);
    char *by_default[] = {newest, NULL};
    watch.paths = newest ? by_default : arguments;
    watch.tail = tail;

    bool done = watch_run(&watch, error);
    forget(&watch);
    return done ? STATUS_DONE : STATUS_FAILED;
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
        },
    .group = GROUP_LIVE,
    .order = 10,
    .options = {&top_options, &document_options, &user_code_options, &filter_options},
    .run = run_top,
};
REGISTER_COMMAND(top_command);
