/* Walks the native stack. The unwinder is asked once about each return address, and its answer is
 * kept as a rule, so a warm walk takes no lock and calls nothing. Unlike unw_backtrace()'s cache,
 * this one is emptied when a library is unloaded, and it yields each frame's place on the stack. */
#pragma once

#include "channel/records.h"
#include "unwinder.h"
#include "walk_cache.h"

struct thread;

enum frame_trait {
    FRAME_HIDDEN = 1 << 0,      /* ours, or NVIDIA's runtime, driver or CUPTI; never defined */
    FRAME_INTERPRETER = 1 << 1, /* in the module that holds Python */
};

/* Set in the hash of a stack that runs through a signal handler. */
#define NATIVE_HASH_IN_HANDLER UINT64_C(2)

/* Innermost frame first. */
struct native_stack {
    uint64_t hash; /* 0 if the walk failed */
    size_t depth;
    bool cut; /* there are more frames, too deep or beyond unwinding */
    uint16_t slots[STACK_MAX_NATIVE];
    /* The lowest address of each frame's part of the stack. */
    uintptr_t bottoms[STACK_MAX_NATIVE];
};

struct native_state {
    uint64_t dlclose_activity;  /* as of the last check */
    uintptr_t walk_cache_stack; /* the top of the stack that the cached walks lie in */
    uint64_t modules_unloaded;
    uint64_t generation; /* of the slots, so that hashes from before an emptying match nothing */
    size_t frame_count;
    uintptr_t libunwind_context; /* not 0 while libunwind is working for us */
    struct native_stack stack;
    /* An open-addressed table. An entry's index is its frame slot. */
    struct known_frame {
        uintptr_t return_address;
        struct unwind_rule rule;
    } frames[NATIVE_FRAME_SLOTS];
    struct walk_cache walk_cache;
};

/* `frame` is as for stack_capture(). The result is valid until the next walk. */
const struct native_stack *native_walk(struct thread *thread, const void *frame);

/* The hash that native_walk() would give, usually without walking. */
uint64_t native_hash(struct thread *thread, const void *frame);

unsigned native_traits(const struct thread *thread, uint16_t slot);

/* Another thread is in a system call, with these registers. Gives the traits of the frame that
 * called into libc, or 0 if that cannot be found. Takes the loader's lock. */
unsigned native_caller_traits(struct thread *thread, uintptr_t ip, uintptr_t sp);
