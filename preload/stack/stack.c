#include "stack.h"

#include "environment.h"
#include "libunwind_glue.h"
#include "send.h"

void stack_prepare(void)
{
    if (settings.options.stacks)
        libunwind_load();
}

uint16_t stack_find(struct thread *thread, uint64_t hash)
{
    return slot_find(thread->stacks, STACK_SLOTS, hash);
}

uint16_t stack_define(struct thread *thread, uint64_t hash, const uint16_t *frames, size_t depth,
                      uint16_t keep)
{
    uint16_t slot = slot_choose(thread->stacks, STACK_SLOTS, hash, keep);
    struct stack_record *record =
        send_reserve(thread, RECORD_STACK, sizeof *record + depth * sizeof *frames);

    if (!record)
        return 0;
    record->header.slot = slot;
    record->depth = depth;
    memcpy(record->frames, frames, depth * sizeof *frames);
    send_commit(thread, &record->header, 0);
    slot_store(thread->stacks, slot, hash);
    return slot;
}

static COLD uint16_t define_own_stack(struct thread *thread, const void *frame, uint64_t hash)
{
    const struct native_stack *native = native_walk(thread, frame);
    uint16_t frames[STACK_MAX_NATIVE + 1];
    size_t depth = 0;

    if (native->cut)
        frames[depth++] = 0;
    for (size_t i = native->depth; i-- > 0;)
        if (!(native_traits(thread, native->slots[i]) & FRAME_HIDDEN))
            frames[depth++] = native->slots[i];
    return native->hash == hash ? stack_define(thread, hash, frames, depth, 0) : 0;
}

void stack_capture(struct thread *thread, const void *frame, struct origin *origin)
{
    uint64_t hash = settings.options.stacks & STACKS_NATIVE ? native_hash(thread, frame) : 0;

    *origin = (struct origin){0};
    if (hash && !(origin->stack = stack_find(thread, hash)))
        origin->stack = define_own_stack(thread, frame, hash);
}
