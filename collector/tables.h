/* Where every part of the collector puts its rows, and the definitions that they refer to. */
#pragma once

#include "id_cache.h"
#include "tracefile/writer.h"

struct tables {
    struct catalog *catalog; /* replaced now and then, so never keep it: see collector.h */
    struct id_cache ids;     /* in that catalog */
    struct writer *writer;
    bool has_changed; /* since the last checkpoint */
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

/* The same, and id_cache_find() will then know it by `key`. */
static inline int64_t tables_intern_as(struct tables *tables, struct id_key key, enum table table,
                                       const void *row)
{
    return id_cache_keep(&tables->ids, key, tables_intern(tables, table, row));
}

static inline string_id tables_string(struct tables *tables, const char *text)
{
    return catalog_string(tables->catalog, text, -1);
}
