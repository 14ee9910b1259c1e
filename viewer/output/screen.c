#include "output/screen.h"

#include <inttypes.h>
#include <string.h>

#include "base/signature.h"
#include "base/terminal.h"
#include "base/units.h"
#include "output/labels.h"

enum {
    GAP = 2,
    COMFORTABLE_TEXT = 44, /* optional columns give way until texts have this much */
    NARROWEST_TEXT = 8,
};

struct screen {
    FILE *stream;
    const struct column *columns;
    size_t count, width;
    size_t *widths; /* 0 for a column that is not shown */
    GString *line;
    GHashTable **labels; /* by column: for texts that would otherwise look alike */
};

static bool is_text(const struct column *column)
{
    return column->type < COLUMN_ID;
}

static char *format_number(enum column_type type, const struct cell *cell)
{
    double real = cell->kind == CELL_INT ? (double)cell->integer : cell->real;
    int64_t integer = cell->kind == CELL_INT ? cell->integer : (int64_t)CLAMP(real, -9e18, 9e18);

    switch (type) {
    case COLUMN_COUNT:
        return g_strdup(human_count(integer).text);
    case COLUMN_REAL:
        return g_strdup_printf("%.2f", real);
    case COLUMN_DURATION:
        return g_strdup(human_duration(real).text);
    case COLUMN_TIME:
        return g_strdup(human_time(integer).text);
    case COLUMN_BYTES:
        return g_strdup(human_bytes(real).text);
    case COLUMN_RATE:
        return g_strdup(human_rate(real).text);
    case COLUMN_PERCENT:
        return g_strdup(human_percent(real).text);
    default:
        return g_strdup_printf("%" PRId64, integer);
    }
}

static bool is_blank(const struct column *column, const struct cell *cell)
{
    return cell->kind == CELL_NONE ||
           (column->showing == SHOW_IF_NONZERO && cell->kind == CELL_INT && !cell->integer);
}

/* Cuts "file.py:12 in function (remark)" short, to "file.py:12 (remark)". */
static void drop_function(char *source)
{
    char *in = strstr(source, " in ");

    while (in && (in == source || !g_ascii_isdigit(in[-1])))
        in = strstr(in + 1, " in ");
    if (!in)
        return;

    const char *remark = strstr(in, " (") ?: "";
    memmove(in, remark, strlen(remark) + 1);
}

static char *shorten_text(const char *text, size_t width)
{
    g_autofree char *safe = terminal_safe(text);

    return terminal_elide(safe, width);
}

static char *shorten_source(const char *text, size_t width)
{
    g_autofree char *safe = terminal_safe(text);

    if (terminal_columns(safe) > width)
        drop_function(safe);
    return terminal_elide(safe, width);
}

static shortener *shortener_of(const struct column *column)
{
    return column->type == COLUMN_SYMBOL   ? name_shorten
           : column->type == COLUMN_SOURCE ? shorten_source
                                           : shorten_text;
}

/* Numbers are never cut. */
static char *format_cell(const struct column *column, const struct cell *cell, size_t width)
{
    if (is_blank(column, cell))
        return g_strdup("");
    if (cell->kind != CELL_TEXT)
        return format_number(column->type, cell);
    return shortener_of(column)(cell->text, width);
}

static size_t natural_width(const struct screen *screen, size_t index, const GPtrArray *rows,
                            bool more_follow)
{
    const struct column *column = &screen->columns[index];
    g_autoptr(GHashTable) forms = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t width = terminal_columns(column->title);
    bool any = more_follow;

    for (guint i = 0; i < rows->len && column->showing != SHOW_NEVER; i++) {
        const struct cell *cell = (const struct cell *)rows->pdata[i] + index;
        g_autofree char *text = format_cell(column, cell, screen->width);
        width = MAX(width, terminal_columns(text));
        any |= !is_blank(column, cell);
        if (cell->kind != CELL_TEXT)
            continue;

        /* Telling two texts apart takes room. */
        const char *alike = g_hash_table_lookup(forms, text);
        if (alike && !g_str_equal(alike, cell->text))
            width = MAX(width, screen->width);
        g_hash_table_insert(forms, g_steal_pointer(&text), (char *)cell->text);
    }
    /* Leave room for rows that have not been seen yet. */
    if (more_follow)
        width = column->type == COLUMN_SYMBOL ? screen->width : width + 2;
    return any && column->showing != SHOW_NEVER ? width : 0;
}

/* The length of a line if no text were wider than `text_width`. */
static size_t line_width(const struct screen *screen, size_t text_width)
{
    size_t total = 0;

    for (size_t i = 0; i < screen->count; i++)
        if (screen->widths[i])
            total +=
                GAP + MIN(screen->widths[i], is_text(&screen->columns[i]) ? text_width : SIZE_MAX);
    return total;
}

