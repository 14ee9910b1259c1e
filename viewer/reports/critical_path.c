/* What each steady step waited for, from its end back to its start. */
#include <math.h>

#include "base/units.h"
#include "cli/path_text.h"
#include "cli/report.h"

enum {
    ROWS_ON_SCREEN = 20,
    RANKS_ON_SCREEN = 5
};

static const struct column rank_columns[] = {
    {"per_step_ns", "Per Step", COLUMN_DURATION, SHOW_ALWAYS},
    {"percent", "Share", COLUMN_PERCENT, SHOW_ALWAYS},
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
    {0}};

struct critical_path {
    struct path_totals totals;
    int64_t gpu_ns; /* of all that the steps launched, side by side or not */
};

static bool add_graph(const struct graph *graph, void *data)
{
    struct critical_path *path = data;

    path_walk_recorded(graph, path_totals_add, &path->totals);
    for (size_t i = 0; i < graph->steps->len; i++)
        for (node_id id = graph_step_at(graph, i)->begin; id < graph_step_at(graph, i)->end; id++)
            if (graph_is_lead_work(graph, id))
                add_saturating(&path->gpu_ns, timing_duration(&graph->recorded[id]));
    return true;
}

static char *subject_text(const struct graph_coverage *coverage)
{
    const char *of = coverage->rank_total > 1 ? " of " : "";
    const char *whose = coverage->rank_total > 1 ? coverage->lead->label : "";
    int64_t count = llround(coverage->step_count);

    if (!coverage->has_steps)
        return g_strdup_printf("With no steps to go by, the whole run%s%s", of, whose);
    if (coverage->steady_count == 1)
        return g_strdup_printf("The one steady step%s%s", of, whose);
    if (count >= coverage->steady_count)
        return g_strdup_printf("The mean of %s steady steps%s%s", human_count(count).text, of,
                               whose);
    return g_strdup_printf("The mean of %s of the %s steady steps%s%s", human_count(count).text,
                           human_count(coverage->steady_count).text, of, whose);
}

static void write_headline(struct document *document, const struct critical_path *path,
                           const struct graph_coverage *coverage)
{
    const int64_t *parts = path->totals.by_part;
    double steps = coverage->step_count, gpu_ns = path->gpu_ns;
    double off_ns = MAX(gpu_ns - parts[PART_KERNEL] - parts[PART_COPY] - parts[PART_COLLECTIVE], 0);
    g_autofree char *subject = subject_text(coverage), *shares = path_parts_text(&path->totals);

    if (document->format == FORMAT_JSON) {
        json_int(document->json, "total_ns", path->totals.total_ns);
        json_real(document->json, "step_ns", path->totals.total_ns / steps);
        path_write_parts(document->json, "parts", &path->totals, steps);
        json_real(document->json, "gpu_ns", gpu_ns / steps);
        json_real(document->json, "gpu_off_path_ns", off_ns / steps);
    }
    if (steps)
        document_remark(document,
                        "%s takes %s: %s. Of its %s of GPU work, %s (%s) is off the path.", subject,
                        human_duration(path->totals.total_ns / steps).text, shares,
                        human_duration(gpu_ns / steps).text, human_duration(off_ns / steps).text,
                        human_percent(percent_of(off_ns, gpu_ns)).text);
}

static void write_ranks(struct document *document, const struct run *run,
                        const struct path_totals *totals, double step_count)
{
    struct sheet *sheet =
        sheet_begin(document, &(struct sheet_layout){"ranks", "Where the path runs", rank_columns,
                                                     "per_step_ns", RANKS_ON_SCREEN});

    for (guint i = 0; i < run->processes->len; i++)
        if (totals->by_process[i])
            sheet_add(sheet, (struct cell[]){
                                 cell_real(totals->by_process[i] / step_count),
                                 cell_real(percent_of(totals->by_process[i], totals->total_ns)),
                                 cell_text(run_process(run, i)->label)});
    sheet_end(sheet);
}

static bool write_critical_path(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct document *document = request->document;
    struct run *run = request->run;
    struct critical_path path = {0};

    path_totals_init(&path.totals, run);
    struct graph_coverage coverage =
        graphs_read(run, input_measured_steps(request->input), add_graph, &path);
    if (!coverage.step_count)
        run_warn(run, "%s, so there is no critical path", path_why_missing(run));

    write_headline(document, &path, &coverage);
    path_write_rows(document, (struct sheet_layout){"rows", .screen_rows = ROWS_ON_SCREEN}, run,
                    input_attribution(request->input), &path.totals, coverage.step_count);
    if (coverage.rank_total > 1)
        write_ranks(document, run, &path.totals, coverage.step_count);
    if (path.totals.by_part[PART_HOST] > path.totals.total_ns / 10)
        document_remark(document, "Host code is listed under the line that it leads up to: that of "
                                  "its thread's next CUDA call.");
    path_write_coverage(document, run, &coverage);
    path_totals_clear(&path.totals);
    return true;
}

static const struct report critical_path_report = {
    .name = "critical-path",
    .summary = "The kernels, copies, collectives and host lines that each step waits for",
    .group = REPORTS_DIAGNOSIS,
    .order = 2,
    .columns = {path_columns, rank_columns},
    .options = {&user_code_options},
    .write = write_critical_path,
};
REGISTER_REPORT(critical_path_report);
