/* A sheet as CSV. `columns` ends with {0}. */
#pragma once

#include "output/sheet.h"

void csv_write_heading(const struct document *document, const struct column *columns);
void csv_write_row(const struct document *document, const struct column *columns,
                   const struct cell *cells);
