/* Parquet's encodings of a column's values. Each appends to `out`.
 *
 * Bit widths are rounded up to whole bytes, which needs no shifting and leaves zstd repeats that it
 * can find. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define PARQUET_NULL INT64_MIN

enum {
    /* Under 2^16, for an index into a dictionary. Not a power of two, or a row's cells would all
     * compete for one set of the cache. */
    PARQUET_GROUP_ROWS = 60008
};

/* Texts are given by address, and are told apart by it. */
union parquet_cell {
    int64_t number;   /* or PARQUET_NULL */
    const char *text; /* or NULL */
};

/* Appends the definition levels, moves the cells that are not `null` to the front, and returns how
 * many those are. */
size_t encode_nulls(GString *out, union parquet_cell *cells, size_t count, union parquet_cell null);

/* DELTA_BINARY_PACKED. */
void encode_numbers(GString *out, const union parquet_cell *cells, size_t count);

/* RLE_DICTIONARY. The distinct texts go into `dictionary` as PLAIN; returns how many they are. */
size_t encode_texts(GString *out, GString *dictionary, const union parquet_cell *cells,
                    size_t count);
