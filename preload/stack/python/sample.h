/* Reads the interpreter while it runs, from a thread that it knows nothing of. Whatever could
 * be freed is read through the kernel, and nothing here calls into Python. For one thread only. */
#pragma once

#include "frames.h"

enum {
    SAMPLE_PAGES = 64
};

/* The main interpreter at one instant. All zeros if there is none, or it is finalising. */
struct interpreter_sample {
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

/* Call first. False if the kernel refuses the reads. */
bool python_sample_prepare(void);

struct interpreter_sample python_sample_interpreter(void);

/* False if the frames kept changing under us. The stack is empty if `state` is not that of
 * `pthread` any more. */
bool python_sample_stack(struct sampled_stack *sampled, uintptr_t state, uintptr_t pthread);
