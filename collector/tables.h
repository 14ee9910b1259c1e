/* Where every part of the collector puts its rows, and the definitions that they refer to. */
#pragma once

#include "tracefile/writer.h"

enum {
    GUESS_BITS = 12
};

struct tables {
    struct catalog *catalog; /* replaced now and then, so never keep it: see collector.h */
    struct writer *writer;
    bool has_changed;                  /* since the last checkpoint */
    uint32_t guesses[1 << GUESS_BITS]; /* ids; any is harmless, so they outlive the catalog */
};

static inline void tables_add(struct tables *tables, enum table table, const void *row)
{
    writer_add(tables->writer, table, row);
    tables->has_changed = true;
}

static inline int64_t tables_intern(struct tables *tables, enum table table, const void *row)
{
    return catalog_intern(tables->catalog, table, row);
}

/* The same, but quicker if the row is the one that last came with this `clue`. */
static inline int64_t tables_intern_by_clue(struct tables *tables, enum table table,
                                            const void *row, uint64_t clue)
{
    uint32_t *guess = &tables->guesses[(clue * TABLES_END + table) * UINT64_C(0x9e3779b97f4a7c15) >>
                                       (64 - GUESS_BITS)];

    if (!catalog_row_equals(tables->catalog, table, *guess, row))
        *guess = tables_intern(tables, table, row);
    return *guess;
}

static inline string_id tables_string(struct tables *tables, const char *text)
{
    return catalog_string(tables->catalog, text, -1);
}
