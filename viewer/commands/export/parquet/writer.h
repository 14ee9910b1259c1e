/* Writes a Parquet file of flat columns, each of integers or of texts, in bounded memory.
 * docs/internals/architecture.md says why no library does this. */
#pragma once

#include <stdio.h>

#include "commands/export/parquet/encodings.h"

enum parquet_type {
    PARQUET_NUMBER = 2, /* INT64 */
    PARQUET_TEXT = 6,   /* BYTE_ARRAY */
};

struct parquet_column {
    const char *name;
    enum parquet_type type;
};

struct parquet;

/* `columns` ends with one that has no name. The caller checks the stream for errors. */
struct parquet *parquet_begin(FILE *stream, const struct parquet_column *columns);

/* Takes a cell for each column. Texts must last until one of the next two is called. */
void parquet_add(struct parquet *file, const union parquet_cell *row);

/* Ends the row group early. */
void parquet_flush(struct parquet *file);

/* Writes the rest, and frees it. */
void parquet_end(struct parquet *file);
