/* What the recorder needs of the CUPTI source, which the driver starts from cuInit(). */
#pragma once

#include "session.h"

struct thread;

enum activity_state {
    ACTIVITY_OFF,
    ACTIVITY_SWITCHING,
    ACTIVITY_ON,
    ACTIVITY_OVERDUE, /* still switching, but no longer waited for */
    ACTIVITY_UNAVAILABLE
};

extern _Atomic enum activity_state cupti_activity;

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

/* Collects the records that destroying a context would lose. */
void cupti_flush_before_teardown(void);

/* Collects all that is left, the first time that it is called. */
void cupti_flush_at_exit(void);

/* Says in the trace why there will be no GPU times, if there will be none. For an entered thread
 * whose launch or copy has returned `result`. */
void cupti_explain_absence(struct thread *thread, int result);
