/* Turns the program's ticks into nanoseconds of the monotonic clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TICK_MARKS = 1 << 14
};

struct tick_mark {
    uint64_t ticks;
    int64_t ns;
    double rate; /* nanoseconds per tick, since the mark before */
};

struct tick_clock {
    bool ticks_are_raw;
    struct tick_mark first;
    uint64_t count;
    struct tick_mark span_end; /* of the stretch between marks that was last asked about */
    uint64_t span_ticks;
    struct tick_mark recent[TICK_MARKS];
};

/* Whether the kernel keeps its own time by the processor's counter, having found it steady and
 * alike on all cores. */
bool counter_is_trusted(void);

struct tick_clock *tick_clock_new(bool ticks_are_raw);
void tick_clock_free(struct tick_clock *clock);

/* Reads both clocks, and returns the ticks. Conversion is linear between such marks, so it keeps
 * events in order and follows NTP's slewing. */
uint64_t tick_clock_mark(struct tick_clock *clock, int64_t *ns);

static inline int64_t ns_before_mark(const struct tick_mark *mark, double rate, uint64_t ticks)
{
    return mark->ns - (int64_t)((double)(int64_t)(mark->ticks - ticks) * rate);
}

int64_t tick_clock_search(struct tick_clock *clock, uint64_t ticks);

/* Ticks outside the first and the latest mark count as those. */
static inline int64_t tick_clock_ns(struct tick_clock *clock, uint64_t ticks)
{
    if (__builtin_expect(clock->span_end.ticks - ticks < clock->span_ticks, 1))
        return ns_before_mark(&clock->span_end, clock->span_end.rate, ticks);
    return tick_clock_search(clock, ticks);
}
