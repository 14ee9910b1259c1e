/* The order of events within a block: by lane (thread or stream), then by start. */
#pragma once

#include "schema.h"

/* Returns `rows` if they are in that order already, and otherwise `scratch`, filled with them. */
const int64_t *rows_by_lane_and_start(const struct schema *schema, const int64_t *rows,
                                      size_t count, int64_t *scratch);
