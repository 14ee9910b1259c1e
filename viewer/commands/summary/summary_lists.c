#include <string.h>

#include "base/stats.h"
#include "base/terminal.h"
#include "base/units.h"
#include "commands/summary/summary_print.h"

/* clang-format off */
#define COUNT(title) {"count", title, COLUMN_COUNT, SHOW_ALWAYS}
#define TOTAL(title) {"total_ns", title, COLUMN_DURATION, SHOW_ALWAYS}
#define SHARE        {"percent", "Share", COLUMN_PERCENT, SHOW_ALWAYS}
#define AVERAGE      {"avg_ns", "Average", COLUMN_DURATION, SHOW_IF_ROOM}
#define FAILED       {"failed_count", "Failed", COLUMN_COUNT, SHOW_IF_NONZERO}
#define BYTES        {"bytes", "Size", COLUMN_BYTES, SHOW_ALWAYS}
#define BANDWIDTH    {"bytes_per_second", "Bandwidth", COLUMN_RATE, SHOW_ALWAYS}
#define DOMAIN       {"domain", "Domain", COLUMN_TEXT, SHOW_ALWAYS}
#define NAME(title)  {"name", title, COLUMN_TEXT, SHOW_ALWAYS}
#define KERNEL(title) {"name", title, COLUMN_SYMBOL, SHOW_ALWAYS}
#define SOURCE       {"source", "Launched from", COLUMN_SOURCE, SHOW_ALWAYS},        \
                     {"source_file", "Source File", COLUMN_TEXT, SHOW_NEVER},      \
                     {"source_line", "Source Line", COLUMN_ID, SHOW_NEVER},        \
                     {"source_percent", "Source Share", COLUMN_PERCENT, SHOW_NEVER}, \
                     {"source_inferred", "Source Inferred", COLUMN_ID, SHOW_NEVER},  \
                     {"source_backward", "Source Backward", COLUMN_ID, SHOW_NEVER}
#define COLUMNS(...) (const struct column[]){__VA_ARGS__, {0}}

const struct column summary_sort_columns[] = {
    TOTAL("Time"), SHARE, COUNT("Count"), AVERAGE, FAILED, BYTES, BANDWIDTH, NAME("Name"), {0}};

static const struct sheet_layout layouts[SUMMARY_LISTS] = {
    [SUMMARY_KERNELS] = {"kernels", NULL,
        COLUMNS(TOTAL("Time"), SHARE, COUNT("Count"), AVERAGE, KERNEL("Kernel"), SOURCE), "total_ns", 6},
    [SUMMARY_LAUNCHES] = {"launches", "Kernels launched (the times are the host's, not the GPU's)",
        COLUMNS(TOTAL("Time"), COUNT("Count"), AVERAGE, FAILED, KERNEL("Kernel"), SOURCE), "total_ns", 6},
    [SUMMARY_COPIES] = {"copies", NULL,
        COLUMNS(TOTAL("Time"), COUNT("Count"), BYTES, BANDWIDTH, NAME("Copy or memset")), "total_ns", 2},
    [SUMMARY_CALLS] = {"calls", NULL,
        COLUMNS(TOTAL("Time"), SHARE, COUNT("Count"), AVERAGE, FAILED, NAME("CUDA call")), "total_ns", 4},
    [SUMMARY_FAILURES] = {"failures", NULL,
        COLUMNS(COUNT("Count"), NAME("Failed call"), {"error", "Error", COLUMN_TEXT, SHOW_ALWAYS},
                {"code", "Code", COLUMN_ID, SHOW_ALWAYS}), "count", 3},
    [SUMMARY_RANGES] = {"ranges", NULL,
        COLUMNS(TOTAL("Time"), COUNT("Count"), AVERAGE, NAME("Range"), DOMAIN), "total_ns", 4},
    [SUMMARY_MARKS] = {"marks", NULL,
        COLUMNS(COUNT("Count"), NAME("Mark"), DOMAIN), "count", 3},
};
/* clang-format on */

enum {
    MAX_COLUMNS = 13,
};

enum {
    ROOM_FOR_BOTH_REMARKS = 100 /* columns */
};

/* The screen has one column for all that is known of a kernel's line. */
static char *describe_source(const struct document *document, const struct summary_row *row)
{
    if (!row->line || document->format != FORMAT_TABLE)
        return g_strdup(row->line ? row->line->text : NULL);

    size_t width = terminal_width(document->stream);
    const char *prefix = user_line_is_backward(row->line) ? "backward of " : "";
    bool fits = strlen(row->line->text) <= width * 3 / 10;
    const char *inferred = width < ROOM_FOR_BOTH_REMARKS ? ", inf." : ", inferred";
    GString *text = g_string_new(fits ? row->line->text : row->line->brief);
    g_string_prepend(text, prefix);
    if (row->line_percent < 99.5)
        g_string_append_printf(text, " (%.0f%%%s)", row->line_percent,
                               row->line->inferred && !*prefix ? inferred : "");
    else if (row->line->inferred)
        g_string_append(text, " (inferred)");
    return g_string_free(text, FALSE);
}

