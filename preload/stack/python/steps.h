/* Tells one call of a Python function from the next, seeing only the CUDA calls made inside. */
#pragma once

#include "bytecode.h"

struct step_tracker {
    int32_t inside_on;   /* the thread, if its last walk was inside the function */
    int32_t earliest;    /* see struct loop_facts */
    uint64_t invocation; /* a hash of what cannot change while one call lasts */
    struct frame_facts {
        uint64_t id;
        uintptr_t code;
        bool is_step;
        struct loop_facts loops;
    } facts[1024];
};

/* Whether the last walk was inside a call of `function` that no earlier walk has been inside. In
 * doubt it is the same call. `function` is a trigger's pattern, and must never change. */
bool python_entered(struct thread *thread, const char *function, bool *inside);
