/* Text for people. Names in a trace are anyone's: pass them through terminal_safe(), or use
 * something that does (diagnose, terminal_print_wrapped, name_shorten, tables). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* A copy that cannot steer a terminal or break a line: control characters and bidirectional marks
 * are spelled out, as \n, \x1b or \u202e, and invalid UTF-8 is replaced. */
char *terminal_safe(const char *text);
bool terminal_is_unsafe(gunichar c);

/* How many columns safe text takes. */
size_t terminal_columns(const char *text);

/* A copy of safe text that fits in `width` columns, with an ellipsis for what its middle lost. */
char *terminal_elide(const char *text, size_t width);

/* The same for any text, which it first makes safe. */
char *terminal_fit(const char *text, size_t width);

/* "███░░░░░░░", `width` columns in all. */
void terminal_append_bar(GString *text, double percent, int width);

/* Whether `stream` is a terminal, and not a dumb one. */
bool terminal_takes_escapes(FILE *stream);

/* $COLUMNS, or the terminal's width, or 120 if `stream` is none. At least 40. */
size_t terminal_width(FILE *stream);

/* Prints any text safely, broken between words, and a newline. The cursor is taken to be at column
 * `indent` already, and later lines start there too. */
void terminal_print_wrapped(FILE *stream, const char *text, size_t indent, size_t width);

enum {
    TERMINAL_LABEL_WIDTH = 8
};

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_RED,
    INK_GREEN,
    INK_YELLOW,
    INK_CYAN
};

/* The escape sequence for a style; "" if `stream` is no terminal or NO_COLOR is set. */
const char *ink(FILE *stream, enum ink style);

/* Prints a label in a column of its own, and any text wrapped beside it. */
void terminal_print_labelled(FILE *stream, int indent, const char *label, enum ink style,
                             const char *text);

/* Prints "cutrace: " and one safe line on stderr. */
void diagnose(const char *format, ...) G_GNUC_PRINTF(1, 2);
