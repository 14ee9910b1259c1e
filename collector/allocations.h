/* Follows what CUDA has allocated, in windows and between them, so that a release knows its size
 * and any part of a trace knows what was live. */
#pragma once

#include "facts.h"

struct allocations *allocations_new(struct tables *tables, struct facts *facts);
void allocations_free(struct allocations *allocations);

/* For a call that succeeded. */
void allocations_follow(struct allocations *allocations, const struct call_record *record,
                        const struct call_row *call);

/* A window has opened: writes what was allocated while none was. */
void allocations_reveal(struct allocations *allocations, int64_t time);

void allocations_restate(struct allocations *allocations, int64_t time);
void allocations_move(struct allocations *allocations, struct catalog_copier *copier);
