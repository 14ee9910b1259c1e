/* Counters in range names. "step 1234" is stored as the name "step {n}" and the number, so that a
 * million steps share one string and add up under it. PyTorch's "aten::mm, seq = 5, op_id = 9,
 * sizes = [[2, 3], [3, 4]]" is named "aten::mm", with its sequence number and shapes. */
#pragma once

#include "catalog.h"

#define RANGE_PLACEHOLDER "{n}"

/* Sets the name, pattern and counters of `range`, and for an operator of emit_nvtx its sequence,
 * inputs and flags. */
void range_name_parse(struct catalog *catalog, const char *text, struct range_row *range);

/* Appends the name as the program gave it. */
void range_name_expand(const struct catalog *catalog, const struct range_row *range, GString *out);
