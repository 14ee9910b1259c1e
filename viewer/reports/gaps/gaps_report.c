#include "reports/gaps/gaps.h"

#include "base/stats.h"
#include "base/units.h"
#include "cli/report.h"
#include "cli/stack_text.h"

enum {
    ROWS_ON_SCREEN = 10
};

#define WAIT_COLUMNS                                            \
    {"total_ns", "Starved", COLUMN_DURATION, SHOW_ALWAYS},      \
        {"percent", "Share", COLUMN_PERCENT, SHOW_ALWAYS},      \
        {"count", "Waits", COLUMN_COUNT, SHOW_ALWAYS},          \
        {"max_ns", "Longest", COLUMN_DURATION, SHOW_ALWAYS},    \
    {                                                           \
        "max_start_ns", "Longest At", COLUMN_TIME, SHOW_IF_ROOM \
    }

static const struct column range_columns[] = {
    WAIT_COLUMNS, {"name", "Range", COLUMN_TEXT, SHOW_ALWAYS}, {0}};

static const struct column activity_columns[] = {WAIT_COLUMNS,
                                                 {"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
                                                 {"kind", "Kind", COLUMN_TEXT, SHOW_ALWAYS},
                                                 {0}};

static const struct column launch_columns[] = {WAIT_COLUMNS,
                                               {"name", "Call", COLUMN_TEXT, SHOW_ALWAYS},
                                               {"source", "From", COLUMN_SOURCE, SHOW_ALWAYS},
                                               {"range", "Range", COLUMN_TEXT, SHOW_ALWAYS},
                                               {"stack", "Stack", COLUMN_TEXT, SHOW_NEVER},
                                               {"operator", "Operator", COLUMN_TEXT, SHOW_NEVER},
                                               {0}};

static const struct column merged_columns[] = {WAIT_COLUMNS,
                                               {"name", "Launch", COLUMN_TEXT, SHOW_ALWAYS},
                                               {"source", "From", COLUMN_SOURCE, SHOW_ALWAYS},
                                               {"range", "Range", COLUMN_TEXT, SHOW_ALWAYS},
                                               {0}};

struct gap_sheet {
    struct sheet_layout layout;
    const char *nothing_open;
};

static const struct gap_sheet merged_sheet = {
    .layout = {"stacks", "By the launch that ended the wait", .columns = merged_columns,
               .screen_rows = ROWS_ON_SCREEN}};

static const struct gap_sheet sheets[GAP_LISTS] = {
    [GAPS_BY_RANGE] = {{"rows", "By the range that the host was in", .columns = range_columns,
                        .screen_rows = ROWS_ON_SCREEN},
                       "(no range)"},
    [GAPS_BY_ACTIVITY] = {{"activities", "By the operator or call that it was in",
                           .columns = activity_columns, .screen_rows = ROWS_ON_SCREEN},
                          "(other host code)"},
    [GAPS_BY_LAUNCH] = {{"stacks", "By the launch that ended the wait", .columns = launch_columns,
                         .screen_rows = ROWS_ON_SCREEN},
                        NULL},
};

static void write_list(struct document *document, const struct gaps *gaps, const GArray *rows,
                       const struct gap_sheet *format, struct attribution *attribution)
{
    int64_t starved_ns = gaps->breakdown->total.idle_by_cause[IDLE_STARVED];
    struct sheet *sheet = sheet_begin(document, &format->layout);

    for (guint i = 0; i < rows->len; i++) {
        const struct gap_row *row = &g_array_index(rows, struct gap_row, i);
        const struct user_line *line = attribution_line(attribution, row->site);
        g_autofree char *stack = stack_text(document, attribution, row->site);

        /* Each sheet takes as many of these as it has columns. */
        sheet_add(sheet,
                  (struct cell[]){
                      cell_int(row->total_ns), cell_real(percent_of(row->total_ns, starved_ns)),
                      cell_int(row->count), cell_int(row->max_ns), cell_int(row->max_start),
                      cell_text(row->name ?: format->nothing_open),
                      cell_text(line ? line->text : row->kind),
                      cell_text(attribution_range(attribution, row->site)), cell_text(stack),
                      cell_text(gaps_operator(attribution, row->site))});
    }
    sheet_end(sheet);
}

/* The terminal has no room for stacks, so launches that only they would tell apart share a row. */
static void print_lists(struct document *document, const struct gaps *gaps,
                        struct attribution *attribution)
{
    const GArray *ranges = gaps->lists[GAPS_BY_RANGE];
    g_autoptr(GArray) launches = gaps_merge_launches(gaps, attribution);

    if (ranges->len != 1 || g_array_index(ranges, struct gap_row, 0).name)
        write_list(document, gaps, ranges, &sheets[GAPS_BY_RANGE], attribution);
    write_list(document, gaps, gaps->lists[GAPS_BY_ACTIVITY], &sheets[GAPS_BY_ACTIVITY],
               attribution);
    write_list(document, gaps, launches, &merged_sheet, attribution);
}

static bool write_gaps(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    const GPtrArray *periods = input_judged_periods(request->input);
    g_autoptr(Gaps) gaps = gaps_find(request->run, periods);
    struct attribution *attribution = input_attribution(request->input);
    struct document *document = request->document;
    const struct gpu_time *time = &gaps->breakdown->total;
    int64_t starved_ns = time->idle_by_cause[IDLE_STARVED];

    if (document->format == FORMAT_JSON) {
        json_text(document->json, "judged", periods ? "steady" : "whole-run");
        json_int(document->json, "span_ns", time->span_ns);
        json_int(document->json, "idle_ns", time->idle_ns);
        json_int(document->json, "starved_ns", starved_ns);
    }
    if (!time->count)
        run_warn(request->run, "%s, so no wait of the GPU can be seen",
                 breakdown_why_empty(request->run, gaps->breakdown));
    else
        document_remark(document,
                        "Of %s of GPU time%s, %s was idle, and %s (%s) spent waiting for the "
                        "host to launch work.",
                        human_duration(time->span_ns).text,
                        periods ? " in the steps after warm-up" : "",
                        human_duration(time->idle_ns).text, human_duration(starved_ns).text,
                        human_percent(percent_of(starved_ns, time->span_ns)).text);
    if (document->format == FORMAT_TABLE)
        print_lists(document, gaps, attribution);
    else
        for (enum gap_list list = 0; list < GAP_LISTS; list++)
            write_list(document, gaps, gaps->lists[list], &sheets[list], attribution);
    return true;
}

static const struct report gaps_report = {
    .name = "gaps",
    .summary = "Where the GPU waited for the host, by range, call and stack",
    .group = REPORTS_DIAGNOSIS,
    .order = 2,
    .columns = {range_columns, activity_columns, launch_columns},
    .options = {&verdict_options, &user_code_options},
    .write = write_gaps,
};
REGISTER_REPORT(gaps_report);
