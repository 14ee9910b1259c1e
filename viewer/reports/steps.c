#include "cli/host_text.h"
#include "cli/report.h"
#include "cli/steps_text.h"

enum {
    STEPS_ON_SCREEN = 20,
    OUTLIERS_ON_SCREEN = 10,
    PROCESSES_ON_SCREEN = 16
};

static const struct column step_columns[] = {
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
    {"step", "Step", COLUMN_ID, SHOW_ALWAYS},
    {"start_ns", "Start", COLUMN_TIME, SHOW_IF_ROOM},
    {"step_ns", "Step Time", COLUMN_DURATION, SHOW_ALWAYS},
    {"ratio", "To Median", COLUMN_REAL, SHOW_ALWAYS},
    {"host_ns", "Host", COLUMN_DURATION, SHOW_ALWAYS},
    {"gpu_busy_ns", "GPU Busy", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"gpu_count", "GPU Ops", COLUMN_COUNT, SHOW_IF_ROOM},
    {"gap_ns", "Gap Before", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"note", "Note", COLUMN_TEXT, SHOW_ALWAYS},
    {"cause", "Why", COLUMN_SOURCE, SHOW_ALWAYS},
    {"phase", "Phase", COLUMN_TEXT, SHOW_ALWAYS},
    {0},
};

static const struct column process_columns[] = {
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
    {"count", "Steps", COLUMN_COUNT, SHOW_ALWAYS},
    {"warmup_count", "Warm-up", COLUMN_COUNT, SHOW_IF_NONZERO},
    {"partial_count", "Partial", COLUMN_COUNT, SHOW_IF_NONZERO},
    {"outlier_count", "Outliers", COLUMN_COUNT, SHOW_ALWAYS},
    {"median_ns", "Median", COLUMN_DURATION, SHOW_ALWAYS},
    {"avg_ns", "Avg", COLUMN_DURATION, SHOW_IF_ROOM},
    {"min_ns", "Min", COLUMN_DURATION, SHOW_ALWAYS},
    {"p95_ns", "P95", COLUMN_DURATION, SHOW_IF_ROOM},
    {"max_ns", "Max", COLUMN_DURATION, SHOW_ALWAYS},
    {"stddev_ns", "StdDev", COLUMN_DURATION, SHOW_IF_ROOM},
    {"prefill_count", "Prefills", COLUMN_COUNT, SHOW_IF_NONZERO},
    {"prefill_median_ns", "Their Median", COLUMN_DURATION, SHOW_ALWAYS},
    {0},
};

/* On the terminal, the only process needs no name. */
static struct cell process_cell(const struct report_request *request, size_t index)
{
    bool obvious = request->document->format == FORMAT_TABLE && request->run->processes->len == 1;

    return obvious ? cell_none() : cell_text(run_process(request->run, index)->label);
}

static void write_processes(const struct report_request *request, const struct steps *steps)
{
    static const struct sheet_layout layout = {.key = "processes",
                                               .title = "Step time after warm-up",
                                               .columns = process_columns,
                                               .screen_rows = PROCESSES_ON_SCREEN};
    struct sheet *sheet = sheet_begin(request->document, &layout);

    for (size_t i = 0; i < steps->process_count; i++) {
        const struct process_steps *own = &steps->by_process[i];
        const struct stats *steady = &own->steady;
        struct cell cells[G_N_ELEMENTS(process_columns)] = {
            process_cell(request, i),
            cell_int(own->steps->len),
            cell_int(own->warmup_count),
            cell_int(own->steps->len - steps_whole_count(own)),
            cell_int(own->outlier_count),
            cell_real(own->median_ns),
            cell_real(stats_mean(steady)),
            cell_int(steady->min),
            cell_real(stats_quantile(steady, 0.95)),
            cell_int(steady->max),
            cell_real(stats_stddev(steady)),
            cell_int(own->prefill_count),
            own->prefill_count ? cell_real(own->prefill_median_ns) : cell_none(),
        };
        enum {
            FIRST_STATISTIC = 5
        };

        for (size_t c = FIRST_STATISTIC; !steady->count && c < G_N_ELEMENTS(cells); c++)
            cells[c] = cell_none();
        if (own->steps->len)
            sheet_add(sheet, cells);
    }
    sheet_end(sheet);
}

