/* Fits a sheet's columns to the terminal. For sheet.c. */
#pragma once

#include "output/sheet.h"

struct screen;

/* Chooses columns and widths that suit `rows`, each an array of cells, and prints the heading. */
struct screen *screen_begin(FILE *stream, const struct sheet_layout *layout, size_t column_count,
                            const GPtrArray *rows, bool more_follow);
void screen_print_row(struct screen *screen, const struct cell *cells);
void screen_free(struct screen *screen);
