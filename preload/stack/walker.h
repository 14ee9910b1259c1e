/* A walk up a native stack, for native.c. Each architecture's step.h moves it. */
#pragma once

#include "peek.h"
#include "thread.h"

struct native_walker {
    struct thread *thread;
    uintptr_t start;
    size_t safe_bytes; /* from `start`: the live part of the thread's own stack */
    bool has_guessed;  /* and so may stray, as into the guard page of a fiber within that stack */
    uintptr_t ip, sp;
    /* Code may use the frame pointer for other things, so it is read only when a rule needs it. */
    uintptr_t fp_address;
#ifdef __aarch64__
    bool knows_sp;          /* or else `sp` is only a lower bound */
    uintptr_t link_address; /* of the link register, in a frame that a signal interrupted */
#endif
};

static inline bool load(struct native_walker *walk, uintptr_t address, uintptr_t *value)
{
    struct walk_cache *cache = &walk->thread->native.walk_cache;

    if (unlikely(address - walk->start >= walk->safe_bytes)) {
        cache->pending_is_unusable = true; /* a fiber's stack, or a wrong guess */
        return peek(address, value, sizeof *value);
    }
    if (likely(!walk->has_guessed)) {
        memcpy(value, (const void *)address, sizeof *value);
    } else if (!peek(address, value, sizeof *value)) {
        cache->pending_is_unusable = true;
        return false;
    }
    walk_cache_note(cache, address - walk->start, *value);
    return true;
}
