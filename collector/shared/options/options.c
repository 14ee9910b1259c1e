#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "quantity.h"

static const char *store_text(const char *value, char *field, size_t size)
{
    return (size_t)snprintf(field, size, "%s", value) < size ? NULL : "something shorter";
}

static const char *parse_path(const char *value, void *field)
{
    return store_text(value, field, PATH_MAX);
}

static const char *parse_text(const char *value, void *field)
{
    return store_text(value, field, OPTION_TEXT_SIZE);
}

static const char *parse_run_id(const char *value, void *field)
{
    return strchr(value, '/') ? "a name without '/'" : store_text(value, field, 128);
}

struct choice {
    const char *word;
    unsigned bits;
};

/* Unites the bits of a comma-separated list of words. */
static bool parse_choices(const char *value, const struct choice *choices, unsigned *bits)
{
    for (*bits = 0;; value++) {
        size_t length = strcspn(value, ",");
        const struct choice *choice = choices;
        while (choice->word &&
               (strlen(choice->word) != length || strncasecmp(choice->word, value, length) != 0))
            choice++;
        if (!choice->word)
            return false;
        *bits |= choice->bits;
        value += length;
        if (!*value)
            return true;
    }
}

static const char *parse_switch(const char *value, void *field)
{
    static const struct choice choices[] = {{"1", 1},     {"true", 1}, {"yes", 1},
                                            {"on", 1},    {"0", 0},    {"no", 0},
                                            {"false", 0}, {"off", 0},  {0}};
    unsigned on;

    if (!parse_choices(value, choices, &on))
        return "1 or 0";
    *(bool *)field = on;
    return NULL;
}

static const char *parse_stacks(const char *value, void *field)
{
    static const struct choice choices[] = {{"all", STACKS_NATIVE | STACKS_PYTHON},
                                            {"native", STACKS_NATIVE},
                                            {"python", STACKS_PYTHON},
                                            {"none", 0},
                                            {0}};
    return parse_choices(value, choices, field) ? NULL : "all, native, python or none";
}

static const char *parse_trace(const char *value, void *field)
{
    static const struct choice choices[] = {{"calls", TRACE_CALLS},
                                            {"gpu", TRACE_GPU},
                                            {"nvtx", TRACE_NVTX},
                                            {"tensors", TRACE_TENSORS},
                                            {"cuda", TRACE_CALLS | TRACE_GPU}, /* as nsys has it */
                                            {0}};
    return parse_choices(value, choices, field) ? NULL : "a list of calls, gpu, nvtx and tensors";
}

static const char *parse_count(const char *value, void *field)
{
    int64_t *count = field;
    const char *rest = quantity_scan_integer(value, count);

    return rest && !*rest && *count > 0 ? NULL : "a whole number above 0";
}

static const char *parse_rate(const char *value, void *field)
{
    int64_t *rate = field;
    const char *rest = quantity_scan_integer(value, rate);

    return rest && !*rest && *rate <= 5000 ? NULL : "a whole number from 0 to 5000";
}

static const char *parse_delay(const char *value, void *field)
{
    return quantity_parse_time(value, true, field) ? NULL : "a time such as 30s, 500ms or 2m";
}

static const char *parse_duration(const char *value, void *field)
{
    return !parse_delay(value, field) && *(int64_t *)field > 0
               ? NULL
               : "a time above 0, such as 30s, 500ms or 2m";
}

static const char *parse_retention(const char *value, void *field)
{
    struct retention *keep = field;
    bool sound = quantity_parse_time(value, false, &keep->ns)
                     ? keep->ns >= 1000000000
                     : quantity_parse_size(value, &keep->bytes) && keep->bytes >= 1000000;

    return sound ? NULL : "a size from 1MB up, such as 200MB, or a time from 1s up, such as 5m";
}

static const char *parse_schedule(const char *value, void *field)
{
    return schedule_parse(value, field);
}

/* 1 if `rank` is in a list such as "0,4-7", 0 if it is not, and -1 if the list is malformed. */
static int rank_is_listed(const char *list, int64_t rank)
{
    for (int listed = 0;; list++) {
        int64_t low, high;
        list = quantity_scan_integer(list, &low);
        high = low;
        if (list && *list == '-')
            list = quantity_scan_integer(list + 1, &high);
        if (!list || high < low || (*list && *list != ','))
            return -1;
        listed |= low <= rank && rank <= high;
        if (!*list)
            return listed;
    }
}

static const char *parse_ranks(const char *value, void *field)
{
    return rank_is_listed(value, 0) < 0 ? "a list such as 0,4-7" : parse_text(value, field);
}

#define FIELD(field) offsetof(struct options, field)

