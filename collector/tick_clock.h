/* Turns the program's ticks into nanoseconds of the monotonic clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tick_clock;

/* Whether the kernel keeps its own time by the processor's counter, having found it steady and
 * alike on all cores. */
bool counter_is_trusted(void);

struct tick_clock *tick_clock_new(bool ticks_are_raw);
void tick_clock_free(struct tick_clock *clock);

/* Reads both clocks, and returns the ticks. Conversion is linear between such marks, so it keeps
 * events in order and follows NTP's slewing. */
uint64_t tick_clock_mark(struct tick_clock *clock, int64_t *ns);

/* Ticks outside the first and the latest mark count as those. */
int64_t tick_clock_ns(struct tick_clock *clock, uint64_t ticks);
