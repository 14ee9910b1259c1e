/* What the kernel counts for the whole program: its share of the CPUs, its faults, its workers. */
#pragma once

#include "channel/channel.h"
#include "tracefile/schema.h"

struct load *load_new(const struct channel *channel, int32_t pid);
void load_free(struct load *load);

/* Starts to count, unless it has. */
void load_begin(struct load *load, int64_t time);

/* What has happened since the last call. False before load_begin(), and once the program is gone.
 */
bool load_measure(struct load *load, int64_t time, struct load_row *row);
