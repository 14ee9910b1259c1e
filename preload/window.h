/* Opens and closes the windows that the program's own events decide: steps and capture ranges.
 * Those that time or the user decides are the collector's. All take an entered thread. */
#pragma once

#include <stdbool.h>

#include "calls.h"

struct channel;
struct thread;

enum trigger {
    TRIGGER_STEP = 1,
    TRIGGER_CAPTURE = 2,
    TRIGGER_BITS = 3
};

/* Sets the first holds, before the collector starts. */
void window_prepare(struct channel *channel);

/* Call before recording the call or range, so that it falls on the right side. */
void window_before_call(struct thread *thread, enum call_id id);
unsigned window_range_opens(struct thread *thread, const char *name, const char *domain);

/* Call after recording it. `fired` is what window_range_opens() returned. */
void window_range_closed(struct thread *thread, unsigned fired);
void window_profiler_stopped(struct thread *thread);

/* Until a call or Python function first marks a step, the collector is shown every call with its
 * stack, so that it can list what there was if none ever does. */
bool window_awaits_first_step(void);
