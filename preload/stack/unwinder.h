/* Works out from the unwind tables how to step out of a frame. Each architecture's folder has one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct loaded_module;
struct thread;

/* How to get from a frame to its caller's. The frame address is the caller's stack pointer. */
enum rule_kind {
    RULE_UNKNOWN,   /* the walk cannot go on */
    RULE_OUTERMOST, /* and here it need not */
    RULE_FROM_SP,   /* the frame address is sp + offset */
    RULE_FROM_FP,   /* fp + offset */
    RULE_GUESSED,   /* likewise, for all we know */
    RULE_REALIGNED, /* stored at fp + offset, and the caller's fp at fp */
    RULE_SIGNAL,    /* sp points to what the kernel saved */
};

/* `saved_fp` is where the caller's fp is, from the frame address; 0 if fp still has it.
 * FRAME_POINTER_RULE is for code with no unwind information: hope that it keeps a frame pointer. */
#if defined(__x86_64__)
struct unwind_rule {
    int32_t offset;
    int16_t saved_fp; /* the return address lies just below the frame address */
    uint8_t kind;
    uint8_t traits; /* the caller's to use */
};
#define FRAME_POINTER_RULE ((struct unwind_rule){16, -16, RULE_GUESSED, 0})
#elif defined(__aarch64__)
struct unwind_rule {
    int32_t offset;
    int32_t saved_fp, saved_ip; /* the second is 0 if the link register still has it */
    uint8_t kind;
    uint8_t traits;
};
#define FRAME_POINTER_RULE ((struct unwind_rule){16, -16, -8, RULE_GUESSED, 0})
#else
#error "libtrace.so is for x86-64 and aarch64"
#endif

/* Takes the loader's lock. May be called again, and by several threads at once. */
void unwinder_load(void);
bool unwinder_is_loaded(void);

/* Call the rest inside the fork gate. */

/* The rule of the frame that `return_address`, in `module`, returns into. */
struct unwind_rule unwinder_rule(struct thread *thread, const struct loaded_module *module,
                                 uintptr_t return_address);

void unwinder_forget_unloaded(void);
