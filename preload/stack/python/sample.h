/* Reads the interpreter while it runs, from a thread that it knows nothing of. Every read goes
 * through the kernel, and nothing here calls into Python. For one thread only. */
#pragma once

#include "frames.h"

enum {
    SAMPLE_PAGES = 64
};

/* The main interpreter at one instant. All zeros if there is none, or it is finalising. */
struct interpreter_sample {
    uintptr_t interpreter;
    uintptr_t gil, gil_end;
    uintptr_t holder;         /* the thread state that has the GIL, or 0 */
    uintptr_t holder_pthread; /* and whose that is */
    bool is_collecting;
};

/* One thread's stack, with what makes the next reading of it cheap. */
struct sampled_stack {
    size_t page_count;
    uintptr_t pages[SAMPLE_PAGES];
    struct python_stack stack;
};

/* Brings `sample`, which begins as zeros, up to date. */
void python_sample_interpreter(struct interpreter_sample *sample);

/* False if the frames kept changing under us. The stack is empty if `state` is not that of
 * `pthread` any more. */
bool python_sample_stack(struct sampled_stack *sampled, uintptr_t state, uintptr_t pthread);
