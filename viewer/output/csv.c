#include "output/csv.h"

#include <inttypes.h>
#include <string.h>

#include "base/terminal.h"

/* A spreadsheet runs a cell that begins like a formula, quoted or not, unless an apostrophe leads.
 */
static void write_text(FILE *stream, const char *text)
{
    g_autofree char *safe = terminal_safe(text);
    char first = safe[strspn(safe, " ")];
    bool quoted = strpbrk(safe, ",\";");

    if (quoted)
        fputc('"', stream);
    if (first && strchr("=+-@", first))
        fputc('\'', stream);
    for (const char *at = safe; *at; at++) {
        if (*at == '"')
            fputc_unlocked('"', stream);
        fputc_unlocked(*at, stream);
    }
    if (quoted)
        fputc('"', stream);
}

static bool is_in_megabytes(const struct document *document, const struct column *column)
{
    return document->csv_megabytes && (column->type == COLUMN_BYTES || column->type == COLUMN_RATE);
}

void csv_write_heading(const struct document *document, const struct column *columns)
{
    static const char *const units[] = {[COLUMN_DURATION] = " (ns)",
                                        [COLUMN_TIME] = " (ns)",
                                        [COLUMN_BYTES] = " (B)",
                                        [COLUMN_RATE] = " (B/s)",
                                        [COLUMN_PERCENT] = " (%)"};

    for (size_t i = 0; columns[i].key; i++) {
        const struct column *column = &columns[i];
        const char *unit = units[column->type];
        if (is_in_megabytes(document, &columns[i]))
            unit = column->type == COLUMN_RATE ? " (MB/s)" : " (MB)";

        g_autofree char *title = g_strconcat(column->title, unit, NULL);
        write_text(document->stream, title);
        fputc(columns[i + 1].key ? ',' : '\n', document->stream);
    }
}

void csv_write_row(const struct document *document, const struct column *columns,
                   const struct cell *cells)
{
    FILE *stream = document->stream;

    for (size_t i = 0; columns[i].key; i++) {
        bool is_number = cells[i].kind == CELL_INT || cells[i].kind == CELL_REAL;

        if (is_number && is_in_megabytes(document, &columns[i]))
            fprintf(stream, "%.6Lf", cell_number(&cells[i]) / 1e6);
        else if (cells[i].kind == CELL_INT)
            fprintf(stream, "%" PRId64, cells[i].integer);
        else if (cells[i].kind == CELL_REAL)
            fprintf(stream, "%.3f", cells[i].real);
        else if (cells[i].kind == CELL_TEXT)
            write_text(stream, cells[i].text);
        fputc(columns[i + 1].key ? ',' : '\n', stream);
    }
}
