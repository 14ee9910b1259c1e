/* How long the sampler rests between rounds. */
#pragma once

#include <stdint.h>

struct pace {
    int64_t period; /* as asked for */
    int64_t cpu_time, round_cost;
    unsigned rounds;
};

/* Sleeps until the next round, and returns how long it meant to. `blocked_for` is how long none of
 * the `threads` has run. */
int64_t pace_rest(struct pace *pace, unsigned threads, int64_t blocked_for, uint64_t random);
