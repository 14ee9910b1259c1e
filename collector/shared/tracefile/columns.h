/* Rows to columns: the content of a block's zstd frame. column_reader.h is the way back.
 *
 * A column is predicted from the row before, and what remains is split into planes of one byte per
 * row. That parts the noise in the low bytes from the pattern in the high ones. */
#pragma once

#include <glib.h>

#include "schema.h"

/* All arithmetic on values wraps, so any 64 bits survive the trip. */

enum predictor {
    PREDICT_NOTHING,
    PREDICT_PREVIOUS,
    PREDICT_PREVIOUS_END, /* the previous row's value, plus its value in the next column */
    PREDICTORS,
};

/* A row's value is its prediction + base + scale * (its bytes from the planes). */
struct coding {
    uint8_t predictor;
    uint8_t planes;
    uint64_t first; /* the first row's value, which has nothing to be predicted from */
    uint64_t base;
    uint64_t scale;
};

/* Appends a column of `count` cells, unless it is all zeros. Adds to `plane_starts`, an array of
 * guint, the offsets in `out` where its planes begin. If the cells are start times, `durations` may
 * be the next column; otherwise it is NULL. */
void column_encode(size_t number, const int64_t *cells, const int64_t *durations, size_t count,
                   GByteArray *out, GArray *plane_starts);

/* The same, for one whose cells are all `value`. */
void column_encode_constant(size_t number, int64_t value, GByteArray *out);

/* Appends the one column of a string block: `size` bytes of NUL-terminated strings. */
void column_encode_text(const char *text, size_t size, GByteArray *out);
