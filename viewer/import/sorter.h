/* Puts items in the order in which they are replayed, in bounded memory: by process, then by time,
 * an enclosing range before what it holds, and otherwise as they were added. GPU work is held back
 * a little, so that it follows its launch even where the GPU's clock ran early. */
#pragma once

#include <glib.h>

#include "item.h"

struct sorter;

/* Whenever it holds more than `memory_bytes`, it moves them to an unnamed temporary file. */
struct sorter *sorter_new(size_t memory_bytes);
void sorter_free(struct sorter *sorter);

/* Times must lie within TRACE_MAX_TIME. */
void sorter_add(struct sorter *sorter, const struct import_item *item);

/* Ends the adding. Then sorter_next() gives each item, and false at the end or after a failure. */
void sorter_finish(struct sorter *sorter);
bool sorter_next(struct sorter *sorter, struct import_item *item);

/* The errno of the first failure with a temporary file, or 0. */
int sorter_error(const struct sorter *sorter);
