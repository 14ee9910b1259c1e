#include "commands/top/prometheus.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/progress.h"
#include "commands/top/counters.h"
#include "output/warnings.h"
#include "run/tail.h"

#define SECOND INT64_C(1000000000)

struct metric {
    const char *name; /* a counter if it ends in _total; from nanoseconds if it has _seconds */
    const char *help; /* NULL if it goes on from the row before */
    bool is_of_gpu;
    size_t offset;
    const char *more_labels;
};

#define OF_RANK(field) false, offsetof(struct rank_counters, field)
#define OF_GPU(field) true, offsetof(struct gpu_counters, field)
#define IDLE(help, cause, label)                                                       \
    {                                                                                  \
        "gpu_idle_seconds_total", help, OF_GPU(idle_ns[cause]), ",cause=\"" label "\"" \
    }

static const struct metric metrics[] = {
    {"running_processes", "Processes that are running.", OF_RANK(alive_count), ""},
    {"steps_total", "Steps finished.", OF_RANK(step_count), ""},
    {"step_seconds_total", "Time in finished steps.", OF_RANK(step_ns), ""},
    {"last_step_seconds", "Time of the latest finished step.", OF_RANK(last_step_ns), ""},
    {"oldest_open_call_seconds", "Age of the oldest CUDA call that has not returned.",
     OF_RANK(open_call_ns), ""},
    {"dropped_events_total", "Events that were not recorded.", OF_RANK(dropped_count), ""},
    {"gpu_busy_seconds_total", "Time in which the GPU had work running.", OF_GPU(busy_ns), ""},
    {"gpu_exposed_communication_seconds_total", "Time in which only collectives ran.",
     OF_GPU(exposed_collective_ns), ""},
    IDLE("Time between the GPU's operations, by cause.", IDLE_STARVED, "starved"),
    IDLE(NULL, IDLE_LAUNCHING, "launching"),
    IDLE(NULL, IDLE_QUEUED, "queued"),
    IDLE(NULL, IDLE_IN_GRAPH, "in_graph"),
    IDLE(NULL, IDLE_UNKNOWN, "unknown"),
};

struct printing {
    FILE *stream;
    const struct metric *metric;
};

static gboolean print_sample(void *labels, void *series, void *data)
{
    const struct printing *printing = data;
    const struct metric *metric = printing->metric;
    int64_t value = G_STRUCT_MEMBER(int64_t, series, metric->offset);

    fprintf(printing->stream, "cutrace_%s{%s%s} ", metric->name, (char *)labels,
            metric->more_labels);
    if (strstr(metric->name, "_seconds"))
        fprintf(printing->stream, "%" PRId64 ".%09" PRId64 "\n", value / SECOND, value % SECOND);
    else
        fprintf(printing->stream, "%" PRId64 "\n", value);
    return FALSE;
}

static void print_metrics(FILE *stream, const struct counters *counters)
{
    for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
         metric++) {
        if (metric->help)
            fprintf(stream, "# HELP cutrace_%s %s\n# TYPE cutrace_%s %s\n", metric->name,
                    metric->help, metric->name,
                    g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
        g_tree_foreach(metric->is_of_gpu ? counters->gpus : counters->ranks, print_sample,
                       &(struct printing){stream, metric});
    }
}

struct textfile {
    struct job *job;
    const char *path;
    int64_t period_ns;
    struct counters *counters;
    sigset_t ending_signals;
    bool is_ours; /* it is a file, and we have written it */
};

static bool refresh(struct textfile *textfile, GError **error)
{
    struct job *job = textfile->job;
    g_autoptr(Outfile) file = output_open(textfile->path, job->paths, error);

    if (!file || !job_open_inputs(job, error))
        return false;
    counters_update(textfile->counters, job->run, job->paths, textfile->period_ns);
    if (!job->tail)
        warnings_of_run(NULL, job->run);
    job_close_inputs(job);
    print_metrics(file->stream, textfile->counters);
    textfile->is_ours = file->temporary;
    /* Once the file is there, these must wait for follow() to remove it. */
    pthread_sigmask(SIG_BLOCK, &textfile->ending_signals, NULL);
    return outfile_commit(file, error);
}

/* Those that are ignored, as under nohup, stay so. */
static void list_ending_signals(sigset_t *signals)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action;

    sigemptyset(signals);
    for (size_t i = 0; i < G_N_ELEMENTS(ending); i++)
        if (sigaction(ending[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(signals, ending[i]);
}

static bool follow(struct textfile *textfile, int64_t interval_ns, GError **error)
{
    struct timespec interval = {interval_ns / SECOND, interval_ns % SECOND};
    bool sound = true;

    progress_silence();
    textfile->job->tail = tail_new(textfile->period_ns);
    while (sound && textfile->counters->alive_count &&
           sigtimedwait(&textfile->ending_signals, NULL, &interval) < 0)
        sound = refresh(textfile, error);
    if (textfile->is_ours)
        unlink(textfile->path);
    return sound;
}

bool prometheus_follow(struct job *job, const char *path, bool once, int64_t interval_ns,
                       int64_t period_ns, GError **error)
{
    g_autoptr(Counters) counters = counters_new();
    struct textfile textfile = {job, path, period_ns, .counters = counters};

    list_ending_signals(&textfile.ending_signals);
    /* The first reading is of the whole run, so that the counters start where it did. */
    if (!refresh(&textfile, error))
        return false;
    return once || !counters->alive_count || follow(&textfile, interval_ns, error);
}
