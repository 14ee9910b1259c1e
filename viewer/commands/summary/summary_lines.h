/* Finds the line that launched most of each kernel. For summary.c. */
#pragma once

#include "base/tally.h"
#include "commands/summary/summary.h"
#include "run/events.h"

/* Sums by kernel and site. */
struct tally *launchers_new(const struct run *run);
void launchers_add(struct tally *launchers, const struct run *run, const struct batch *batch);

/* Fills in the lines of the summary's kernels and launches. */
void launchers_name_lines(struct tally *launchers, struct run *run, struct attribution *attribution,
                          struct summary *summary);
