/* The rows of one table that wait to become a block. They are kept by column, and a column that has
 * had only one value, as most have, takes no room and no work beyond a comparison. */
#pragma once

#include "block.h"
#include "catalog.h"

struct pending_rows;

struct pending_rows *pending_new(enum table table);
void pending_free(struct pending_rows *pending);

/* Returns how many rows there now are, which must not pass BLOCK_MAX_ROWS. The row's ids are
 * replaced by those of their copies, unless `copier` is NULL. */
size_t pending_add(struct pending_rows *pending, const void *row, struct catalog_copier *copier);

bool pending_is_empty(const struct pending_rows *pending);

/* Takes all the rows, and appends their columns as column_encode() does. Returns a header with
 * their table, number and times. */
struct block_header pending_encode(struct pending_rows *pending, GByteArray *out,
                                   GArray *plane_starts);
