/* --range. Most matches are settled by a site's scope. A name with its counter, such as "step 12",
 * and a range that is in no scope are found by reading the ranges first, and matched by time. */
#pragma once

#include "run/events.h"

struct range_filter;

/* `patterns` must outlive it. */
struct range_filter *range_filter_new(struct run *run, char *const *patterns, GError **error);
void range_filter_free(struct range_filter *filter);

bool range_filter_selects(const struct range_filter *filter, const struct process *process,
                          enum table table, const void *row);
