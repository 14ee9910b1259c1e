/* Start/end ranges hold all that their process did meanwhile, as --range has it. A site knows only
 * those of its own thread, so the others are found by time. */
#pragma once

#include "run/events.h"

enum {
    STARTED_NAMES = 28 /* those that cover the most time are followed */
};

struct started_ranges;

/* Reads the ranges. NULL if none is of that kind. */
struct started_ranges *started_ranges_new(struct run *run);
void started_ranges_free(struct started_ranges *started);

/* A bit for each name that was open when the call was made or the work launched. For any thread. */
uint32_t started_ranges_around(const struct started_ranges *started, const struct process *process,
                               enum table table, const void *row);

/* Bit 0 is the one that covers the most time. */
const char *started_ranges_name(const struct started_ranges *started, unsigned bit);
