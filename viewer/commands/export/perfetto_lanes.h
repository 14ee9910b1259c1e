/* Slices on one Perfetto track must nest. Lanes are a track, and as many more below it as it takes
 * to hold the slices that would not. */
#pragma once

#include "commands/export/perfetto_packets.h"
#include "tracefile/schema.h"

struct lanes;

/* Without `nests`, no two slices on a track overlap at all, as befits GPU work. */
struct lanes *track_lanes_new(struct packets *packets, const struct track *track, bool nests);
void track_lanes_free(void *data); /* a GDestroyNotify */

uint64_t track_lanes_first(const struct lanes *lanes);

/* The track for a slice. Slices come in order of their starts, outer ones first. */
uint64_t track_lanes_place(struct lanes *lanes, const struct event *slice);
