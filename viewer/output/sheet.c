#include "output/sheet.h"

#include <string.h>
#include <unistd.h>

#include "base/progress.h"
#include "base/terminal.h"
#include "base/units.h"
#include "output/csv.h"
#include "output/screen.h"
#include "output/warnings.h"

enum {
    SAMPLE_ROWS = 1000, /* the terminal's columns are fitted to this many rows of a stream */
    SORT_BYTES = 128 << 20,
};

struct order {
    size_t column;
    bool descending;
};

struct sheet {
    struct document *document;
    struct sheet_layout layout;
    size_t column_count;
    bool sorted;
    struct order order;
    int64_t limit, added;

    GPtrArray *held;   /* rows not yet written, each an array of cells */
    GHashTable *texts; /* those of the held rows, each once */
    size_t held_bytes;
    struct screen *screen;
};

void document_begin(struct document *document, FILE *stream)
{
    document->stream = stream;
    if (document->format == FORMAT_JSON) {
        document->json = json_new(stream, JSON_INDENTED);
        json_begin_object(document->json, NULL);
    }
}

bool document_end(struct document *document, struct run *run, GError **error)
{
    if (run)
        warnings_of_run(document->json, run);
    if (document->json && !document->too_long_to_sort)
        json_end_object(document->json);
    g_clear_pointer(&document->json, json_free);
    if (document->too_long_to_sort)
        g_set_error(error, RUN_ERROR, 0,
                    "there are too many rows to sort: add --limit, or select fewer with --from "
                    "and --to");
    return !document->too_long_to_sort;
}

static bool is_called(const char *name, const char *wanted, size_t length)
{
    return g_ascii_strncasecmp(name, wanted, length) == 0 &&
           (!name[length] || g_str_equal(name + length, "_ns"));
}

static bool find_order(const struct column *columns, const char *sort, struct order *order)
{
    if (!sort)
        return false;

    bool up = g_str_has_suffix(sort, ":asc"), down = g_str_has_suffix(sort, ":desc");
    size_t length = up || down ? (size_t)(strrchr(sort, ':') - sort) : strlen(sort);
    for (const struct column *column = columns; column->key; column++) {
        if (!is_called(column->key, sort, length) && !is_called(column->title, sort, length))
            continue;

        bool is_amount = column->type > COLUMN_ID && column->type != COLUMN_TIME;
        *order = (struct order){column - columns, down || (is_amount && !up)};
        return true;
    }
    return false;
}

bool document_check_sort(const struct document *document, const struct column *columns,
                         GError **error)
{
    struct order order;

    if (!document->sort || find_order(columns, document->sort, &order))
        return true;

    g_autoptr(GString) keys = g_string_new(NULL);
    for (; columns->key; columns++)
        g_string_append_printf(keys, "%s%s", keys->len ? ", " : "", columns->key);
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                "cannot --sort by '%s': choose from %s", document->sort, keys->str);
    return false;
}

static void write_json_row(const struct sheet *sheet, const struct cell *cells)
{
    struct json *json = sheet->document->json;

    json_begin_object(json, NULL);
    for (size_t i = 0; i < sheet->column_count; i++) {
        const char *key = sheet->layout.columns[i].key;
        if (cells[i].kind == CELL_INT)
            json_int(json, key, cells[i].integer);
        else if (cells[i].kind == CELL_REAL)
            json_real(json, key, cells[i].real);
        else
            json_text(json, key, cells[i].kind == CELL_TEXT ? cells[i].text : NULL);
    }
    json_end_object(json);
}

static void write_row(const struct sheet *sheet, const struct cell *cells)
{
    if (sheet->document->format == FORMAT_JSON)
        write_json_row(sheet, cells);
    else if (sheet->document->format == FORMAT_CSV)
        csv_write_row(sheet->document, sheet->layout.columns, cells);
    else
        screen_print_row(sheet->screen, cells);
}

static void part_from_previous(struct document *document)
{
    if (document->has_text)
        fputc('\n', document->stream);
    document->has_text = true;
}

void document_remark(struct document *document, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (document->format == FORMAT_CSV) {
        diagnose("%s", text);
    } else if (document->format == FORMAT_TABLE) {
        part_from_previous(document);
        terminal_print_wrapped(document->stream, text, 0, terminal_width(document->stream));
    }
}

static GHashTable *texts_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct sheet *sheet_begin(struct document *document, const struct sheet_layout *layout)
{
    struct sheet *sheet = g_new0(struct sheet, 1);
    int64_t own_limit = document->format == FORMAT_TABLE ? layout->screen_rows : 0;

    sheet->document = document;
    sheet->layout = *layout;
    while (layout->columns[sheet->column_count].key)
        sheet->column_count++;
    sheet->sorted = find_order(layout->columns, document->sort, &sheet->order) ||
                    find_order(layout->columns, layout->sort, &sheet->order);
    sheet->limit = document->limit < 0 ? own_limit : document->limit;
    sheet->limit = sheet->limit ? sheet->limit : INT64_MAX;
    sheet->held = g_ptr_array_new_with_free_func(g_free);
    sheet->texts = texts_new();

    if (document->take_sheet)
        return sheet;
    if (!sheet->sorted && isatty(fileno(document->stream)))
        progress_silence();
    if (document->format == FORMAT_JSON) {
        json_begin_array(document->json, layout->key);
    } else if (document->format == FORMAT_CSV) {
        part_from_previous(document);
        csv_write_heading(document, layout->columns);
    }
    return sheet;
}

