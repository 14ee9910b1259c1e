#include "cli/listing.h"

#include "base/order.h"
#include "base/units.h"

static void merge_samples(void *into, const void *from)
{
    struct samples *sum = into;
    const struct samples *part = from;

    stats_merge(&sum->stats, &part->stats);
    add_saturating(&sum->unmeasured_count, part->unmeasured_count);
}

static void clear_samples(void *value)
{
    stats_clear(&((struct samples *)value)->stats);
}

const struct tally_type tally_of_samples = {sizeof(struct samples), merge_samples, clear_samples};

static int compare_keys(const void *left, const void *right, void *data)
{
    const struct tally_key *a = left, *b = right;
    size_t text_count = *(const size_t *)data;
    int order = 0;

    for (size_t i = 0; !order && i < G_N_ELEMENTS(a->part); i++)
        order = i < text_count ? g_strcmp0(a->part[i].text, b->part[i].text)
                               : compare_int64(a->part[i].number, b->part[i].number);
    return order;
}

GArray *listing_rows(struct run *run, struct tally *tally, size_t text_count)
{
    size_t count = tally_finish(tally);
    GArray *rows = g_array_sized_new(FALSE, FALSE, sizeof(struct listed), count);

    for (size_t i = 0; i < count; i++) {
        const struct tally_key *key = tally_key(tally, i);
        struct listed row = {.value = tally_value(tally, i), .is_other = !key};

        if (key) {
            row.key = *key;
        } else {
            row.key.part[0].text = text_count ? CATALOG_OTHER : NULL;
            run_warn(run, "the report has over %zu rows; the rest are summed as " CATALOG_OTHER, i);
        }
        g_array_append_val(rows, row);
    }
    g_array_sort_with_data(rows, compare_keys, &text_count);
    return rows;
}

double listing_total(const GArray *rows)
{
    double total = 0;

    for (guint i = 0; i < rows->len; i++)
        total += (double)((const struct samples *)listed_at(rows, i)->value)->stats.total;
    return total;
}

/* "range/kernel" is no C++ name: shortened as one, it would lose its range. It also needs the
 * room of the optional columns. */
static const struct column *columns_for(const struct report_request *request)
{
    static struct column plain[LISTING_MAX_COLUMNS + 1];
    const struct column *columns = request->report->columns[0];

    if (!(request->modifiers & MODIFIER_NVTX_NAME))
        return columns;
    for (size_t i = 0; i < LISTING_MAX_COLUMNS && columns[i].key; i++) {
        plain[i] = columns[i];
        plain[i].type = columns[i].type == COLUMN_SYMBOL ? COLUMN_TEXT : columns[i].type;
        plain[i].showing = columns[i].showing == SHOW_IF_ROOM ? SHOW_NEVER : columns[i].showing;
        plain[i + 1] = (struct column){0};
    }
    return plain;
}

struct sheet *listing_begin(const struct report_request *request, const char *sort)
{
    struct sheet_layout layout = {
        .key = "rows",
        .columns = columns_for(request),
        .sort = sort,
        .screen_rows = sort ? LISTING_SCREEN_ROWS : 0,
    };
    request->document->csv_megabytes = request->report->group == REPORTS_NSYS;
    return sheet_begin(request->document, &layout);
}

void listing_end(const struct report_request *request, struct sheet *sheet, size_t row_count,
                 const char *what)
{
    sheet_end(sheet);
    if (!row_count)
        document_remark(request->document, "%s has no %s.",
                        request->run->filtered ? "The selection" : "The trace", what);
}

void listing_warn_of_unknown_launches(struct run *run, int64_t count)
{
    if (count)
        run_warn(run, "GPU work whose launch is not in the trace is left out: %s operation%s",
                 human_count(count).text, count == 1 ? "" : "s");
}

struct kernel_naming *listing_kernel_naming(const struct report_request *request)
{
    enum kernel_spelling spelling = SPELLING_DEMANGLED;

    if (request->modifiers & MODIFIER_BASE)
        spelling = SPELLING_BASE;
    else if (request->modifiers & MODIFIER_MANGLED)
        spelling = SPELLING_MANGLED;
    return kernel_naming_new(request->run, spelling, request->modifiers & MODIFIER_NVTX_NAME,
                             request->document->format == FORMAT_TABLE);
}