/* For g_free(); NULL if the step is not slow, or the host's samples do not say why. */
static char *why_slow(struct input *input, size_t process, const struct step *step,
                      const struct host_profile *typical)
{
    if (step->kind != STEP_SLOW)
        return NULL;

    g_autoptr(HostProfile) profile = host_profile_new();
    host_profile_add(profile, input_samples(input, process), input_attribution(input),
                     (struct interval){step->start, step->start + step->host_ns}, 1);

    double median_ns = input_measured_steps(input)->by_process[process].median_ns;
    struct host_share share =
        host_profile_excess(profile, typical, (double)step->step_ns - median_ns);
    return host_share_text(&share);
}

static void write_steps(const struct report_request *request, const struct steps *steps,
                        const struct sheet_layout *layout, bool only_outliers)
{
    static const char *const notes[] = {[STEP_SLOW] = "slow",
                                        [STEP_FAST] = "fast",
                                        [STEP_WARMUP] = "warm-up",
                                        [STEP_PARTIAL] = "partial"};
    static const char *const phases[] = {[PHASE_PREFILL] = "prefill", [PHASE_DECODE] = "decode"};
    struct sheet *sheet = sheet_begin(request->document, layout);

    for (size_t i = 0; i < steps->process_count; i++) {
        const struct process_steps *own = &steps->by_process[i];
        g_autoptr(HostProfile) typical =
            own->outlier_count ? host_profile_of_steps(request->input, i, true) : NULL;

        for (guint j = 0; j < own->steps->len; j++) {
            const struct step *step = step_at(own, j);
            if (only_outliers && step->kind != STEP_SLOW && step->kind != STEP_FAST)
                continue;

            g_autofree char *why = typical ? why_slow(request->input, i, step, typical) : NULL;
            sheet_add(
                sheet,
                (struct cell[]){
                    process_cell(request, i),
                    cell_int(step->number),
                    cell_int(step->start),
                    cell_int(step->step_ns),
                    cell_real(step->step_ns / (step_is_set_apart(own, step) ? own->prefill_median_ns
                                                                            : own->median_ns)),
                    cell_int(step->host_ns),
                    cell_int(step->gpu_busy_ns),
                    request->run->has_gpu_rows || request->document->format != FORMAT_TABLE
                        ? cell_int(step->gpu_count)
                        : cell_none(),
                    cell_int_if(step->gap_ns >= 0, step->gap_ns),
                    cell_text(notes[step->kind]),
                    cell_text(why),
                    cell_text(phases[step->phase]),
                });
        }
    }
    sheet_end(sheet);
}

static bool write_report(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    static const struct sheet_layout all = {
        .key = "rows", .title = "Steps", .columns = step_columns, .screen_rows = STEPS_ON_SCREEN};
    static const struct sheet_layout outliers = {.key = "outliers",
                                                 .title = "Outliers",
                                                 .columns = step_columns,
                                                 .sort = "ratio",
                                                 .screen_rows = OUTLIERS_ON_SCREEN};
    struct document *document = request->document;
    const struct steps *steps = input_measured_steps(request->input);
    g_autofree char *definition = steps_text_definition(request->input);

    steps_warn_of_omissions(steps, request->run);
    if (document->format == FORMAT_JSON) {
        json_text(document->json, "definition", steps->definition);
        json_bool(document->json, "approximate", steps->approximate);
    }
    if (steps->count)
        document_remark(document, "Steps are %s.", definition);
    else
        document_remark(document,
                        "No steps were found: %s. Say what one iteration is with --step: an NVTX "
                        "range, a CUDA call such as cudaGraphLaunch, or py:FUNCTION.",
                        definition);
    steps_text_write_loops(document, request->input);

    write_steps(request, steps, &all, false);
    write_processes(request, steps);
    write_steps(request, steps, &outliers, true);
    return true;
}

static const struct report steps_report = {
    .name = "steps",
    .summary = "Time per iteration, with the outliers",
    .group = REPORTS_DIAGNOSIS,
    .order = 40,
    .columns = {step_columns, process_columns},
    .write = write_report,
};
REGISTER_REPORT(steps_report);
