/* Finds the Python thread that a native worker, such as autograd's, is working for. */
#pragma once

#include <sys/types.h>

#include "frames.h"
#include "watch.h"

struct waiter_search {
    _Atomic int32_t decided_for; /* the thread that the rest is about; stored last */
    bool is_worker;
    pid_t pid;

    /* The waiter that was last found. It stands while `watch` holds, until it expires. */
    uintptr_t state;
    int32_t id;
    bool is_named;   /* it is in one of the `waiters` functions, rather than only blocked */
    int64_t expires; /* then we look whether another thread waits too */
    struct backoff {
        unsigned misses;
        int64_t until;
    } backoffs[2];                              /* by whether the call gives the GPU work */
    unsigned sleeps_left;                       /* for threads that may be about to block */
    uint64_t waiting_lines[64], busy_lines[64]; /* frames' ids */

    struct word_watch watch;
    struct python_stack stack, top_frames;
};

/* If the calling thread is a native worker and just one Python thread waits, returns that one's
 * stack and sets `id`. Call after the thread's own walk. `frame` is as for stack_capture(). */
const struct python_stack *python_find_waiter(struct thread *thread, const void *frame,
                                              int32_t *id);
