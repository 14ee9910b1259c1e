#include <math.h>

#include "base/units.h"
#include "cli/driver.h"
#include "cli/path_text.h"
#include "commands/whatif/whatif.h"

enum {
    LIMITS_ON_SCREEN = 8
};

static const char *const not_modelled[] = {
    "kernels that compete for the GPU or its memory", "changes of clock speed",
    "the cost of tracing", "waits that leave no CUDA call, such as for a data loader's workers",
    NULL};

static const char *const limit_words[PATH_PARTS] = {"kernels",  "copies",  "collectives",
                                                    "the host", "latency", "what is unexplained"};

static const struct column ranking_columns[] = {
    {"saved_ns", "Saves", COLUMN_DURATION, SHOW_ALWAYS},
    {"percent", "Share", COLUMN_PERCENT, SHOW_ALWAYS},
    {"predicted_ns", "Step Then", COLUMN_DURATION, SHOW_ALWAYS},
    {"limit", "Limit Then", COLUMN_TEXT, SHOW_ALWAYS},
    {"change", "Change", COLUMN_TEXT, SHOW_ALWAYS},
    {0}};

static char **speed_ups, **removals;
static gboolean no_stragglers;

static const GOptionEntry entries[] = {
    {"speed-up", 0, 0, G_OPTION_ARG_STRING_ARRAY, &speed_ups,
     "Make this FACTOR times as fast: a pattern for kernels, operators and ranges; FILE:LINE; or "
     "host, communication or copies. May be repeated",
     "WHAT=FACTOR"},
    {"remove", 0, 0, G_OPTION_ARG_STRING_ARRAY, &removals,
     "Take out the work and waits of FILE:LINE, or of anything that --speed-up takes. May be "
     "repeated",
     "WHAT"},
    {"no-stragglers", 0, 0, G_OPTION_ARG_NONE, &no_stragglers,
     "Let every rank work at the median's pace", NULL},
    {0},
};
static const struct option_set change_options = {.entries = entries};

static GArray *given_changes(GError **error)
{
    g_autoptr(GArray) changes = changes_new();

    for (char **text = speed_ups; text && *text; text++)
        if (!changes_add_speed_up(changes, *text, error))
            return NULL;
    for (char **text = removals; text && *text; text++)
        if (!changes_add_removal(changes, *text, error))
            return NULL;
    if (no_stragglers)
        changes_add_no_stragglers(changes);
    return g_steal_pointer(&changes);
}

static bool check_whatif(struct job *job, GError **error)
{
    g_autoptr(GArray) changes = given_changes(error);

    return changes && document_check_sort(&job->document,
                                          changes->len ? path_columns : ranking_columns, error);
}

static double per_step(const struct whatif *whatif, int64_t total_ns)
{
    return total_ns / whatif->coverage.step_count;
}

static double error_percent(const struct whatif *whatif)
{
    return percent_of(fabs((double)whatif->baseline_ns - whatif->recorded_ns), whatif->recorded_ns);
}

static bool is_declined(const struct whatif *whatif)
{
    return error_percent(whatif) > WHATIF_MAX_ERROR_PERCENT;
}

static void write_json(struct json *json, const struct whatif *whatif, const GArray *changes)
{
    json_begin_array(json, "changes");
    for (guint i = 0; i < changes->len; i++) {
        g_autofree char *text = change_text(&g_array_index(changes, struct change, i));
        json_text(json, NULL, text);
    }
    json_end_array(json);
    json_int(json, "recorded_ns", llround(per_step(whatif, whatif->recorded_ns)));
    json_int(json, "baseline_ns", llround(per_step(whatif, whatif->baseline_ns)));
    json_real(json, "replay_error_percent", error_percent(whatif));
    json_bool(json, "declined", is_declined(whatif));
    if (changes->len && !is_declined(whatif)) {
        json_int(json, "predicted_ns", llround(per_step(whatif, whatif->predicted_ns)));
        json_text(json, "limit", path_part_names[path_largest_part(&whatif->path)]);
        path_write_parts(json, "parts", &whatif->path, whatif->coverage.step_count);
    } else {
        json_null(json, "predicted_ns");
        json_null(json, "limit");
        json_null(json, "parts");
    }
    json_begin_array(json, "not_modelled");
    for (const char *const *text = not_modelled; *text; text++)
        json_text(json, NULL, *text);
    json_end_array(json);
}

static const char *subject(const struct whatif *whatif)
{
    return whatif->coverage.has_steps ? "A step" : "The run, which has no steps,";
}

