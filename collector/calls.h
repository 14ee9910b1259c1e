/* Turns call records into rows. */
#pragma once

#include "ranges.h"
#include "tick_clock.h"

struct call_reader {
    struct tables *tables;
    struct lane_table *lanes;
    struct ranges *ranges;
    struct tick_clock *clock;
};

struct call_row calls_row(const struct call_reader *calls, struct lane_reader *lane,
                          const struct call_record *record, int64_t end);
void calls_write_open(const struct call_reader *calls, int64_t now);
