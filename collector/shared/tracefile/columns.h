/* Rows to columns and back: the content of a block's zstd frame.
 *
 * A column is predicted from the row before, and what remains is split into planes of one byte per
 * row. That parts the noise in the low bytes from the pattern in the high ones. */
#pragma once

#include <glib.h>

#include "schema.h"

/* Appends column number `column` of `count` rows that are `width` integers wide, unless it is all
 * zeros. Adds to `plane_starts`, an array of guint, the offsets in `out` where its planes begin.
 * `precedes_duration` says that it is a start time, and the next column its duration. */
void column_encode(const int64_t *rows, size_t count, size_t width, size_t column,
                   bool precedes_duration, GByteArray *out, GArray *plane_starts);

/* Appends the one column of a string block: `size` bytes of NUL-terminated strings. */
void column_encode_text(const char *text, size_t size, GByteArray *out);

/* What a column's stored ids stand for. One past `count` becomes 0, and 0 must stay 0. */
struct id_map {
    const uint32_t *ids; /* NULL if the column holds no ids */
    uint64_t count;
};

static inline uint32_t id_map_find(struct id_map map, uint64_t stored)
{
    return stored < map.count ? map.ids[stored] : 0;
}

/* Fills `count` rows that are `width` integers wide. Columns past that width are skipped, and
 * absent ones are zero. `maps` is NULL or has one for each column. False if the data is malformed.
 */
bool columns_decode(const uint8_t *data, size_t size, int64_t *rows, size_t count, size_t width,
                    const struct id_map *maps);

/* Finds the strings of a string block. False unless they end with a NUL. */
bool columns_find_text(const uint8_t *data, size_t size, const char **text, size_t *text_size);
