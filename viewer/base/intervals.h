/* Sets of stretches of time, as arrays of struct interval: from `first` up to, but not at, `last`.
 */
#pragma once

#include "tracefile/block.h"

GArray *intervals_new(void);

/* A stable sort by `first`, which is fastest when the input is a few sorted stretches. */
void intervals_sort(struct interval *items, size_t count);

/* Sorts, and makes one of any that overlap or touch. */
void intervals_unite(GArray *intervals);

/* The one that holds `time`, or NULL. They must have been united. */
const struct interval *intervals_find(const GArray *intervals, int64_t time);

/* The length of a union of intervals that arrive in roughly the order of time. Start with {0}. */
struct coverage {
    GArray *pending;
    size_t last_size;     /* of `pending`, when it was last reduced */
    int64_t total, reach; /* of those that are no longer pending; times are never negative */
};

/* No interval of this call or a later one may start before `settled`, which is what lets it forget
 * the older ones. A batch has such a time; with a cursor, it is the item's. */
void coverage_add(struct coverage *coverage, const struct interval *items, size_t count,
                  int64_t settled);

struct coverage coverage_copy(const struct coverage *coverage);

/* Returns the length, and frees what it holds. */
int64_t coverage_finish(struct coverage *coverage);
