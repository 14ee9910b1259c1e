/* Which ranks a graph follows. For analysis/path/ alone. */
#pragma once

#include "analysis/path/graph.h"

/* Sets `is_followed`, by process, and the coverage's counts of ranks. Where there are more than
 * `limit`, half are those that spend least time in collectives, since the others wait for them, and
 * the rest are spread evenly. The lead is always one. */
void peers_choose(struct run *run, size_t limit, bool *is_followed,
                  struct graph_coverage *coverage);
