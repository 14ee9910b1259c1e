#pragma once

#include <ucontext.h>

#include "stack/walker.h"

enum {
    ENTRY_CODE_SIZE = 44, /* _start, up to its call of __libc_start_main */
    STARTS_IN_OWN_FRAME = false
};

/* Where a saved frame pointer lies, with a return address above it. */
static inline uintptr_t walk_start(const void *frame)
{
    return (uintptr_t)frame;
}

static inline bool load_ip(struct native_walker *walk, uintptr_t address)
{
    return load(walk, address, &walk->ip);
}

static bool step_over_signal(struct native_walker *walk)
{
    uintptr_t registers = walk->sp + offsetof(ucontext_t, uc_mcontext.gregs);

    walk->fp_address = registers + REG_RBP * sizeof(greg_t);
    if (!load_ip(walk, registers + REG_RIP * sizeof(greg_t)))
        return false;
    walk->ip++; /* it is no return address, but will be treated as one */
    return load(walk, registers + REG_RSP * sizeof(greg_t), &walk->sp);
}

static inline bool step(struct native_walker *walk, struct unwind_rule rule)
{
    uintptr_t frame_address = walk->sp + rule.offset, fp;

    if (rule.kind != RULE_FROM_SP) {
        walk->has_guessed |= rule.kind == RULE_GUESSED;
        if (rule.kind == RULE_SIGNAL)
            return step_over_signal(walk);
        if (rule.kind == RULE_UNKNOWN || !load(walk, walk->fp_address, &fp))
            return false;
        frame_address = fp + rule.offset;
        if (rule.kind == RULE_REALIGNED) {
            walk->fp_address = fp;
            if (!load(walk, frame_address, &frame_address))
                return false;
        }
    }
    if (frame_address <= walk->sp)
        return false;
    if (rule.saved_fp)
        walk->fp_address = frame_address + rule.saved_fp;
    walk->sp = frame_address;
    return load_ip(walk, frame_address - sizeof walk->ip);
}

/* For another thread, of which the kernel tells only ip and sp. */
static inline bool step_blocked(struct native_walker *walk, struct unwind_rule rule)
{
    if (rule.kind != RULE_FROM_SP || rule.offset <= 0)
        return false;
    walk->sp += rule.offset;
    return load_ip(walk, walk->sp - sizeof walk->ip);
}