const struct option_spec option_specs[] = {
    {"output", 'o', "CUTRACE_OUTPUT", "DIR",
     "Write the run here (default: a new cutrace-* directory)", parse_path, FIELD(output)},
    {"quiet", 'q', "CUTRACE_QUIET", NULL, "Do not say at exit where the trace is", parse_switch,
     FIELD(quiet)},
    {"trace", 't', "CUTRACE_TRACE", "LIST",
     "What to record, of calls, gpu, nvtx and tensors (default: all)", parse_trace, FIELD(trace)},
    {"stacks", 0, "CUTRACE_STACKS", "KIND",
     "Frames to record: all (default), native, python or none", parse_stacks, FIELD(stacks)},
    {"sample-rate", 0, "CUTRACE_SAMPLE_RATE", "HZ",
     "Sample the host this often (default: 100); 0 turns it off", parse_rate, FIELD(sample_rate)},
    {"cupti", 0, "CUTRACE_CUPTI", "PATH", "The libcupti to use, or off to leave it to another tool",
     parse_path, FIELD(cupti)},
    {"debug-dirs", 0, "CUTRACE_DEBUG_DIRS", "DIRS",
     "Absolute directories, joined by ':', to search like /usr/lib/debug", parse_path,
     FIELD(debug_dirs)},
    {"waiters", 0, "CUTRACE_WAITERS", "LIST",
     "Python functions that wait for worker threads (default: backward,grad)", parse_text,
     FIELD(waiters)},
    {"step", 0, "CUTRACE_STEP", "PATTERN",
     "What one iteration is: an NVTX range, a CUDA call or py:FUNCTION", parse_text, FIELD(step)},
    {"steps", 0, "CUTRACE_STEPS", "N", "Record only the first N steps", parse_count, FIELD(steps)},
    {"schedule", 0, "CUTRACE_SCHEDULE", "SPEC",
     "Record steps as torch.profiler.schedule does: wait=5,warmup=1,active=3", parse_schedule,
     FIELD(schedule)},
    {"delay", 0, "CUTRACE_DELAY", "TIME", "Start recording this long after the program starts",
     parse_delay, FIELD(delay_ns)},
    {"duration", 0, "CUTRACE_DURATION", "TIME",
     "Stop recording after this long; the program runs on", parse_duration, FIELD(duration_ns)},
    {"capture-range", 'c', "CUTRACE_CAPTURE_RANGE", "PATTERN",
     "Record only inside this NVTX range, or " CAPTURE_BY_PROFILER_API
     " for cudaProfilerStart to Stop",
     parse_text, FIELD(capture_range)},
    {"paused", 0, "CUTRACE_PAUSED", NULL, "Record nothing until `cutrace start`", parse_switch,
     FIELD(paused)},
    {"pause-cupti", 0, "CUTRACE_PAUSE_CUPTI", NULL,
     "Pause CUPTI outside windows even if graphs may then be misreported", parse_switch,
     FIELD(pause_cupti)},
    {"keep-last", 0, "CUTRACE_KEEP_LAST", "LIMIT",
     "Keep only this much of each process's trace: 200MB or 5m", parse_retention, FIELD(keep_last)},
    {"ranks", 0, "CUTRACE_RANKS", "LIST", "Record only these ranks: 0,4-7", parse_ranks,
     FIELD(ranks)},
    {"run-id", 0, "CUTRACE_RUN_ID", "NAME", "Make processes that are started apart one run",
     parse_run_id, FIELD(run_id)},
    {"stats", 0, "CUTRACE_STATS", NULL, "Print the summary when the program ends", parse_switch,
     FIELD(stats)},
    {"export", 0, "CUTRACE_EXPORT", "FILE",
     "Export when the program ends: FILE.json.gz, or DIR/ for TensorBoard", parse_path,
     FIELD(export)},
    {0},
};

const char *environment_value(char *const *environment, const char *variable)
{
    size_t length = strlen(variable);

    for (char *const *entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, variable, length) == 0 && (*entry)[length] == '=')
            return (*entry)[length + 1] ? *entry + length + 1 : NULL;
    return NULL;
}

const char *environment_other_tool(char *const *environment, const char *variable)
{
    const char *tool = environment_value(environment, variable);

    return tool && strcmp(tool, "none") != 0 && strcmp(basename(tool), "libtrace.so") != 0 ? tool
                                                                                           : NULL;
}

static const char *find_conflict(const struct options *options)
{
    if (options->steps && options->schedule.active)
        return "--steps (CUTRACE_STEPS) and --schedule (CUTRACE_SCHEDULE) both choose the steps: "
               "give one of them";
    if (options->steps && !*options->step)
        return "--steps (CUTRACE_STEPS) needs --step (CUTRACE_STEP) to say what a step is";
    if (options->schedule.active && !*options->step)
        return "--schedule (CUTRACE_SCHEDULE) needs --step (CUTRACE_STEP) to say what a step is";
    if (strcmp(options->step, STEP_PYTHON_PREFIX) == 0)
        return "--step (CUTRACE_STEP) needs a function's name after " STEP_PYTHON_PREFIX;
    return NULL;
}

bool options_read(struct options *options, char *const *environment, char error[OPTION_ERROR_SIZE])
{
    memset(options, 0, sizeof *options);
    options->trace = TRACE_CALLS | TRACE_GPU | TRACE_NVTX | TRACE_TENSORS;
    options->stacks = STACKS_NATIVE | STACKS_PYTHON;
    options->sample_rate = 100;
    parse_text("backward,grad", options->waiters);

    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        const char *value = environment_value(environment, spec->variable);
        const char *expected = value ? spec->parse(value, (char *)options + spec->offset) : NULL;
        if (expected) {
            snprintf(error, OPTION_ERROR_SIZE, "--%s (%s) is '%.100s', but must be %s", spec->name,
                     spec->variable, value, expected);
            return false;
        }
    }

    const char *conflict = find_conflict(options);
    if (conflict)
        snprintf(error, OPTION_ERROR_SIZE, "%s", conflict);
    else if (options->steps)
        options->schedule = (struct schedule){.active = options->steps, .repeat = 1};
    return !conflict;
}

bool options_include_rank(const struct options *options, int64_t rank)
{
    return !*options->ranks || rank_is_listed(options->ranks, rank) > 0;
}

bool options_need_nvtx(const struct options *options)
{
    return options->trace & TRACE_NVTX || *options->step || *options->capture_range;
}
