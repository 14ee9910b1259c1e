#include "base/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    DEFAULT_WIDTH = 120,
    MIN_WIDTH = 40,
    MAX_WIDTH = 100000
};

bool terminal_is_unsafe(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);

    return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
           type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *terminal_safe(const char *text)
{
    const char *plain = text;
    while (g_ascii_isprint(*plain))
        plain++;
    if (!*plain)
        return g_strdup(text);

    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *safe = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (!terminal_is_unsafe(c))
            g_string_append_unichar(safe, c);
        else if (c == '\n' || c == '\t' || c == '\r')
            g_string_append(safe, c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\r");
        else
            g_string_append_printf(safe, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
    }
    return g_string_free(safe, FALSE);
}

static size_t columns_at(const char *at)
{
    if (!(*at & 0x80))
        return 1;

    gunichar c = g_utf8_get_char(at);
    return g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
}

size_t terminal_columns(const char *text)
{
    size_t columns = 0;

    for (; *text; text = g_utf8_next_char(text))
        columns += columns_at(text);
    return columns;
}

char *terminal_elide(const char *text, size_t width)
{
    const char *head = text, *tail = text + strlen(text);
    size_t used = 1;

    if (terminal_columns(text) <= width)
        return g_strdup(text);
    for (; used + columns_at(head) <= width - width / 3; head = g_utf8_next_char(head))
        used += columns_at(head);
    while (tail > head && used + columns_at(g_utf8_prev_char(tail)) <= width) {
        tail = g_utf8_prev_char(tail);
        used += columns_at(tail);
    }
    return g_strdup_printf("%.*s…%s", (int)(head - text), text, tail);
}

char *terminal_fit(const char *text, size_t width)
{
    g_autofree char *safe = terminal_safe(text);

    return terminal_elide(safe, width);
}

void terminal_append_bar(GString *text, double percent, int width)
{
    for (int i = 0; i < width; i++)
        g_string_append(text, (i + 0.5) * 100 / width < percent ? "█" : "░");
}

bool terminal_takes_escapes(FILE *stream)
{
    return g_strcmp0(getenv("TERM"), "dumb") != 0 && isatty(fileno(stream));
}

size_t terminal_width(FILE *stream)
{
    const char *variable = getenv("COLUMNS");
    guint64 columns = variable ? g_ascii_strtoull(variable, NULL, 10) : 0;
    struct winsize size;

    if (!columns && ioctl(fileno(stream), TIOCGWINSZ, &size) == 0)
        columns = size.ws_col;
    return columns ? CLAMP(columns, MIN_WIDTH, MAX_WIDTH) : DEFAULT_WIDTH;
}

void terminal_print_wrapped(FILE *stream, const char *text, size_t indent, size_t width)
{
    g_autofree char *safe = terminal_safe(text);
    g_auto(GStrv) words = g_strsplit(safe, " ", -1);
    size_t column = indent;

    for (char **word = words; *word; word++) {
        size_t length = terminal_columns(*word);
        if (column > indent && column + 1 + length > width) {
            fprintf(stream, "\n%*s", (int)indent, "");
            column = indent;
        }
        if (column > indent) {
            fputc(' ', stream);
            column++;
        }
        fputs(*word, stream);
        column += length;
    }
    fputc('\n', stream);
}

const char *ink(FILE *stream, enum ink style)
{
    static const char *const sequences[] = {
        [INK_PLAIN] = "\033[0m", [INK_BOLD] = "\033[1m",   [INK_DIM] = "\033[2m",
        [INK_RED] = "\033[31m",  [INK_GREEN] = "\033[32m", [INK_YELLOW] = "\033[33m",
        [INK_CYAN] = "\033[36m",
    };
    const char *no_color = getenv("NO_COLOR");

    if ((no_color && *no_color) || !terminal_takes_escapes(stream))
        return "";
    return sequences[style];
}

void terminal_print_labelled(FILE *stream, int indent, const char *label, enum ink style,
                             const char *text)
{
    enum {
        WIDEST_PROSE = 110
    };

    fprintf(stream, "%*s%s%-*s%s", indent, "", ink(stream, style), TERMINAL_LABEL_WIDTH, label,
            ink(stream, INK_PLAIN));
    terminal_print_wrapped(stream, text, indent + TERMINAL_LABEL_WIDTH,
                           MIN(terminal_width(stream), WIDEST_PROSE));
}

void diagnose(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *safe = terminal_safe(message);
    fprintf(stderr, "cutrace: %s\n", safe);
}
