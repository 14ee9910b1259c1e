#include "analysis/stats.h"
#include "output/summary.h"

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
#define KERNEL       {"name", "Kernel", COLUMN_SYMBOL, SHOW_ALWAYS}
#define COLUMNS(...) (const struct column[]){__VA_ARGS__, {0}}

const struct column summary_sort_columns[] = {
    TOTAL("Time"), SHARE, COUNT("Count"), AVERAGE, FAILED, BYTES, BANDWIDTH, NAME("Name"), {0}};

static const struct sheet_layout layouts[SUMMARY_LISTS] = {
    [SUMMARY_KERNELS] = {"kernels", "Kernels",
        COLUMNS(TOTAL("Time"), SHARE, COUNT("Count"), AVERAGE, KERNEL), "total_ns", 10},
    [SUMMARY_LAUNCHES] = {"launches", "Kernels launched (the times are the host's, not the GPU's)",
        COLUMNS(TOTAL("Time"), COUNT("Count"), AVERAGE, FAILED, KERNEL), "total_ns", 10},
    [SUMMARY_COPIES] = {"copies", "Copies and memsets",
        COLUMNS(TOTAL("Time"), COUNT("Count"), BYTES, BANDWIDTH, NAME("Operation")), "total_ns", 5},
    [SUMMARY_CALLS] = {"calls", "CUDA calls",
        COLUMNS(TOTAL("Time"), SHARE, COUNT("Count"), AVERAGE, FAILED, NAME("Call")), "total_ns", 6},
    [SUMMARY_FAILURES] = {"failures", "Failed calls",
        COLUMNS(COUNT("Count"), NAME("Call"), {"error", "Error", COLUMN_TEXT, SHOW_ALWAYS},
                {"code", "Code", COLUMN_ID, SHOW_ALWAYS}), "count", 3},
    [SUMMARY_RANGES] = {"ranges", "Ranges",
        COLUMNS(TOTAL("Time"), COUNT("Count"), AVERAGE, NAME("Range"), DOMAIN), "total_ns", 5},
    [SUMMARY_MARKS] = {"marks", "Marks",
        COLUMNS(COUNT("Count"), NAME("Mark"), DOMAIN), "count", 3},
};
/* clang-format on */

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

static void write_list(struct document *document, const struct sheet_layout *layout,
                       const GArray *list)
{
    enum {
        MAX_COLUMNS = 8
    };
    const struct summary_row *rows = (const struct summary_row *)list->data;
    struct sheet *sheet = sheet_begin(document, layout);
    double list_ns = 0;

    for (guint i = 0; i < list->len; i++)
        list_ns += rows[i].sums.total_ns;
    for (guint i = 0; i < list->len; i++) {
        struct cell cells[MAX_COLUMNS];
        for (size_t column = 0; layout->columns[column].key; column++)
            cells[column] = cell_for(layout->columns[column].key, &rows[i], list_ns);
        sheet_add(sheet, cells);
    }
    sheet_end(sheet);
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
            write_list(document, &layouts[list], summary->lists[list]);
}
