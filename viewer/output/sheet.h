/* Tables, for the terminal or as CSV or JSON. (A `table` is part of a trace, so these are sheets.)
 *
 *     static const struct column columns[] = {
 *         {"total_ns", "Total Time", COLUMN_DURATION, SHOW_ALWAYS},
 *         {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
 *         {0}};
 *     static const struct sheet_layout layout = {.key = "rows", .columns = columns, .sort =
 * "total_ns"};
 *
 *     struct sheet *sheet = sheet_begin(&document, &layout);
 *     sheet_add(sheet, (struct cell[]){cell_int(total), cell_text(name)});
 *     sheet_end(sheet);
 */
#pragma once

#include "base/json.h"
#include "run/run.h"

enum document_format {
    FORMAT_TABLE,
    FORMAT_CSV, /* sheets are parted by an empty line */
    FORMAT_JSON /* one object, with an array of objects for each sheet */
};

struct sheet_layout;

/* All that a command prints. document_from_options(), in cli/options.h, sets the first three. */
struct document {
    enum document_format format;
    const char *sort; /* a column's key or title, perhaps with ":asc" or ":desc"; or NULL */
    int64_t limit;    /* rows in each sheet: 0 for all, -1 for the sheet's own choice */

    bool csv_megabytes; /* CSV has sizes and rates in MB, as nsys's reports do */

    FILE *stream;
    struct json *json; /* for FORMAT_JSON: add keys of your own between the sheets */
    bool has_text;     /* whether the next sheet needs an empty line before it */
    bool too_long_to_sort;
    bool titles_tell_omissions; /* so that a sheet that is cut short needs no last line to say so */

    /* If set, gets each sheet in place of the output: its rows up to `limit`, each an array of
     * cells, and whether there were more. */
    void (*take_sheet)(struct document *document, const struct sheet_layout *layout,
                       const GPtrArray *rows, bool has_more);
};

void document_begin(struct document *document, FILE *stream);

/* A paragraph for people, between sheets: wrapped on the terminal, on stderr beside CSV, and left
 * out of JSON, which should hold the same facts under keys of their own. */
void document_remark(struct document *document, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds the run's warnings, unless it is NULL. False if a sheet had too many rows to sort. */
bool document_end(struct document *document, struct run *run, GError **error);

/* How a column looks on the terminal. CSV and JSON have plain numbers and whole texts. */
enum column_type {
    COLUMN_TEXT,     /* loses its middle if it is too long */
    COLUMN_SYMBOL,   /* a kernel or function; shortened by name_shorten() */
    COLUMN_SOURCE,   /* ends in "file.py:12 in function"; loses the function first */
    COLUMN_ID,       /* 4182 */
    COLUMN_COUNT,    /* 4,182 */
    COLUMN_REAL,     /* 41.82 */
    COLUMN_DURATION, /* from nanoseconds */
    COLUMN_TIME,     /* from nanoseconds since the origin */
    COLUMN_BYTES,
    COLUMN_RATE,    /* from bytes a second */
    COLUMN_PERCENT, /* from 0 to 100 */
};

/* When the terminal shows a column. It never shows one in which every cell is none. */
enum column_showing {
    SHOW_ALWAYS,
    SHOW_IF_ROOM, /* the rightmost go first */
    SHOW_IF_NONZERO,
    SHOW_NEVER,
};

struct column {
    const char *key;   /* in JSON: "total_ns" */
    const char *title; /* "Total Time"; CSV adds the unit, as nsys does: "Total Time (ns)" */
    enum column_type type;
    enum column_showing showing;
};

struct cell {
    enum {
        CELL_NONE, /* null, or blank */
        CELL_INT,
        CELL_REAL,
        CELL_TEXT
    } kind;
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

static inline struct cell cell_none(void)
{
    return (struct cell){.kind = CELL_NONE};
}

static inline struct cell cell_int(int64_t value)
{
    return (struct cell){CELL_INT, .integer = value};
}

static inline struct cell cell_int_if(bool is_known, int64_t value)
{
    return is_known ? cell_int(value) : cell_none();
}

/* None unless it is finite, so a ratio may divide by zero. */
static inline struct cell cell_real(double value)
{
    return __builtin_isfinite(value) ? (struct cell){CELL_REAL, .real = value} : cell_none();
}

static inline struct cell cell_text(const char *text)
{
    return text ? (struct cell){CELL_TEXT, .text = text} : cell_none();
}

static inline long double cell_number(const struct cell *cell)
{
    return cell->kind == CELL_INT ? (long double)cell->integer : cell->real;
}

struct sheet_layout {
    const char *key;              /* in JSON */
    const char *title;            /* on the terminal; may be NULL */
    const struct column *columns; /* ends with {0} */

    /* As for --sort, which overrides it if it names one of these columns. Durations and other
     * amounts go largest first; texts, ids and times smallest first; ties keep their order. With
     * neither, rows are written as they come, in constant memory. */
    const char *sort;

    int64_t screen_rows; /* how many the terminal shows without --limit; 0 for all */
};

/* A usage error unless --sort is absent or names one of the columns. Call it before the slow work.
 */
bool document_check_sort(const struct document *document, const struct column *columns,
                         GError **error);

struct sheet;

/* One sheet at a time. The layout is copied. */
struct sheet *sheet_begin(struct document *document, const struct sheet_layout *layout);

/* Takes a cell for each column, and copies texts. False once further rows would be of no use,
 * because of --limit or a failed write; adding them does no harm. */
bool sheet_add(struct sheet *sheet, const struct cell *cells);

/* Writes what is left and frees the sheet. An empty one prints nothing on the terminal. */
void sheet_end(struct sheet *sheet);
