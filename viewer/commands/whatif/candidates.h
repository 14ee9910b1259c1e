/* The changes that are worth trying when the user names none. */
#pragma once

#include "commands/whatif/change.h"

/* Each class of work, and the kernels and ranges with most time on the path, twice as fast; the
 * lines that wait longest for the GPU, removed; and no stragglers. As from changes_new(). */
GArray *candidates_find(const struct graph *graph, struct attribution *attribution);
