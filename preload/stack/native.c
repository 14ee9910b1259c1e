#include "native.h"

#include <sys/auxv.h>

#include "fork_gate.h"
#include "modules.h"
#include "send.h"
#include "sources/pytorch/library.h"

#ifdef __aarch64__
#include "aarch64/step.h"
#else
#include "x86_64/step.h"
#endif

/* Leaves room for a whole stack of new frames, and keeps the table's probes short. */
enum {
    FRAME_TABLE_FULL = NATIVE_FRAME_SLOTS * 3 / 4 - STACK_MAX_NATIVE
};

unsigned native_traits(const struct thread *thread, uint16_t slot)
{
    return thread->native.frames[slot].rule.traits;
}

static COLD void forget_frames(struct native_state *state)
{
    if (state->frame_count)
        memset(state->frames, 0, sizeof state->frames);
    state->frame_count = 0;
    state->generation++;
    walk_cache_clear(&state->walk_cache);
}

/* False if we cannot tell whether what we know still holds. */
static COLD bool check_for_unloads(struct native_state *state, uint64_t activity)
{
    if (!fork_gate_enter())
        return false;

    uint64_t unloaded = modules_unloaded();
    if (unloaded != state->modules_unloaded) {
        unwinder_forget_unloaded();
        forget_frames(state);
    }
    fork_gate_leave();
    state->modules_unloaded = unloaded;
    if (!dlclose_is_in_progress(activity))
        state->dlclose_activity = activity;
    return true;
}

static inline bool rules_are_current(struct native_state *state)
{
    uint64_t activity = atomic_load_explicit(&dlclose_activity, memory_order_acquire);
    return likely(activity == state->dlclose_activity) || check_for_unloads(state, activity);
}

static unsigned traits_of(const struct loaded_module *module)
{
    static const char *const hidden[] = {"libcuda.so", "libcudart.so", "libcudart-", "libcupti.so",
                                         "libcupti-"};
    const char *slash = strrchr(module->path, '/'), *name = slash ? slash + 1 : module->path;

    if ((uintptr_t)traits_of - module->start < module->end - module->start && module->end)
        return FRAME_HIDDEN;
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        if (strncmp(name, hidden[i], strlen(hidden[i])) == 0)
            return FRAME_HIDDEN;
    return module->end && python_lives_in(module->start, module->end) ? FRAME_INTERPRETER : 0;
}

static bool send_frame(struct thread *thread, uint16_t slot, uintptr_t address,
                       const struct loaded_module *module)
{
    size_t path_size = strlen(module->path) + 1;
    struct native_frame_record *record =
        send_reserve(thread, RECORD_NATIVE_FRAME, sizeof *record + path_size);

    if (!record)
        return false;
    record->header.slot = slot;
    record->offset = address - module->bias;
    record->build_id_size = module->build_id_size;
    memcpy(record->build_id, module->build_id, module->build_id_size);
    memcpy(record->path, module->path, path_size);
    send_commit(thread, &record->header, 0);
    return true;
}

static COLD bool learn_frame(struct thread *thread, uint16_t slot, uintptr_t return_address)
{
    struct native_state *state = &thread->native;
    uintptr_t call_address = return_address - 1;
    struct unwind_rule rule = FRAME_POINTER_RULE;
    struct loaded_module module;

    /* With a full ring the frame could not be sent, and we would be here again on every call. */
    if (thread->dropping || !fork_gate_enter())
        return false;
    if (module_containing(call_address, &module))
        rule = unwinder_rule(thread, &module, return_address);
    fork_gate_leave();
    /* Older toolchains, conda's among them, give _start no unwind information to say so. */
    if (call_address - getauxval(AT_ENTRY) < ENTRY_CODE_SIZE)
        rule.kind = RULE_OUTERMOST;

    python_consider_library(module.path);
    pytorch_consider_library(thread, module.path);
    rule.traits = traits_of(&module);
    if (!(rule.traits & FRAME_HIDDEN) && !send_frame(thread, slot, call_address, &module))
        return false;
    state->frames[slot] = (struct known_frame){return_address, rule};
    state->frame_count++;
    return true;
}

/* 0 if the frame is new and cannot be defined now. */
static inline uint16_t slot_of(struct thread *thread, uintptr_t return_address)
{
    const struct known_frame *frames = thread->native.frames;
    size_t slot = (return_address ^ return_address >> 14) % NATIVE_FRAME_SLOTS;

    for (; unlikely(frames[slot].return_address != return_address);
         slot = (slot + 1) % NATIVE_FRAME_SLOTS)
        if (slot && !frames[slot].return_address)
            return learn_frame(thread, slot, return_address) ? slot : 0;
    return slot;
}

