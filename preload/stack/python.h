/* Python's frames, read from the interpreter's own structures: no GIL, hook, import or link.
 * All that takes a thread needs it entered. */
#pragma once

#include "native.h"
#include "python/define.h"
#include "python/frames.h"
#include "python/interpreter.h"
#include "python/steps.h"
#include "python/waiter.h"

/* What a thread keeps between calls. It lives in zeroed memory, and passes to the lane's next
 * owner. */
struct python_state {
    struct python_stack stack; /* the thread's own, as of the last walk */
    struct python_definitions definitions;
    struct step_tracker steps;
    struct waiter_search waiter;
};

_Static_assert(sizeof(struct python_state) < 400 << 10, "every thread that calls CUDA has one");
