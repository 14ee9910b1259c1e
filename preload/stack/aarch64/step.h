#pragma once

#include <signal.h>
#include <ucontext.h>

#include "stack/walker.h"

enum {
    ENTRY_CODE_SIZE = 76, /* _start, up to its call of __libc_start_main */
    STARTS_IN_OWN_FRAME = true
};

/* A frame record, the saved x29 and x30, can lie anywhere in its frame, so `frame` does not say
 * where its caller's stack begins. Its function's rule does. So a walk starts one record further
 * in, with the return address into that function. All in between is ours, and keeps records. */
static inline uintptr_t walk_start(const void *frame)
{
    uintptr_t record = (uintptr_t)__builtin_frame_address(0);

    for (uintptr_t next; (next = *(const uintptr_t *)record) > record && next < (uintptr_t)frame;)
        record = next;
    return record;
}

static inline uintptr_t without_signature(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;

    __asm__("hint #7" : "+r"(link)); /* xpaclri; a core with no pointer authentication skips it */
    return link;
}

static inline bool load_ip(struct native_walker *walk, uintptr_t address)
{
    if (!load(walk, address, &walk->ip))
        return false;
    walk->ip = without_signature(walk->ip);
    return true;
}

static bool step_over_signal(struct native_walker *walk)
{
    uintptr_t saved = walk->sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext);

    walk->fp_address = saved + offsetof(mcontext_t, regs[29]);
    walk->link_address = saved + offsetof(mcontext_t, regs[30]);
    if (!load_ip(walk, saved + offsetof(mcontext_t, pc)))
        return false;
    walk->ip++; /* it is no return address, but will be treated as one */
    return load(walk, saved + offsetof(mcontext_t, sp), &walk->sp);
}

static inline bool step(struct native_walker *walk, struct unwind_rule rule)
{
    uintptr_t frame_address = walk->sp + rule.offset, link_address = walk->link_address, fp;

    if (unlikely(rule.kind == RULE_SIGNAL))
        return walk->knows_sp && step_over_signal(walk);
    if (rule.kind != RULE_FROM_SP || !walk->knows_sp) {
        walk->has_guessed |= rule.kind == RULE_GUESSED;
        if (!rule.saved_fp || !walk->fp_address || !load(walk, walk->fp_address, &fp))
            return false;
        /* With no sp to go by, a function that saves x29 is taken to point it at that place. */
        frame_address = rule.kind == RULE_FROM_SP ? fp - rule.saved_fp : fp + rule.offset;
    }
    /* Only an interrupted function can be without a frame, or its return address in one. */
    if (link_address ? frame_address < walk->sp : frame_address <= walk->sp || !rule.saved_ip)
        return false;
    if (rule.saved_fp)
        walk->fp_address = frame_address + rule.saved_fp;
    walk->sp = frame_address;
    walk->knows_sp = rule.kind != RULE_GUESSED;
    walk->link_address = 0;
    return load_ip(walk, rule.saved_ip ? frame_address + rule.saved_ip : link_address);
}

/* For another thread, of which the kernel tells only ip and sp. A leaf, such as glibc 2.41's
 * cancellable system call, has its return address in a register. Its caller is then passed over,
 * by the record that GCC puts at the bottom of a plain frame. */
static inline bool step_blocked(struct native_walker *walk, struct unwind_rule rule)
{
    bool is_innermost = !walk->fp_address;

    walk->knows_sp |= is_innermost;
    if (rule.saved_ip || !is_innermost)
        return step(walk, rule);
    walk->knows_sp = false;
    walk->fp_address = walk->sp + rule.offset;
    return load_ip(walk, walk->fp_address + sizeof walk->ip);
}
