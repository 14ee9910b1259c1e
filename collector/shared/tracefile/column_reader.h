/* Columns back to rows, a tile of them at a time. A tile fits the first-level cache, so a caller's
 * own passes over it cost little. */
#pragma once

#include "columns.h"

enum {
    TILE_ROWS = 128
};

/* A bit for each column, by its number. */
typedef uint32_t column_set;
#define ALL_COLUMNS UINT32_MAX
#define COLUMN_BIT(row, field) (UINT32_C(1) << offsetof(struct row##_row, field) / sizeof(int64_t))

/* What a column's stored ids stand for. One past `count` becomes 0, and 0 must stay 0. */
struct id_map {
    const uint32_t *ids; /* NULL if the column holds no ids */
    uint64_t count;
};

static inline uint32_t id_map_find(struct id_map map, uint64_t stored)
{
    return stored < map.count ? map.ids[stored] : 0;
}

struct stored_column {
    struct coding coding;
    const uint8_t *planes;
    uint64_t prediction; /* for the next row */
    struct id_map map;
};

struct column_reader {
    size_t width, count, done;
    column_set present; /* those that are wanted, and not all zeros */
    column_set varying; /* those of them that may differ from row to row */
    struct stored_column columns[SCHEMA_MAX_COLUMNS];
};

/* For `count` rows that are `width` integers wide, from `data`, which must outlast the reader.
 * Columns past that width are skipped. `maps` is NULL or has one for each column. False if the
 * data is malformed. */
bool column_reader_open(struct column_reader *reader, const uint8_t *data, size_t size,
                        size_t count, size_t width, const struct id_map *maps, column_set wanted);

/* Fills the next rows, at most TILE_ROWS, and returns how many. Columns that are not wanted may be
 * left as zeros. */
size_t column_reader_next(struct column_reader *reader, int64_t *rows);

/* Finds the strings of a string block. False unless they end with a NUL. */
bool columns_find_text(const uint8_t *data, size_t size, const char **text, size_t *text_size);
