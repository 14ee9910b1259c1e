#include "cli/path_text.h"

#include <math.h>

#include "base/units.h"
#include "cli/options.h"

const struct column path_columns[] = {{"per_step_ns", "Per Step", COLUMN_DURATION, SHOW_ALWAYS},
                                      {"percent", "Share", COLUMN_PERCENT, SHOW_ALWAYS},
                                      {"total_ns", "Total Time", COLUMN_DURATION, SHOW_NEVER},
                                      {"kind", "Kind", COLUMN_TEXT, SHOW_ALWAYS},
                                      {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
                                      {"source", "From", COLUMN_SOURCE, SHOW_ALWAYS},
                                      {"range", "Range", COLUMN_TEXT, SHOW_IF_ROOM},
                                      {"operator", "Operator", COLUMN_TEXT, SHOW_IF_ROOM},
                                      {0}};

static void warn_of_gaps(struct run *run, const struct graph_coverage *coverage)
{
    const struct selection *selection = given_selection();

    if (selection->kernels || selection->streams || selection->devices)
        run_warn(run,
                 "the path runs through all GPU work, whatever --kernel, --stream and --device "
                 "select; they only shorten its steps");
    if (coverage->rank_count < coverage->rank_total)
        run_warn(
            run,
            "to bound memory, the path follows %zu of the %zu ranks: those that arrive last at "
            "collectives, and a spread of the rest",
            coverage->rank_count, coverage->rank_total);
    if (coverage->unmatched_collectives)
        run_warn(run,
                 "%s collectives were not found on another rank, so their time includes any wait "
                 "for it",
                 human_count(coverage->unmatched_collectives).text);
    else if (coverage->rank_total > 1 &&
             coverage->lead->row.world_size > (int64_t)coverage->rank_total)
        run_warn(run,
                 "a collective's time includes any wait for the ranks that are not in the trace");
}

void path_write_coverage(struct document *document, struct run *run,
                         const struct graph_coverage *coverage)
{
    warn_of_gaps(run, coverage);
    if (document->format == FORMAT_JSON) {
        json_text(document->json, "process", coverage->lead->label);
        json_text(document->json, "judged", coverage->has_steps ? "steady" : "whole-run");
        json_int(document->json, "step_count", llround(coverage->step_count));
        json_int(document->json, "steady_step_count", coverage->steady_count);
        json_int(document->json, "rank_count", (int64_t)coverage->rank_count);
        json_text(document->json, "edges", coverage->inferred_edges ? "inferred" : "recorded");
        json_int(document->json, "recorded_edge_count", coverage->recorded_edges);
        json_int(document->json, "inferred_edge_count", coverage->inferred_edges);
    }
    if (coverage->inferred_edges)
        document_remark(
            document,
            "Of %s waits for other streams or for the GPU, %s are inferred from timing, "
            "since the trace does not say what they were for.",
            human_count(coverage->inferred_edges + coverage->recorded_edges).text,
            human_count(coverage->inferred_edges).text);
}

char *path_parts_text(const struct path_totals *totals)
{
    static const char *const plurals[PATH_PARTS] = {"kernels", "copies",  "collectives",
                                                    "host",    "latency", "unexplained"};
    GString *text = g_string_new(NULL);

    for (enum path_part part = 0; part < PATH_PARTS; part++)
        if (totals->by_part[part])
            g_string_append_printf(
                text, "%s%s %s", text->len ? ", " : "", plurals[part],
                human_percent(percent_of(totals->by_part[part], totals->total_ns)).text);
    return g_string_free(text, FALSE);
}

void path_write_parts(struct json *json, const char *key, const struct path_totals *totals,
                      double step_count)
{
    json_begin_object(json, key);
    for (enum path_part part = 0; part < PATH_PARTS; part++) {
        g_autofree char *name = g_strconcat(path_part_names[part], "_ns", NULL);
        json_real(json, name, totals->by_part[part] / step_count);
    }
    json_end_object(json);
}

void path_write_rows(struct document *document, struct sheet_layout layout, const struct run *run,
                     struct attribution *attribution, struct path_totals *totals, double step_count)
{
    g_autoptr(GArray) rows = path_rows(totals, run, attribution);

    layout.columns = path_columns;
    struct sheet *sheet = sheet_begin(document, &layout);
    for (guint i = 0; i < rows->len; i++) {
        const struct path_row *row = &g_array_index(rows, struct path_row, i);

        sheet_add(sheet, (struct cell[]){
                             cell_real(row->total_ns / step_count),
                             cell_real(percent_of(row->total_ns, totals->total_ns)),
                             cell_int(row->total_ns), cell_text(path_part_names[row->part]),
                             cell_text(row->name), cell_text(row->line ? row->line->text : NULL),
                             cell_text(row->range), cell_text(row->operator)});
    }
    sheet_end(sheet);
}