/* How wide a column of source lines is without their functions. */
static size_t brief_width(const struct screen *screen, size_t index, const GPtrArray *rows)
{
    size_t width = terminal_columns(screen->columns[index].title);

    for (guint i = 0; i < rows->len; i++) {
        const struct cell *cell = (const struct cell *)rows->pdata[i] + index;
        g_autofree char *text = format_cell(&screen->columns[index], cell, SIZE_MAX);
        drop_function(text);
        width = MAX(width, terminal_columns(text));
    }
    return width;
}

static void fit(struct screen *screen, const GPtrArray *rows)
{
    size_t text_width = screen->width;

    for (size_t i = screen->count; i-- > 0 && line_width(screen, COMFORTABLE_TEXT) > screen->width;)
        if (screen->columns[i].showing == SHOW_IF_ROOM)
            screen->widths[i] = 0;
    for (size_t i = 0; i < screen->count && line_width(screen, text_width) > screen->width; i++)
        if (screen->columns[i].type == COLUMN_SOURCE && screen->widths[i])
            screen->widths[i] = brief_width(screen, i, rows);
    while (text_width > NARROWEST_TEXT && line_width(screen, text_width) > screen->width)
        text_width--;
    for (size_t i = 0; i < screen->count; i++)
        if (is_text(&screen->columns[i]))
            screen->widths[i] = MIN(screen->widths[i], text_width);
}

static GHashTable *label_column(const struct screen *screen, size_t index, const GPtrArray *rows)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new();

    for (guint i = 0; i < rows->len; i++) {
        const struct cell *cell = (const struct cell *)rows->pdata[i] + index;
        if (cell->kind == CELL_TEXT)
            g_ptr_array_add(texts, (char *)cell->text);
    }
    return labels_apart(texts, shortener_of(&screen->columns[index]), screen->widths[index]);
}

static char *show_cell(const struct screen *screen, size_t index, const struct cell *cell)
{
    const char *label =
        cell->kind == CELL_TEXT ? g_hash_table_lookup(screen->labels[index], cell->text) : NULL;

    return label ? g_strdup(label)
                 : format_cell(&screen->columns[index], cell, screen->widths[index]);
}

static void print_line(struct screen *screen, const struct cell *cells, enum ink style)
{
    GString *line = g_string_truncate(screen->line, 0);

    for (size_t i = 0; i < screen->count; i++) {
        if (!screen->widths[i])
            continue;

        g_autofree char *text = show_cell(screen, i, &cells[i]);
        size_t used = terminal_columns(text);
        int spare = (int)(screen->widths[i] - MIN(used, screen->widths[i]));
        int before = is_text(&screen->columns[i]) ? 0 : spare;
        g_string_append_printf(line, "%*s%s%*s", GAP + before, "", text, spare - before, "");
    }
    g_strchomp(line->str);
    if (style == INK_PLAIN)
        fprintf(screen->stream, "%s\n", line->str);
    else
        fprintf(screen->stream, "%s%s%s\n", ink(screen->stream, style), line->str,
                ink(screen->stream, INK_PLAIN));
}

struct screen *screen_begin(FILE *stream, const struct sheet_layout *layout, size_t column_count,
                            const GPtrArray *rows, bool more_follow)
{
    struct screen *screen = g_new(struct screen, 1);
    g_autofree struct cell *titles = g_new(struct cell, column_count);

    *screen = (struct screen){stream,
                              layout->columns,
                              column_count,
                              terminal_width(stream),
                              g_new(size_t, column_count),
                              g_string_new(NULL),
                              g_new(GHashTable *, column_count)};
    for (size_t i = 0; i < column_count; i++) {
        screen->widths[i] = natural_width(screen, i, rows, more_follow);
        titles[i] = cell_text(layout->columns[i].title);
    }
    fit(screen, rows);
    for (size_t i = 0; i < column_count; i++)
        screen->labels[i] = label_column(screen, i, rows);
    if (layout->title) {
        fputs(ink(stream, INK_BOLD), stream);
        terminal_print_wrapped(stream, layout->title, 0, screen->width);
        fputs(ink(stream, INK_PLAIN), stream);
    }
    print_line(screen, titles, INK_DIM);
    return screen;
}

void screen_print_row(struct screen *screen, const struct cell *cells)
{
    print_line(screen, cells, INK_PLAIN);
}

void screen_free(struct screen *screen)
{
    if (!screen)
        return;
    for (size_t i = 0; i < screen->count; i++)
        g_hash_table_unref(screen->labels[i]);
    g_free(screen->labels);
    g_string_free(screen->line, TRUE);
    g_free(screen->widths);
    g_free(screen);
}
