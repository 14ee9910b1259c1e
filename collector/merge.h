/* Takes the records from all lanes in the order of their times. */
#pragma once

#include "decode.h"

enum pass_result {
    PASS_IDLE,
    PASS_LIGHT,
    PASS_HEAVY,  /* at this rate a ring would fill in a few passes */
    PASS_BEHIND, /* there is more to drain */
};

/* Decodes the records up to `ticks`, or fewer if the catalog reaches `catalog_limit` bytes. Their
 * order is that of cause and effect between threads: what preceded such a record was committed
 * before we began to look. */
enum pass_result merge_lanes(struct parts *parts, uint64_t ticks, size_t catalog_limit);
