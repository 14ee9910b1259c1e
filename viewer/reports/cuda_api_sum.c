#include "analysis/summary.h"
#include "reports/report.h"

static const struct column columns[] = {{"total_ns", "Total Time", COLUMN_DURATION, SHOW_ALWAYS},
                                        {"count", "Num Calls", COLUMN_COUNT, SHOW_ALWAYS},
                                        {"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
                                        {0}};

static bool write_calls(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct summary *summary = summarise(request->run);
    const GArray *calls = summary->lists[SUMMARY_CALLS];
    struct sheet *sheet =
        sheet_begin(request->document, &(struct sheet_layout){.key = "rows", .columns = columns});

    for (guint i = 0; i < calls->len; i++) {
        const struct summary_row *row = &g_array_index(calls, struct summary_row, i);
        sheet_add(sheet, (struct cell[]){cell_int(row->sums.total_ns), cell_int(row->sums.count),
                                         cell_text(row->name)});
    }
    sheet_end(sheet);
    summary_free(summary);
    return true;
}

static const struct report cuda_api_sum = {
    .name = "cuda_api_sum",
    .summary = "Host time by CUDA call",
    .group = REPORTS_NSYS,
    .order = 10,
    .columns = {columns},
    .write = write_calls,
};
REGISTER_REPORT(cuda_api_sum);
