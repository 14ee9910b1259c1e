/* Whether what one place holds grows from step to step. docs/memory.md states the rule. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memory_amount {
    int64_t count, bytes;
};

/* Starts zeroed. Steps count from 0, and the end of step 0 is the level to compare with. */
struct growth {
    struct memory_amount first, last;
    int64_t late_bytes; /* as the last quarter of the steps began */

    /* A rise is a step that ends higher than all before it. */
    int64_t highest, rise_count, longest_pause;
    int64_t first_rise, first_rise_bytes, last_rise;
};

/* Call in order, for each step up to `last_step` at whose end the amount may have changed. */
void growth_note(struct growth *growth, int64_t step, int64_t last_step, struct memory_amount held);

/* Bytes a step; 0 if it does not grow, levels off or is emptied. With `needs_more_tensors`, a fixed
 * number of tensors that get larger does not count. */
int64_t growth_per_step(const struct growth *growth, int64_t last_step, bool needs_more_tensors);
