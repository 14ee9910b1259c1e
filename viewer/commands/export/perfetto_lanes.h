/* Slices on one Perfetto track must nest. Lanes are a track, and as many more below it as it takes
 * to hold the slices that would not. */
#pragma once

#include "commands/export/perfetto_packets.h"
#include "tracefile/schema.h"

struct perfetto_lanes;

/* Without `nests`, no two slices on a track overlap at all, as befits GPU work. */
struct perfetto_lanes *track_lanes_new(struct packets *packets, const struct perfetto_track *track,
                                       bool nests);
void track_lanes_free(void *data); /* a GDestroyNotify */

uint64_t track_lanes_first(const struct perfetto_lanes *lanes);

/* The track for a slice. Slices come in order of their starts, outer ones first. */
uint64_t track_lanes_place(struct perfetto_lanes *lanes, const struct event *slice);
