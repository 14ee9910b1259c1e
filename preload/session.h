/* This process's recording. It starts at the first event, and a forked child starts its own. */
#pragma once

#include "calls.h"
#include "channel/channel.h"
#include "compiler.h"

enum session_state {
    SESSION_UNSTARTED,
    SESSION_STARTING,
    SESSION_RUNNING,
    SESSION_OFF
};

struct thread;

/* All zeros in a forked child. */
struct session {
    _Atomic(struct channel *) channel; /* once running */
    _Atomic uint32_t state;
    uint64_t epoch; /* tells this session's threads from those of a parent's */
    uint32_t lane_capacity;
    _Atomic bool warned;
    _Atomic bool has_sampler;

    /* Calls that must be seen even outside a window. */
    _Atomic bool watched[CALLS];
    bool has_call_triggers;
    _Atomic int64_t steps_begun;
    _Atomic int capture_ranges_open;
    _Atomic bool warming_up;

    _Atomic bool has_cupti; /* started in this very process */
    _Atomic bool gpu_times_explained;
    _Atomic int stream_captures_open;

    _Atomic uint64_t backward_waiters; /* both for stack/backward.c */
    _Atomic uint32_t backward_passes;

    _Atomic(struct thread *) threads[CHANNEL_MAX_LANES]; /* by lane */
};

extern struct session *session;

struct channel *session_start(void);

/* NULL if this process is not being recorded. */
static inline struct channel *session_channel(void)
{
    struct channel *channel = atomic_load_explicit(&session->channel, memory_order_acquire);
    return likely(channel) ? channel : session_start();
}

/* Whether call_begin() might want this call. This is all that a call outside a window pays. */
static ALWAYS_INLINE bool session_wants(enum call_id id)
{
    struct channel *channel = atomic_load_explicit(&session->channel, memory_order_acquire);

    if (unlikely(!channel))
        return atomic_load_explicit(&session->state, memory_order_relaxed) != SESSION_OFF;
    return !atomic_load_explicit(&channel->holds, memory_order_relaxed) ||
           atomic_load_explicit(&session->watched[id], memory_order_relaxed);
}

/* Tells the user, once, if the collector has given up. */
bool session_has_failed(void);

/* Collects the GPU records that an end without exit handlers would lose. Only waits on another
 * thread, and not for long, so a signal handler or a child of vfork() may call it. */
void session_flush_before_abrupt_exit(void);

/* For a forked child, on kernels that cannot wipe the session for it. */
void session_forget(void);