/* Points the row's texts at the sheet's own copies, and counts the memory. */
static void own_row(struct sheet *sheet, struct cell *cells)
{
    sheet->held_bytes += sheet->column_count * sizeof *cells;
    for (struct cell *cell = cells; cell < cells + sheet->column_count; cell++) {
        if (cell->kind != CELL_TEXT)
            continue;

        char *copy = g_hash_table_lookup(sheet->texts, cell->text);
        if (!copy) {
            g_hash_table_add(sheet->texts, copy = g_strdup(cell->text));
            sheet->held_bytes += strlen(copy);
        }
        cell->text = copy;
    }
}

/* Whichever way they go, numbers come first, then texts, then blanks. */
static int compare_rows(const void *left, const void *right, void *data)
{
    static const int turn[] = {[CELL_INT] = 0, [CELL_REAL] = 0, [CELL_TEXT] = 1, [CELL_NONE] = 2};
    const struct order *order = data;
    const struct cell *a = *(const struct cell *const *)left + order->column;
    const struct cell *b = *(const struct cell *const *)right + order->column;

    if (turn[a->kind] != turn[b->kind] || a->kind == CELL_NONE)
        return turn[a->kind] - turn[b->kind];

    int sign = a->kind == CELL_TEXT
                   ? strverscmp(a->text, b->text)
                   : (cell_number(a) > cell_number(b)) - (cell_number(a) < cell_number(b));
    return order->descending ? -sign : sign;
}

static void keep_best_rows(struct sheet *sheet)
{
    g_ptr_array_sort_with_data(sheet->held, compare_rows, &sheet->order);
    if (sheet->held->len <= sheet->limit)
        return;

    G_GNUC_UNUSED g_autoptr(GHashTable) old_texts = sheet->texts;
    g_ptr_array_set_size(sheet->held, (int)sheet->limit);
    sheet->texts = texts_new();
    sheet->held_bytes = 0;
    for (guint i = 0; i < sheet->held->len; i++)
        own_row(sheet, sheet->held->pdata[i]);
}

static void write_held_rows(struct sheet *sheet, bool more_follow)
{
    if (sheet->document->format == FORMAT_TABLE && sheet->held->len) {
        part_from_previous(sheet->document);
        sheet->screen = screen_begin(sheet->document->stream, &sheet->layout, sheet->column_count,
                                     sheet->held, more_follow);
    }
    for (guint i = 0; i < sheet->held->len; i++)
        write_row(sheet, sheet->held->pdata[i]);
    g_ptr_array_set_size(sheet->held, 0);
}

static void hold_row(struct sheet *sheet, const struct cell *cells)
{
    struct cell *copy = g_memdup2(cells, sheet->column_count * sizeof *cells);

    own_row(sheet, copy);
    g_ptr_array_add(sheet->held, copy);
}

bool sheet_add(struct sheet *sheet, const struct cell *cells)
{
    struct document *document = sheet->document;

    sheet->added++;
    if (document->too_long_to_sort || (!sheet->sorted && sheet->added > sheet->limit))
        return false;
    if (sheet->sorted) {
        hold_row(sheet, cells);
        if (sheet->held->len / 2 > MAX(sheet->limit, SAMPLE_ROWS) || sheet->held_bytes > SORT_BYTES)
            keep_best_rows(sheet);
        document->too_long_to_sort = sheet->held_bytes > SORT_BYTES;
    } else if (document->take_sheet) {
        hold_row(sheet, cells);
    } else if (document->format == FORMAT_TABLE && !sheet->screen) {
        hold_row(sheet, cells);
        if (sheet->held->len == SAMPLE_ROWS)
            write_held_rows(sheet, true);
    } else {
        write_row(sheet, cells);
    }
    return !ferror(document->stream);
}

static void print_omission(const struct sheet *sheet)
{
    FILE *stream = sheet->document->stream;

    /* A caller that streams may have stopped at the first row too many. */
    fprintf(stream, "%s  … and %s%smore%s\n", ink(stream, INK_DIM),
            sheet->sorted ? human_count(sheet->added - sheet->limit).text : "",
            sheet->sorted ? " " : "", ink(stream, INK_PLAIN));
}

static void write_rest(struct sheet *sheet)
{
    if (!sheet->document->too_long_to_sort)
        write_held_rows(sheet, false);
    if (sheet->document->format == FORMAT_JSON)
        json_end_array(sheet->document->json);
    if (sheet->screen && sheet->added > sheet->limit && !sheet->document->titles_tell_omissions)
        print_omission(sheet);
}

void sheet_end(struct sheet *sheet)
{
    struct document *document = sheet->document;

    if (sheet->sorted && !document->too_long_to_sort)
        keep_best_rows(sheet);
    if (document->take_sheet)
        document->take_sheet(document, &sheet->layout, sheet->held, sheet->added > sheet->limit);
    else
        write_rest(sheet);
    screen_free(sheet->screen);
    g_ptr_array_unref(sheet->held);
    g_hash_table_unref(sheet->texts);
    g_free(sheet);
}
