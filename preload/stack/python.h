/* Python's frames, read from the interpreter's own structures: no GIL, hook, import or link. */
#pragma once

#include "channel/records.h"
#include "native.h"

struct thread;

/* What a thread keeps between calls. It lives in zeroed memory, and passes to the lane's next
 * owner. */
struct python_state {
    uint64_t hash;
};

/* Reads the calling thread's Python frames. Returns a hash of them, or 0 if there are none.
 * It differs whenever a function, file or line does. */
uint64_t python_walk(struct thread *thread);

/* Defines the frames of the last walk, and merges them with the visible frames of `native`, which
 * may be NULL, in call order. Writes the slots to `slots`, outermost first, and returns how many,
 * or -1 if a definition was dropped. */
int python_merge(struct thread *thread, const struct native_stack *native, uint16_t *slots);

/* If the calling thread is a native worker that a Python thread is waiting for, fills in the
 * waiter. */
void python_find_waiter(struct thread *thread, struct origin *origin);

/* Whether the last walk was inside a call of `function` that no earlier walk has been inside. */
bool python_entered(struct thread *thread, const char *function, bool *inside);

/* Whether the module that is loaded at [start, end) holds the interpreter. Takes no lock. */
bool python_lives_in(uintptr_t start, uintptr_t end);
