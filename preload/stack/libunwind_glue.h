/* libunwind, opened privately: linking it would capture the program's C++ exceptions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct thread;

/* How to get from a frame to its caller's. The frame address is the caller's stack pointer, and
 * the return address lies just below it. */
enum rule_kind {
    RULE_UNKNOWN,   /* the walk cannot go on */
    RULE_OUTERMOST, /* and here it need not */
    RULE_FROM_SP,   /* the frame address is sp + offset */
    RULE_FROM_FP,   /* fp + offset */
    RULE_GUESSED,   /* likewise, for all we know */
    RULE_REALIGNED, /* stored at fp + offset, and the caller's fp at fp */
    RULE_SIGNAL,    /* sp points to a ucontext_t */
};

struct unwind_rule {
    int32_t offset;
    int16_t saved_fp; /* where the caller's fp is, from the frame address; 0 if fp still has it */
    uint8_t kind;
    uint8_t traits; /* the caller's to use */
};

/* For code with no unwind information: hope that it keeps a frame pointer. */
#define FRAME_POINTER_RULE \
    ((struct unwind_rule){.offset = 16, .saved_fp = -16, .kind = RULE_GUESSED})

/* Takes the loader's lock. May be called again, and by several threads at once. */
void libunwind_load(void);
bool libunwind_is_loaded(void);

/* Call the rest inside the fork gate. */

#ifdef __x86_64__
/* The rule of the frame that `return_address` returns into. */
struct unwind_rule libunwind_rule(struct thread *thread, uintptr_t return_address);
#else
/* Fills in return addresses, innermost first, and returns how many. */
size_t libunwind_backtrace(struct thread *thread, uintptr_t *addresses, size_t capacity);
#endif

void libunwind_forget_unloaded(void);
