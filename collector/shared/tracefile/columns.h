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

/* Appends column number `column` of `count` rows that are `width` integers wide, unless it is all
 * zeros. Adds to `plane_starts`, an array of guint, the offsets in `out` where its planes begin.
 * `precedes_duration` says that it is a start time, and the next column its duration. */
void column_encode(const int64_t *rows, size_t count, size_t width, size_t column,
                   bool precedes_duration, GByteArray *out, GArray *plane_starts);

/* Appends the one column of a string block: `size` bytes of NUL-terminated strings. */
void column_encode_text(const char *text, size_t size, GByteArray *out);
