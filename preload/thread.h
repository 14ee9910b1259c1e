/* A thread's side of its lane. When the thread ends, both pass to a later one, caches and all. */
#pragma once

#include <errno.h>

#include "call.h"
#include "range.h"
#include "session.h"
#include "slot_cache.h"
#include "sources/nccl.h"
#include "sources/sampler/sampler.h"
#include "stack/backward.h"
#include "stack/native.h"
#include "stack/python.h"

struct thread {
    uint64_t epoch;
    struct channel *channel;
    struct lane *lane;
    struct ring_writer writer;
    bool ticks_are_raw;
    volatile bool busy; /* between thread_enter() and thread_leave() */
    bool announced;     /* the collector knows who owns the lane */
    bool dropping;      /* the ring stayed full, so we no longer wait for room */
    bool is_sampled;
    int saved_errno;
    int *errno_address;
    /* For what interrupts this one's work, such as a signal handler. It has a lane of its own. */
    struct thread *nested;
    struct open_call call;

    _Atomic bool owned;
    int32_t id;
    int exit_rounds;
    /* Its stack is known to be there between the first two, and may have grown as far as the third.
     */
    uintptr_t stack_low, stack_high, stack_limit;

    struct backward_state backward;
    const void *product_frame; /* of the wrapper of the cuBLAS call in progress, or NULL */
    struct nccl_state nccl;
    bool call_named[CALLS];
    struct sampled_thread sampled;
    struct pushed_ranges ranges;
    uint64_t texts[CACHED_TEXT_SLOTS];
    uint64_t stacks[STACK_SLOTS];
    struct native_state native;
    struct python_state python;
};

/* Only a pointer, since a library that is opened late gets little static TLS. */
extern __thread struct thread *current_thread __attribute__((tls_model("initial-exec")));

enum thread_need {
    NEED_RING,
    NEED_NO_OPEN_CALL
};

struct thread *thread_enter_slowly(enum thread_need need);

/* Takes up again a state that was entered before, as at the end of its call. */
static inline struct thread *thread_resume(struct thread *thread)
{
    thread->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    thread->saved_errno = *thread->errno_address;
    return thread;
}

/* The calling thread's state, starting the session if need be. NULL if nothing can be recorded. */
static inline struct thread *thread_enter(enum thread_need need)
{
    struct thread *thread = current_thread;

    if (unlikely(!thread || thread->epoch != session->epoch || thread->busy ||
                 (need == NEED_NO_OPEN_CALL && thread->call.open)))
        return thread_enter_slowly(need);
    return thread_resume(thread);
}

/* Puts errno back as it was. */
static inline void thread_leave(struct thread *thread)
{
    *thread->errno_address = thread->saved_errno;
    atomic_signal_fence(memory_order_seq_cst);
    thread->busy = false;
}

/* The calling thread's state that has its innermost open call, or NULL. */
static inline struct thread *thread_in_call(void)
{
    struct thread *innermost = NULL;

    for (struct thread *thread = current_thread; thread && thread->epoch == session->epoch;
         thread = thread->nested)
        if (thread->busy)
            innermost = NULL; /* we are in a signal handler that interrupted it */
        else if (thread->call.open)
            innermost = thread;
    return innermost;
}

static inline uint64_t thread_ticks(const struct thread *thread)
{
    return read_ticks(thread->ticks_are_raw);
}

bool thread_stack_has_grown_to(struct thread *thread, uintptr_t address);

static inline bool thread_stack_holds(struct thread *thread, uintptr_t address, size_t size)
{
    return address < thread->stack_high && size <= thread->stack_high - address &&
           (likely(address >= thread->stack_low) || thread_stack_has_grown_to(thread, address));
}
