/* Switches CUPTI's records of GPU work on and off with the windows. */
#pragma once

#include "session.h"

enum activity_state {
    ACTIVITY_OFF,
    ACTIVITY_SWITCHING,
    ACTIVITY_ON,
    ACTIVITY_OVERDUE, /* still switching, but no longer waited for */
    ACTIVITY_UNAVAILABLE
};

extern _Atomic enum activity_state cupti_activity;

/* Call once, before any context exists, when there are buffers and a thread to flush them. */
void activity_begin(void);

/* For the flushing thread to call now and then. */
void activity_follow_windows(void);

/* Call before a graph is captured or instantiated, in a window or not. */
void activity_expect_graph(void);

/* Call when the program allocates managed memory. The counters cost nothing until then. */
void activity_expect_migrations(void);

void cupti_start_activity(void);

/* A forked child must never call the CUPTI that its parent started. */
static inline bool cupti_activity_is_on(void)
{
    return cupti_activity == ACTIVITY_ON && session->has_cupti;
}

/* GPU work that is launched after this gets records, if any does. */
static inline void cupti_ensure_activity(void)
{
    if (unlikely(cupti_activity < ACTIVITY_ON))
        cupti_start_activity();
}

/* Call as a window closes: activity stays on for the work that was launched in it. */
void cupti_keep_activity_on(void);
