/* The order of events within a block: by lane (thread or stream), then by start. */
#pragma once

#include "block.h"

/* Fills `order` with the numbers of the rows, unless they are in order already; then it returns
 * false. A column is NULL if its cells are all equal. */
bool order_by_lane_and_start(const int64_t *lanes, const int64_t *starts, size_t count,
                             uint16_t order[static BLOCK_MAX_ROWS]);
