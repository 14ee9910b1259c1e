/* Records NVTX ranges and marks. They are followed outside windows too, so that a window knows the
 * ranges that were open before it. */
#pragma once

#include <stdbool.h>

#include "channel/records.h"

struct text;

/* A thread's pushed ranges, of all domains, innermost last. */
struct pushed_ranges {
    unsigned count;
    unsigned excess; /* pushed beyond the limit, and dropped */
    struct pushed_range {
        const struct text *domain;
        uint16_t level; /* within its domain */
        uint8_t traits;
    } ranges[RANGE_MAX_DEPTH];
};

/* A `domain` is NULL for the default one, and otherwise has the same address every time. Push and
 * pop return the level, from 0, or a negative number, as NVTX's do. */
int range_push(const struct text *domain, const struct text *name);
int range_pop(const struct text *domain);

/* Whether the collector has been told of the innermost one. */
bool range_is_recorded(const struct pushed_ranges *open);

uint64_t range_start(const struct text *domain, const struct text *name);
void range_end(uint64_t id);

void range_mark(const struct text *domain, const struct text *name);