static struct cell source_cell(const char *key, const struct summary_row *row, const char *source)
{
    if (!row->line)
        return cell_none();
    if (g_str_equal(key, "source_file"))
        return cell_text(row->line->frame.file);
    if (g_str_equal(key, "source_line"))
        return cell_int_if(row->line->frame.line, row->line->frame.line);
    if (g_str_equal(key, "source_percent"))
        return cell_real(row->line_percent);
    if (g_str_equal(key, "source_inferred"))
        return cell_int(row->line->inferred);
    if (g_str_equal(key, "source_backward"))
        return cell_int(user_line_is_backward(row->line));
    return cell_text(source);
}

static struct cell cell_for(const char *key, const struct summary_row *row, double list_ns)
{
    const struct summary_sums *sums = &row->sums;

    if (g_str_equal(key, "name"))
        return cell_text(row->name);
    if (g_str_equal(key, "count"))
        return cell_int(sums->count);
    if (g_str_equal(key, "total_ns"))
        return cell_int(sums->total_ns);
    if (g_str_equal(key, "percent"))
        return cell_real(percent_of(sums->total_ns, list_ns));
    if (g_str_equal(key, "avg_ns"))
        return sums->timed_count ? cell_real((double)sums->total_ns / sums->timed_count)
                                 : cell_none();
    if (g_str_equal(key, "failed_count"))
        return cell_int(sums->failed_count);
    if (g_str_equal(key, "bytes"))
        return cell_int(sums->bytes);
    if (g_str_equal(key, "bytes_per_second"))
        return sums->total_ns ? cell_real(1e9 * sums->timed_bytes / sums->total_ns) : cell_none();
    if (g_str_equal(key, "code"))
        return cell_int(row->code);
    return cell_text(row->detail);
}

static void write_rows(struct document *document, const struct sheet_layout *layout,
                       const GArray *list)
{
    const struct summary_row *rows = (const struct summary_row *)list->data;
    struct sheet *sheet = sheet_begin(document, layout);
    double list_ns = 0;

    for (guint i = 0; i < list->len; i++)
        list_ns += rows[i].sums.total_ns;
    for (guint i = 0; i < list->len; i++) {
        g_autofree char *source = describe_source(document, &rows[i]);
        struct cell cells[MAX_COLUMNS];

        for (size_t column = 0; layout->columns[column].key; column++) {
            const char *key = layout->columns[column].key;
            cells[column] = g_str_has_prefix(key, "source") ? source_cell(key, &rows[i], source)
                                                            : cell_for(key, &rows[i], list_ns);
        }
        sheet_add(sheet, cells);
    }
    sheet_end(sheet);
}

/* To save lines, a list that the screen cuts short says so in its heading: "Kernel (6 of 41)". */
static void write_list(struct document *document, struct sheet_layout layout, const GArray *list)
{
    int64_t shown = document->limit < 0 ? layout.screen_rows : document->limit;
    struct column columns[MAX_COLUMNS + 1] = {0};
    g_autofree char *heading = NULL;

    document->titles_tell_omissions =
        document->format == FORMAT_TABLE && shown && shown < list->len;
    for (size_t i = 0; layout.columns[i].key; i++) {
        columns[i] = layout.columns[i];
        if (document->titles_tell_omissions && !heading && g_str_equal(columns[i].key, "name"))
            columns[i].title = heading =
                g_strdup_printf("%s (%s of %s)", columns[i].title, human_count(shown).text,
                                human_count(list->len).text);
    }
    layout.columns = columns;
    write_rows(document, &layout, list);
    document->titles_tell_omissions = false;
}

/* The screen has launches only where it has no kernels to show, and marks only without ranges. */
static bool is_superseded(const struct summary *summary, enum summary_list list)
{
    return (list == SUMMARY_LAUNCHES && summary->lists[SUMMARY_KERNELS]->len) ||
           (list == SUMMARY_MARKS && summary->lists[SUMMARY_RANGES]->len);
}

void summary_write_lists(struct document *document, const struct summary *summary)
{
    for (enum summary_list list = 0; list < SUMMARY_LISTS; list++)
        if (document->format != FORMAT_TABLE || !is_superseded(summary, list))
            write_list(document, layouts[list], summary->lists[list]);
}
