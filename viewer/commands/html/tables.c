/* The page's tables are the sheets of the summary and of `cutrace report`, taken as they come. */
#include "cli/report.h"
#include "commands/html/sections.h"
#include "commands/html/texts.h"
#include "commands/summary/summary_print.h"

enum {
    MOST_ROWS = 2000
};

static const char *const reports[] = {"steps", "breakdown", "collectives", "memory", "ranks"};

static const char *const type_names[] = {
    [COLUMN_TEXT] = "text",       [COLUMN_SYMBOL] = "symbol", [COLUMN_ID] = "id",
    [COLUMN_COUNT] = "count",     [COLUMN_REAL] = "real",     [COLUMN_DURATION] = "duration",
    [COLUMN_TIME] = "time",       [COLUMN_BYTES] = "bytes",   [COLUMN_RATE] = "rate",
    [COLUMN_PERCENT] = "percent", [COLUMN_SOURCE] = "text",
};

static bool is_worth_showing(const struct column *columns, size_t column, const GPtrArray *rows)
{
    enum column_showing showing = columns[column].showing;

    for (guint i = 0; i < rows->len && showing != SHOW_NEVER; i++) {
        const struct cell *cell = (const struct cell *)rows->pdata[i] + column;
        bool is_zero =
            cell->kind == CELL_INT ? !cell->integer : cell->kind == CELL_REAL && !cell->real;

        if (cell->kind != CELL_NONE && !(is_zero && showing == SHOW_IF_NONZERO))
            return true;
    }
    return false;
}

static void write_cell(struct page *page, const struct cell *cell, enum column_type type)
{
    struct json *json = page->document.json;

    if (cell->kind == CELL_INT) {
        json_int(json, NULL, cell->integer);
    } else if (cell->kind == CELL_REAL) {
        json_real(json, NULL, cell->real);
    } else if (cell->kind == CELL_TEXT) {
        json_begin_array(json, NULL);
        json_int(json, NULL,
                 (type == COLUMN_SYMBOL ? page_symbol : page_text)(page->texts, cell->text));
        json_end_array(json);
    } else {
        json_null(json, NULL);
    }
}

static void write_column(struct page *page, const struct column *columns, size_t column,
                         const GPtrArray *rows)
{
    struct json *json = page->document.json;

    json_begin_object(json, NULL);
    json_text(json, "key", columns[column].key);
    json_text(json, "title", columns[column].title);
    json_text(json, "type", type_names[columns[column].type]);
    json_begin_array(json, "cells");
    for (guint i = 0; i < rows->len; i++)
        write_cell(page, (const struct cell *)rows->pdata[i] + column, columns[column].type);
    json_end_array(json);
    json_end_object(json);
}

/* A sheet keeps its key, among whatever else its report writes. */
static void take_sheet(struct document *document, const struct sheet_layout *layout,
                       const GPtrArray *rows, bool has_more)
{
    struct page *page = (struct page *)document;
    struct json *json = document->json;

    /* A series is drawn, not listed. */
    if (!rows->len || g_str_equal(layout->key, "series"))
        return;
    json_begin_object(json, layout->key);
    json_text(json, "title", layout->title);
    json_bool(json, "has_more", has_more);
    json_begin_array(json, "columns");
    for (size_t i = 0; layout->columns[i].key; i++)
        if (is_worth_showing(layout->columns, i, rows))
            write_column(page, layout->columns, i, rows);
    json_end_array(json);
    json_end_object(json);
}

static bool write_report(struct page *page, const char *name, GError **error)
{
    struct report_request request = {
        .input = page->input, .run = page->run, .document = &page->document};

    request.report = report_find(name, &request.modifiers, error);
    if (!request.report)
        return false;
    json_begin_object(page->document.json, name);
    bool done = request.report->write(&request, error);
    json_end_object(page->document.json);
    return done;
}

bool page_write_tables(struct page *page, const struct summary *summary, GError **error)
{
    struct json *json = page->document.json;

    page->document.limit = MOST_ROWS;
    page->document.take_sheet = take_sheet;
    json_begin_object(json, "reports");
    json_begin_object(json, "summary");
    summary_write_lists(&page->document, summary);
    json_end_object(json);

    bool done = true;
    for (size_t i = 0; done && i < G_N_ELEMENTS(reports); i++)
        if (page->run->processes->len > 1 || !g_str_equal(reports[i], "ranks"))
            done = write_report(page, reports[i], error);
    json_end_object(json);
    return done;
}
