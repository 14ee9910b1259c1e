/* Walks a thread's Python frames: the same ones that Python's own traceback shows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "channel/records.h"

struct thread;
struct word_watch;

struct python_frame {
    uint64_t id; /* differs whenever the function, file or line does */
    uintptr_t address, code;
    /* On the outermost frame of each run of the interpreter's loop: an address in that run's part
     * of the C stack. */
    uintptr_t anchor;
    int32_t position; /* in instructions */
};

/* Innermost frame first. */
struct python_stack {
    uint64_t hash; /* 0 if there are no frames */
    size_t depth;
    bool cut;
    bool may_change; /* what it points to must be read carefully */
    /* A careful read is a system call, and PyTorch's stacks repeat the same few functions. */
    uint64_t walks;
    struct known_code {
        uintptr_t code;
        uint64_t walk, fingerprint;
    } known[64];
    struct python_frame frames[STACK_MAX_PYTHON];
};

/* Reads the calling thread's frames into its python.stack. `native_hash` is that of its native
 * stack, which tells whether it is in a signal handler. */
const struct python_stack *python_walk_under(struct thread *thread, uint64_t native_hash);

/* The same, for a caller that has no native stack at hand. */
void python_walk(struct thread *thread);

/* A hash that differs whenever those frames do, for much less than reading them. 0 for none. */
uint64_t python_hash_under(struct thread *thread, uint64_t native_hash);

/* Reads at most `limit` frames of another thread. Adds the words that they rest on to `watch`,
 * unless that is NULL. */
uint64_t python_walk_other(struct python_stack *stack, uintptr_t thread_state, size_t limit,
                           struct word_watch *watch);