static void write_prediction(struct job *job, struct whatif *whatif)
{
    double before = per_step(whatif, whatif->baseline_ns),
           after = per_step(whatif, whatif->predicted_ns);
    g_autofree char *parts = path_parts_text(&whatif->path);

    if (fabs(before - after) < before / 1000)
        document_remark(&job->document, "%s would still take %s: that is not what it waits for.",
                        subject(whatif), human_duration(after).text);
    else
        document_remark(&job->document, "%s would take %s instead of %s: %s (%s) %s.",
                        subject(whatif), human_duration(after).text, human_duration(before).text,
                        human_duration(fabs(before - after)).text,
                        human_percent(percent_of(fabs(before - after), before)).text,
                        after < before ? "less" : "more");
    if (whatif->path.total_ns)
        document_remark(&job->document, "It is then limited by %s (%s).",
                        limit_words[path_largest_part(&whatif->path)], parts);
    path_write_rows(
        &job->document,
        (struct sheet_layout){"rows", "The critical path then", .screen_rows = LIMITS_ON_SCREEN},
        job->run, input_attribution(job->input), &whatif->path, whatif->coverage.step_count);
}

static void write_ranking(struct document *document, const struct whatif *whatif)
{
    guint count = is_declined(whatif) ? 0 : whatif->ranking->len;

    if (!is_declined(whatif))
        document_remark(document, "%s takes %s. %s", subject(whatif),
                        human_duration(per_step(whatif, whatif->baseline_ns)).text,
                        count ? "These changes would win most, each by itself."
                              : "No one change that was tried makes it shorter.");

    struct sheet *sheet =
        sheet_begin(document, &(struct sheet_layout){"rows", .columns = ranking_columns});
    for (guint i = 0; i < count; i++) {
        const struct outcome *outcome = &g_array_index(whatif->ranking, struct outcome, i);
        int64_t saved_ns = whatif->baseline_ns - outcome->total_ns;

        sheet_add(sheet, (struct cell[]){cell_int(llround(per_step(whatif, saved_ns))),
                                         cell_real(percent_of(saved_ns, whatif->baseline_ns)),
                                         cell_int(llround(per_step(whatif, outcome->total_ns))),
                                         cell_text(path_part_names[outcome->limit]),
                                         cell_text(outcome->change)});
    }
    sheet_end(sheet);
}

static void write_caveats(struct job *job, const struct whatif *whatif)
{
    g_autofree char *omissions = g_strjoinv("; ", (char **)not_modelled);
    int64_t count = MAX(llround(whatif->coverage.step_count), 1);
    g_autofree char *replayed =
        whatif->coverage.has_steps
            ? g_strdup_printf("%s step%s", human_count(count).text, count == 1 ? "" : "s")
            : g_strdup("the run");
    g_autofree char *fit = g_strdup_printf(
        "With typical delays, a replay of %s gives %s where %s was recorded: it is off by %s.",
        replayed, human_duration(per_step(whatif, whatif->baseline_ns)).text,
        human_duration(per_step(whatif, whatif->recorded_ns)).text,
        human_percent(error_percent(whatif)).text);

    if (is_declined(whatif))
        document_remark(
            &job->document,
            "No prediction. %s That is over %g%%, so the trace lacks something that the "
            "steps wait for: 'cutrace report critical-path' shows it as unexplained.",
            fit, WHATIF_MAX_ERROR_PERCENT);
    else
        document_remark(&job->document, "%s Not modelled: %s.", fit, omissions);
    path_write_coverage(&job->document, job->run, &whatif->coverage);
}

static bool write_whatif(struct job *job, GError **error)
{
    g_autoptr(GArray) changes = given_changes(error);
    g_autoptr(Whatif) whatif = whatif_run(job->run, input_measured_steps(job->input),
                                          input_attribution(job->input), changes, error);

    if (!whatif)
        return false;
    if (job->document.format == FORMAT_JSON)
        write_json(job->document.json, whatif, changes);
    if (changes->len && !is_declined(whatif))
        write_prediction(job, whatif);
    else
        write_ranking(&job->document, whatif);
    write_caveats(job, whatif);
    return true;
}

static const struct command whatif_command = {
    .name = "whatif",
    .summary = "Predict what a change would do to the step time",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Replays the steady steps with some work made faster or removed, and gives the step time "
        "before and after, and what limits it then. With no change, it ranks the ten that would "
        "win "
        "most.\n\n"
        "It first replays the steps unchanged, and predicts nothing if that is over 5% from what "
        "was "
        "recorded.",
    .examples =
        {
            {"cutrace whatif", "What is worth trying?"},
            {"cutrace whatif --speed-up '*attention*=2'", "These kernels, twice as fast"},
            {"cutrace whatif --remove model.py:88", "Without this line's work and waits"},
            {"cutrace whatif --no-stragglers", "If no rank were late"},
        },
    .group = GROUP_ANALYSE,
    .order = 15,
    .options = {&change_options, &step_options, &document_options, &output_options,
                &user_code_options, &filter_options},
    .check = check_whatif,
    .write = write_whatif,
};
REGISTER_COMMAND(whatif_command);
