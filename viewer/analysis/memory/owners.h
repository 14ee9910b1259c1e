/* Who holds an account's memory: its sites gathered by line of code, and whose allocations they
 * are.
 */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/memory/usage.h"

enum memory_owner {
    OWNER_UNKNOWN, /* no native stack says, so it may well be a cache */
    OWNER_PROGRAM, /* the user's own code called CUDA */
    OWNER_LIBRARY,
    OWNER_CACHE,   /* a framework's caching allocator, which keeps what tensors give back */
    OWNER_TENSORS, /* handed out by such an allocator */
    MEMORY_OWNERS
};

const char *memory_owner_name(enum memory_owner owner);

struct memory_share {
    const struct memory_usage *usage;
    struct memory_amount amount; /* its count is 0 for what was allocated unseen */
    enum memory_owner owner;
    const char *line;   /* NULL if unknown */
    const char *inside; /* the innermost operator or range, "backward", or NULL */
    int64_t site_count;
    site_id site; /* the one that holds most */
};

/* Shares of all `accounts`, largest first, that add up to each one's level at that moment. Sites
 * with one line, owner and operator are one share, unless `by_site`. */
GArray *memory_shares(const GPtrArray *usages, enum memory_moment moment, bool by_site,
                      struct attribution *attribution);
