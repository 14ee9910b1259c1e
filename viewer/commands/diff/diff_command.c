#include "commands/diff/diff_print.h"

#include <math.h>

#include "base/terminal.h"
#include "cli/driver.h"
#include "cli/host_text.h"
#include "commands/flame/flame_print.h"
#include "options/quantity.h"
#include "output/warnings.h"

#define DEFAULT_FLOOR "100us"
#define NOTABLY_SLOWER 1.05

static char *percent_text, *floor_text, *flame_path;
static gboolean lenient;

static const GOptionEntry entries[] = {
    {"fail-above", 0, 0, G_OPTION_ARG_STRING, &percent_text,
     "Exit with status 3 if AFTER is slower by more than this, such as 5%", "PERCENT"},
    {"noise-floor", 0, 0, G_OPTION_ARG_STRING, &floor_text,
     "Never fail for a difference smaller than this (default " DEFAULT_FLOOR ")", "TIME"},
    {"lenient", 0, 0, G_OPTION_ARG_NONE, &lenient,
     "Let --fail-above pass although a run is incomplete or the GPUs differ", NULL},
    {"flame", 0, 0, G_OPTION_ARG_FILENAME, &flame_path,
     "Also write a differential flame graph, as SVG", "FILE"},
    {0},
};
static const struct option_set diff_options = {.entries = entries};

static struct threshold given_threshold;

struct comparison {
    struct run *runs[DIFF_SIDES];
    const struct steps *steps[DIFF_SIDES];
    struct diff *diff;
};

static bool parse_threshold(struct threshold *threshold, GError **error)
{
    char *end = NULL;

    threshold->percent = percent_text ? g_ascii_strtod(percent_text, &end) : 0;
    if (percent_text && (end == percent_text || !g_str_equal(end, "%") ||
                         !isfinite(threshold->percent) || threshold->percent < 0))
        usage_error(error, "--fail-above '%s' is not a percentage, such as 5%%", percent_text);
    else if (!quantity_parse_time(floor_text ? floor_text : DEFAULT_FLOOR, false,
                                  &threshold->floor_ns))
        usage_error(error, "--noise-floor '%s' is not a time, such as 500us", floor_text);
    else if (!percent_text && (floor_text || lenient))
        usage_error(error, "%s needs --fail-above", lenient ? "--lenient" : "--noise-floor");
    else
        return true;
    return false;
}

static bool write_flame(struct job *job, const struct comparison *comparison, GError **error)
{
    struct run *const *runs = comparison->runs;
    bool have_gpu_times = runs[BEFORE]->has_gpu_rows && runs[AFTER]->has_gpu_rows;
    struct flame_options options = {.weight = have_gpu_times ? FLAME_GPU_TIME : FLAME_CPU_TIME,
                                    .no_lines = true};
    struct flame *flames[DIFF_SIDES];
    double scales[DIFF_SIDES];

    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        flames[side] = flame_of_run(runs[side], input_attribution(&job->inputs[side]), &options);
        size_t steps = given_steady() ? (size_t)comparison->diff->steady_steps[side]
                                      : comparison->steps[side]->count;
        scales[side] = comparison->diff->per_step ? 1.0 / steps : 1;
    }

    g_autoptr(Flame) both =
        flame_compare(flames[BEFORE], scales[BEFORE], flames[AFTER], scales[AFTER]);
    g_auto(GStrv) warnings = diff_warnings(comparison->diff, runs);
    g_autofree char *subject = g_strconcat(runs[BEFORE]->name, " → ", runs[AFTER]->name,
                                           comparison->diff->per_step ? ", per step" : "", NULL);
    flame_write_svg(job->second_out->stream, both, subject, warnings);
    flame_free(flames[BEFORE]);
    flame_free(flames[AFTER]);
    return outfile_commit(job->second_out, error);
}

/* What the host does in a step that it did not before, if the steps are slower for it. */
static struct host_share cause_of_slowdown(struct job *job, const struct comparison *comparison)
{
    const double *ns = comparison->diff->measures[MEASURE_STEP];
    struct host_profile *profiles[DIFF_SIDES] = {0};
    struct host_share share = {0};

    for (enum diff_side side = 0; comparison->diff->per_step && side < DIFF_SIDES; side++) {
        const struct process_steps *slowest = steps_slowest(comparison->steps[side]);
        size_t process = slowest ? slowest - comparison->steps[side]->by_process : 0;

        if (slowest && input_samples(&job->inputs[side], process)->main)
            profiles[side] = host_profile_of_steps(&job->inputs[side], process, false);
    }
    if (profiles[BEFORE] && profiles[AFTER] && ns[AFTER] > NOTABLY_SLOWER * ns[BEFORE])
        share = host_profile_excess(profiles[AFTER], profiles[BEFORE], ns[AFTER] - ns[BEFORE]);
    host_profile_free(profiles[BEFORE]);
    host_profile_free(profiles[AFTER]);
    return share;
}

