/* Samples the threads that have called CUDA, from a thread of ours: no signal, no ptrace, and no
 * read that can fault. A record is sent only when what a thread is doing has changed. */
#pragma once

#include <stdatomic.h>

#include "kernel.h"
#include "stack/python/sample.h"

/* A part of each thread's state. */
struct sampled_thread {
    /* Written by that thread. */
    _Atomic int32_t wanted_id;
    uintptr_t pthread;
    _Atomic uintptr_t python_state; /* as of its last call, so perhaps freed since */

    /* The rest is the sampler's, and on cache lines of its own. */
    _Alignas(64) struct task task;
    int64_t cpu_time, seen_at;
    int64_t counted_at;
    int64_t delay_counted; /* of task_run_delay(); ahead of that during a wait */
    int64_t unsent_delay;
    struct sample_record last;
    uint64_t last_hash; /* of its stacks */
    struct sampled_stack python;
};

/* Call from an entered thread once a CUDA call of its own has succeeded. The first starts the
 * sampler, by when the driver has threads of its own. */
void sampler_add_thread(struct thread *thread);
