#include "cli/options.h"

#include "analysis/steps/steps.h"
#include "options/options.h"

static struct selection selection;
static char *format, *sort, *limit, *output, *step, *warmup_text, **user_code;
static gboolean steady, whole_run;
static int64_t warmup = WARMUP_AUTOMATIC;

static const GOptionEntry filter_entries[] = {
    {"from", 0, 0, G_OPTION_ARG_STRING, &selection.from,
     "Leave out what ended before this time since the run began, such as 1.5s", "TIME"},
    {"to", 0, 0, G_OPTION_ARG_STRING, &selection.to, "Leave out what began at this time or later",
     "TIME"},
    {"process", 0, 0, G_OPTION_ARG_STRING, &selection.processes, "Only these process ids", "PIDS"},
    {"rank", 0, 0, G_OPTION_ARG_STRING, &selection.ranks, "Only these ranks, such as 0,4-7",
     "RANKS"},
    {"device", 0, 0, G_OPTION_ARG_STRING, &selection.devices,
     "Only work on these GPUs, by number or as GPU-UUID", "GPUS"},
    {"stream", 0, 0, G_OPTION_ARG_STRING, &selection.streams, "Only GPU work on these streams",
     "STREAMS"},
    {"range", 0, 0, G_OPTION_ARG_STRING_ARRAY, &selection.ranges,
     "Only what was done or launched inside matching ranges, such as 'step 12'", "PATTERN"},
    {"kernel", 0, 0, G_OPTION_ARG_STRING_ARRAY, &selection.kernels,
     "Only matching kernels and their launches; a pattern is part of a name, or a glob", "PATTERN"},
    {"steady", 0, 0, G_OPTION_ARG_NONE, &steady,
     "Only what was done or launched in the steps after warm-up", NULL},
    {"keep-counters", 0, 0, G_OPTION_ARG_NONE, &selection.keep_counters,
     "Keep 'step 1' and 'step 2' apart, instead of adding them up as 'step {n}'", NULL},
    {"collective", 0, 0, G_OPTION_ARG_STRING_ARRAY, &selection.collectives,
     "Count matching kernels as communication too; may be repeated", "PATTERN"},
    {"run", 0, 0, G_OPTION_ARG_STRING, &selection.run,
     "Of unrelated runs in one place, read this one", "ID"},
    {"merge-runs", 0, 0, G_OPTION_ARG_NONE, &selection.merge_runs, "Add up unrelated runs", NULL},
    {0},
};
const struct option_set filter_options = {.title = "Filters", .entries = filter_entries};

const struct selection *given_selection(void)
{
    return &selection;
}

bool given_steady(void)
{
    return steady;
}

static const GOptionEntry document_entries[] = {
    {"format", 0, 0, G_OPTION_ARG_STRING, &format, "table (the default), csv or json", "FORMAT"},
    {"sort", 0, 0, G_OPTION_ARG_STRING, &sort,
     "Sort by this column; add :asc or :desc to choose the direction", "COLUMN"},
    {"limit", 0, 0, G_OPTION_ARG_STRING, &limit, "Show at most N rows of each table; 0 shows all",
     "N"},
    {0},
};
const struct option_set document_options = {.entries = document_entries};

bool document_from_options(struct document *document, GError **error)
{
    static const char *const formats[] = {
        [FORMAT_TABLE] = "table", [FORMAT_CSV] = "csv", [FORMAT_JSON] = "json", NULL};
    int chosen = format ? choose("--format", format, formats, error) : FORMAT_TABLE;

    *document = (struct document){.format = MAX(chosen, 0), .sort = sort, .limit = -1};
    if (chosen < 0)
        return false;
    if (!limit || g_ascii_string_to_signed(limit, 10, 0, INT64_MAX, &document->limit, NULL))
        return true;
    usage_error(error, "--limit '%s' is not a number of rows", limit);
    return false;
}

static const GOptionEntry output_entries[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write to this file; - is standard output",
     "FILE"},
    {0},
};
const struct option_set output_options = {.entries = output_entries};

const char *given_output(void)
{
    return output;
}

static const GOptionEntry step_entries[] = {
    {"step", 0, 0, G_OPTION_ARG_STRING, &step,
     "What one iteration is: an NVTX range, a CUDA call, py:FUNCTION or loop:N", "PATTERN"},
    {"warmup", 0, 0, G_OPTION_ARG_STRING, &warmup_text,
     "Set the first N steps aside, instead of those that are notably slow", "N"},
    {0},
};
const struct option_set step_options = {.entries = step_entries};

static const GOptionEntry verdict_entries[] = {
    {"whole-run", 0, 0, G_OPTION_ARG_NONE, &whole_run,
     "Judge the whole run, start-up included, and not only the steps after warm-up", NULL},
    {0},
};
const struct option_set verdict_options = {.entries = verdict_entries};

bool given_whole_run(void)
{
    return whole_run;
}

bool step_options_check(GError **error)
{
    if (steady && whole_run)
        usage_error(error, "--steady leaves out what --whole-run asks for: give one of them");
    else if (step && (!*step || g_str_equal(step, STEP_PYTHON_PREFIX)))
        usage_error(error, "--step needs a range, a CUDA call or py:FUNCTION");
    else if (warmup_text && !g_ascii_string_to_signed(warmup_text, 10, 0, INT64_MAX, &warmup, NULL))
        usage_error(error, "--warmup '%s' is not a number of steps", warmup_text);
    else
        return true;
    return false;
}

const char *given_step(void)
{
    return step;
}

int64_t given_warmup(void)
{
    return warmup;
}

static const GOptionEntry user_code_entries[] = {
    {"user-code", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &user_code,
     "Your code is what has this in its path; may be a glob, and repeated (default: all but "
     "installed packages and libraries)",
     "PATTERN"},
    {0},
};
const struct option_set user_code_options = {.entries = user_code_entries};

char *const *given_user_code(void)
{
    return user_code;
}
