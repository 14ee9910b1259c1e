/* Turns call records into rows, and passes on their effects. */
#pragma once

#include "lanes.h"

void calls_add(struct collector *collector, struct lane_reader *lane,
               const struct call_record *record, int64_t end);
void calls_write_open(struct collector *collector);

/* Where the lane's thread is now, given its stack. */
site_id site_of(struct collector *collector, struct lane_reader *lane, const struct origin *origin);
