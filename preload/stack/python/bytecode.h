/* What the loops of a function say about a frame of the calling thread. */
#pragma once

#include "frames.h"

struct loop_facts {
    int32_t earliest; /* this call of the function will never again be at an earlier position */
    uint32_t values;  /* at the bottom of the value stack, up to the innermost `for` loop's own */
};

/* Where the bytecode cannot be read, as under a debugger, both are 0. */
struct loop_facts bytecode_loop_facts(const struct python_frame *frame);