static inline void add_frame(struct native_stack *stack, uint16_t slot, uintptr_t bottom)
{
    stack->slots[stack->depth] = slot;
    stack->bottoms[stack->depth++] = bottom;
}

static bool collect_frames(struct thread *thread, uintptr_t start, struct native_stack *stack)
{
    struct native_walker walk = {
        .thread = thread, .start = start, .sp = start + 16, .fp_address = start};

    if (thread_stack_holds(thread, start, 16))
        walk.safe_bytes = thread->stack_high - start - (sizeof walk.ip - 1);
    if (!load_ip(&walk, start + 8))
        return false;
    if (STARTS_IN_OWN_FRAME) {
        uint16_t slot = slot_of(thread, walk.ip);
        if (!slot || !step(&walk, thread->native.frames[slot].rule))
            return false;
    }
    while (walk.ip) {
        uint16_t slot = slot_of(thread, walk.ip);
        if (!slot)
            return false;
        add_frame(stack, slot, walk.sp);

        struct unwind_rule rule = thread->native.frames[slot].rule;
        if (rule.kind == RULE_OUTERMOST)
            break;
        if ((stack->cut = stack->depth == STACK_MAX_NATIVE || !step(&walk, rule)))
            break;
    }
    return true;
}

static COLD void explain_missing_libunwind(struct thread *thread)
{
    static _Atomic uint64_t explained_in;

    if (atomic_exchange(&explained_in, thread->epoch) != thread->epoch)
        send_note(thread, REPORT_WARNING,
                  "There are no native stacks, because libunwind.so.8 could not be loaded. Install "
                  "libunwind (libunwind8 on Debian and Ubuntu).");
}

static uint64_t hash_of(const struct native_state *state)
{
    const struct native_stack *stack = &state->stack;
    uint64_t hash = hash_mix(hash_bytes(stack->slots, stack->depth * sizeof *stack->slots),
                             2 * state->generation + stack->cut);

    for (size_t i = 0; i < stack->depth; i++)
        if (state->frames[stack->slots[i]].rule.kind == RULE_SIGNAL)
            return hash | NATIVE_HASH_IN_HANDLER | 1;
    return (hash & ~NATIVE_HASH_IN_HANDLER) | 1;
}

const struct native_stack *native_walk(struct thread *thread, const void *frame)
{
    struct native_state *state = &thread->native;
    struct native_stack *stack = &state->stack;

    stack->hash = stack->depth = stack->cut = 0;
    if (unlikely(!unwinder_is_loaded())) {
        explain_missing_libunwind(thread);
        return stack;
    }
    if (!rules_are_current(state))
        return stack;
    if (state->frame_count >= FRAME_TABLE_FULL)
        forget_frames(state);

    walk_cache_begin(&state->walk_cache);
    if (collect_frames(thread, walk_start(frame), stack))
        stack->hash = hash_of(state);
    else
        stack->depth = 0;
    return stack;
}

HOT uint64_t native_hash(struct thread *thread, const void *frame)
{
    struct native_state *state = &thread->native;
    uint64_t key, hash;

    if (unlikely(!unwinder_is_loaded() || !rules_are_current(state)))
        return native_walk(thread, frame)->hash;
    /* A lane's earlier owners had other stacks, which may be gone. */
    if (unlikely(state->walk_cache_stack != thread->stack_high)) {
        walk_cache_clear(&state->walk_cache);
        state->walk_cache_stack = thread->stack_high;
    }
    hash = walk_cache_find(&state->walk_cache, walk_start(frame), &key);
    if (likely(hash))
        return hash;

    uint64_t generation = state->generation;
    hash = native_walk(thread, frame)->hash;
    if (hash && generation == state->generation)
        walk_cache_keep(&state->walk_cache, key, hash);
    return hash;
}

unsigned native_caller_traits(struct thread *thread, uintptr_t ip, uintptr_t sp)
{
    struct native_walker walk = {.thread = thread, .ip = ip, .sp = sp};
    struct loaded_module module;
    unsigned traits = 0;

    if (!unwinder_is_loaded() || !fork_gate_enter())
        return 0;
    while (module_containing(walk.ip - 1, &module)) {
        if (!strstr(module.path, "/libc.so") && !strstr(module.path, "/libpthread.so")) {
            traits = traits_of(&module);
            break;
        }
        if (!step_blocked(&walk, unwinder_rule(thread, &module, walk.ip)))
            break;
    }
    fork_gate_leave();
    return traits;
}