static int status_of(const struct diff *diff, const struct threshold *threshold)
{
    if (!percent_text)
        return STATUS_DONE;
    if (diff_exceeds(diff, diff->headline, threshold))
        return STATUS_THRESHOLD;
    return diff->doubts->len && !lenient ? STATUS_FAILED : STATUS_DONE;
}

static void write_ending(struct document *document, const struct comparison *comparison, int status)
{
    static const char *const results[] = {
        [STATUS_DONE] = "pass", [STATUS_FAILED] = "incomparable", [STATUS_THRESHOLD] = "fail"};
    g_auto(GStrv) warnings = diff_warnings(comparison->diff, comparison->runs);

    if (document->json)
        json_text(document->json, "result", percent_text ? results[status] : NULL);
    warnings_write(document->json, warnings,
                   run_is_complete(comparison->runs[BEFORE]) &&
                       run_is_complete(comparison->runs[AFTER]));
}

static void announce(const struct diff *diff, const struct threshold *threshold, int status)
{
    g_autofree char *headline = diff_describe(diff, diff->headline);
    const char *doubt = diff->doubts->len ? diff->doubts->pdata[0] : NULL;

    if (status == STATUS_THRESHOLD)
        diagnose("failed: %s, which is above %s", headline, percent_text);
    else if (status == STATUS_FAILED)
        diagnose("cannot pass: %s. Record again, or accept that with --lenient", doubt);
    else
        diagnose("passed%s%s: %s; the limit is %s and at least %s", doubt ? " although " : "",
                 doubt ? doubt : "", headline, percent_text,
                 human_duration(threshold->floor_ns).text);

    if (status == STATUS_DONE && diff->headline == MEASURE_GPU &&
        diff_exceeds(diff, MEASURE_ELAPSED, threshold)) {
        g_autofree char *elapsed = diff_describe(diff, MEASURE_ELAPSED);
        diagnose("warning: %s; give --step to hold the host's time to the limit too", elapsed);
    }
}

static bool check_flame_path(struct job *job, GError **error)
{
    const struct outfile *svg = job->second_out = output_open(flame_path, job->paths, error);

    if (!svg || !job_open_output(job, error))
        return false;
    if (svg->stream != job->out->stream && !g_str_equal(svg->path, job->out->path))
        return true;
    usage_error(error, "--flame and the tables cannot both go to %s",
                svg->stream == stdout ? "standard output" : svg->path);
    return false;
}

static bool check_diff(struct job *job, GError **error)
{
    job->run_per_path = true;
    if (g_strv_length(job->paths) == DIFF_SIDES)
        return parse_threshold(&given_threshold, error) &&
               (!flame_path || check_flame_path(job, error));
    usage_error(error, "name two runs, BEFORE and AFTER; put the files of a run with several in a "
                       "directory");
    return false;
}

static bool write_diff(struct job *job, GError **error)
{
    struct comparison comparison;

    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        comparison.runs[side] = job->inputs[side].run;
        comparison.steps[side] = input_measured_steps(&job->inputs[side]);
        steps_warn_of_omissions(comparison.steps[side], comparison.runs[side]);
    }
    comparison.diff = diff_runs(comparison.runs, comparison.steps, given_whole_run());
    job->status = status_of(comparison.diff, &given_threshold);

    bool done = !flame_path || write_flame(job, &comparison, error);
    if (done) {
        struct host_share cause = cause_of_slowdown(job, &comparison);

        diff_write(&job->document, comparison.diff, comparison.runs, &cause);
        write_ending(&job->document, &comparison, job->status);
        done = job_finish(job, error);
    }
    if (done && percent_text)
        announce(comparison.diff, &given_threshold, job->status);
    diff_free(comparison.diff);
    return done;
}

static const struct command diff_command = {
    .name = "diff",
    .summary = "Show what got slower or faster between two runs",
    .usage = "[OPTION...] BEFORE AFTER",
    .description =
        "Lists the kernels, CUDA calls and ranges that got slower or faster, appeared or went. If "
        "both runs have steps, the figures are per step after warm-up.\n\n"
        "--fail-above applies to the median step time, or without steps to the total GPU time. It "
        "exits with 3 if that rose too much, and with 1 if it did not but a run is incomplete or "
        "the GPUs differ.",
    .examples =
        {
            {"cutrace diff runs/main runs/branch", "What changed"},
            {"cutrace diff runs/main runs/branch --fail-above 5%", "A check for CI"},
            {"cutrace diff old.json.gz new.json.gz --flame diff.svg", "Where in the code"},
        },
    .group = GROUP_ANALYSE,
    .order = 50,
    .options = {&diff_options, &verdict_options, &step_options, &user_code_options,
                &document_options, &output_options, &filter_options},
    .columns = diff_columns,
    .check = check_diff,
    .write = write_diff,
};
REGISTER_COMMAND(diff_command);
