/* The one place where the program's bytes become the collector's values. */
#pragma once

#include "lanes.h"

/* `header` is a checked copy of the start of `record`, which may still change under us. */
void decode_record(struct collector *collector, struct lane_reader *lane,
                   const struct record *header, const struct record *record);
