/* Interned definitions: equal strings or rows get equal ids.
 *
 * Ids are dense, so an array of catalog_size() elements can be indexed by them. Id 0 is the empty
 * string or the row of zeros, and a row only refers to smaller ids of its own table. Any number of
 * threads may read while none interns. */
#pragma once

#include <glib.h>

#include "schema.h"

/* What new strings are called once the catalog is full. */
#define CATALOG_OTHER "(other)"

struct catalog;

/* Each table may grow to about `table_bytes`. Past that, and past TRACE_MAX_DEPTH, a new string
 * becomes CATALOG_OTHER, a new stack or scope becomes its parent, and any other row becomes 0. */
struct catalog *catalog_new(size_t table_bytes);
void catalog_free(struct catalog *catalog);

/* Any bytes are taken: invalid UTF-8 and NULs are replaced, and the text is cut at TRACE_MAX_TEXT.
 * A `length` of -1 means NUL-terminated, and then `text` may be NULL. */
string_id catalog_string(struct catalog *catalog, const char *text, gssize length);
int64_t catalog_intern(struct catalog *catalog, enum table table, const void *row);

/* Text stays valid as long as the catalog; a row, until its table next grows. */
const char *catalog_text(const struct catalog *catalog, string_id id);
const void *catalog_row(const struct catalog *catalog, enum table table, int64_t id);

size_t catalog_size(const struct catalog *catalog, enum table table);
size_t catalog_bytes(const struct catalog *catalog);

/* Whether anything had to be merged for lack of room. */
bool catalog_overflowed(const struct catalog *catalog);

static inline stack_id catalog_push_frame(struct catalog *catalog, stack_id caller,
                                          const struct frame_row *frame)
{
    struct stack_row row = {caller, catalog_intern(catalog, TABLE_FRAME, frame)};
    return catalog_intern(catalog, TABLE_STACK, &row);
}

/* catalog_frame(catalog, id), catalog_site(catalog, id) and so on. */
#define CATALOG_GETTER(name, table)                                                      \
    static inline const struct name##_row *catalog_##name(const struct catalog *catalog, \
                                                          int64_t id)                    \
    {                                                                                    \
        return catalog_row(catalog, table, id);                                          \
    }
CATALOG_GETTER(module, TABLE_MODULE)
CATALOG_GETTER(frame, TABLE_FRAME)
CATALOG_GETTER(stack, TABLE_STACK)
CATALOG_GETTER(scope, TABLE_SCOPE)
CATALOG_GETTER(site, TABLE_SITE)
CATALOG_GETTER(shape, TABLE_SHAPE)
CATALOG_GETTER(inputs, TABLE_INPUTS)
CATALOG_GETTER(collective, TABLE_COLLECTIVE)
CATALOG_GETTER(product, TABLE_PRODUCT)

/* Copies definitions, with all that they refer to, from one catalog to another. */
struct catalog_copier;

struct catalog_copier *catalog_copier_new(const struct catalog *from, struct catalog *to);
void catalog_copier_free(struct catalog_copier *copier);

/* While `to` holds more than `bytes`, what has not been copied yet is refused, and becomes 0.
 * Returns the previous limit; at first there is none. */
size_t catalog_copier_set_limit(struct catalog_copier *copier, size_t bytes);
bool catalog_copier_refused(const struct catalog_copier *copier);
size_t catalog_copier_bytes(const struct catalog_copier *copier); /* in `to` */

/* The id in `to` of what is `id` in `from`. */
int64_t catalog_copy(struct catalog_copier *copier, enum table table, int64_t id);

/* Replaces every id in `row`, a row of `table`, by its copy's. */
void catalog_copy_references(struct catalog_copier *copier, enum table table, void *row);
