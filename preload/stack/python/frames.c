#include "frames.h"

#include "content_hash.h"
#include "slot_cache.h"
#include "thread.h"
#include "watch.h"

enum {
    MAX_STEPS = 4 * STACK_MAX_PYTHON /* shims and skipped frames included */
};

/* The functions that take one are compiled for each layout, and once more for careful walks, so the
 * first two members are constants. */
struct python_walker {
    const struct python_layout *layout;
    bool carefully;
    struct word_watch *watch;
    struct python_stack *stack;
    uintptr_t cframe; /* of the run of the interpreter's loop that we are in, up to 3.11 */
    uintptr_t file;   /* the last that was hashed */
    uint64_t file_hash;
};

/* 0 if the pointer is not there. */
static ALWAYS_INLINE uintptr_t follow(const struct python_walker *walk, uintptr_t address)
{
    uintptr_t value;

    if (!walk->carefully)
        return word_at((const char *)address, 0);
    return watch_read(walk->watch, address, &value) ? value : 0;
}

static ALWAYS_INLINE uint64_t fingerprint_of(struct python_walker *walk, const char *code)
{
    const struct python_layout *layout = walk->layout;
    bool carefully = walk->carefully;
    uintptr_t file = word_at(code, layout->code_file);

    if (!carefully || file != walk->file)
        walk->file_hash = content_hash(layout, CONTENT_TEXT, carefully, file);
    walk->file = file;

    uint64_t name = content_hash(layout, CONTENT_TEXT, carefully, word_at(code, layout->code_name));
    uint64_t lines =
        content_hash(layout, CONTENT_BYTES, carefully, word_at(code, layout->code_lines));
    return hash_mix(name + int_at(code, layout->code_first_line), walk->file_hash) + lines;
}

/* A freed code object's address is soon another's, often with its members where they were too. */
static ALWAYS_INLINE uint64_t identify_code(struct python_walker *walk, uintptr_t address,
                                            const char *code)
{
    const struct python_layout *layout = walk->layout;
    uint32_t version = layout->code_version ? int_at(code, layout->code_version) : 0;

    if (version)
        return address ^ word_at(code, layout->code_lines) << 16 ^ (uint64_t)version << 32;
    if (!walk->carefully)
        return fingerprint_of(walk, code);

    struct python_stack *stack = walk->stack;
    struct known_code *known = &stack->known[address / 16 % COUNT_OF(stack->known)];
    if (known->code != address || known->walk != stack->walks)
        *known = (struct known_code){address, stack->walks, fingerprint_of(walk, code)};
    return known->fingerprint;
}

/* False if a traceback would leave the frame out: it has no code, or has not begun to run. */
static ALWAYS_INLINE bool read_frame(struct python_walker *walk, uintptr_t address,
                                     const char *head, struct python_frame *frame)
{
    const struct python_layout *layout = walk->layout;
    uintptr_t code_address = word_at(head, layout->frame_code) & ~(uintptr_t)layout->reference_tags;
    struct object_copy copy;
    const char *code = view(walk->carefully, code_address, layout->code_size, &copy);
    int32_t position;

    if (!code || word_at(code, OBJECT_TYPE) != python.code_type)
        return false;
    if (layout->frame_owner) {
        uintptr_t start = code_address + layout->code_instructions;
        position = (intptr_t)(word_at(head, layout->frame_position) - start) >> 1;
        if (position < int_at(code, layout->code_first_traceable) &&
            head[layout->frame_owner] != layout->owner_generator)
            return false;
    } else {
        position = int_at(head, layout->frame_position);
    }
    *frame =
        (struct python_frame){.id = hash_mix(identify_code(walk, code_address, code), position),
                              .address = address,
                              .code = code_address,
                              .position = position};
    return true;
}

/* Up to 3.11, each run of the interpreter's loop has a cframe on the C stack. */
static ALWAYS_INLINE uintptr_t leave_cframe(struct python_walker *walk, const char *head)
{
    const struct python_layout *layout = walk->layout;
    uintptr_t cframe = walk->cframe;

    if (!layout->cframe_previous || !cframe ||
        (layout->frame_is_entry && !head[layout->frame_is_entry]))
        return 0;
    walk->cframe = follow(walk, cframe + layout->cframe_previous);
    return cframe;
}

static void watch_frame(struct word_watch *watch, uintptr_t address, const char *head)
{
    const struct python_layout *layout = &python.layout;
    const size_t members[] = {layout->frame_code, layout->frame_position, layout->frame_previous};

    for (size_t i = 0; i < COUNT_OF(members); i++)
        watch_add(watch, address + members[i], word_at(head, members[i]));
}

/* Finalising frees the states of daemon threads while they run, though not their frames. So what
 * was read from a state is used only if finalising had still not begun after the read. */
static ALWAYS_INLINE bool has_begun_finalizing(void)
{
    atomic_thread_fence(memory_order_acquire); /* Python's own load of the flag is relaxed */
    return python.is_finalizing();
}

static ALWAYS_INLINE uintptr_t innermost_frame(struct python_walker *walk, uintptr_t state)
{
    const struct python_layout *layout = walk->layout;

    if (layout->thread_cframe) {
        walk->cframe = follow(walk, state + layout->thread_cframe);
        if (has_begun_finalizing())
            return 0;
    }

    uintptr_t frame = follow(walk, layout->thread_frame ? state + layout->thread_frame
                                                        : walk->cframe + layout->cframe_frame);
    return has_begun_finalizing() ? 0 : frame;
}

static ALWAYS_INLINE uint64_t walk_frames(struct python_walker walk, uintptr_t state, size_t limit)
{
    const struct python_layout *layout = walk.layout;
    struct python_stack *stack = walk.stack;
    uintptr_t address = innermost_frame(&walk, state);
    uintptr_t cycle_mark = 0;
    uint64_t hash = 0;
    size_t depth = 0;
    bool cut = false;

    stack->walks++;
    for (size_t steps = 0; address; steps++) {
        struct object_copy copy;
        struct python_frame surplus, *frame = depth < limit ? &stack->frames[depth] : &surplus;
        const char *head = view(walk.carefully, address, layout->frame_head_size, &copy);

        if (!head || steps == MAX_STEPS) {
            cut = true;
            break;
        }
        if (walk.carefully) {
            /* A frame that is being linked in can lead round in a circle, of stale frames. */
            if (address == cycle_mark) {
                depth = 0;
                break;
            }
            cycle_mark = steps & (steps - 1) ? cycle_mark : address;
            watch_frame(walk.watch, address, head);
        }

        /* From 3.12, each run of the interpreter's loop begins with a shim on the C stack. */
        bool is_shim =
            layout->frame_owner && (uint8_t)head[layout->frame_owner] >= layout->owner_first_shim;
        uintptr_t anchor = is_shim ? address : leave_cframe(&walk, head);

        if (!is_shim && !cut && read_frame(&walk, address, head, frame) &&
            !(cut = depth == limit)) {
            hash = hash_mix(hash, frame->id);
            depth++;
        }
        if (anchor && depth && !stack->frames[depth - 1].anchor) {
            stack->frames[depth - 1].anchor = anchor;
            hash++;
        }
        if (cut && (walk.carefully || stack->frames[depth - 1].anchor))
            break;
        address = word_at(head, layout->frame_previous);
    }
    stack->depth = depth;
    stack->cut = cut;
    stack->may_change = walk.carefully;
    return stack->hash = depth ? hash_mix(hash, cut) | 1 : 0;
}

COLD uint64_t python_walk_other(struct python_stack *stack, uintptr_t thread_state, size_t limit,
                                struct word_watch *watch)
{
    return walk_frames(
        (struct python_walker){
            .layout = &python.layout, .carefully = true, .watch = watch, .stack = stack},
        thread_state, limit);
}

#define DEFINE_OWN_WALK(index)                                                          \
    static uint64_t own_walk_##index(struct python_stack *stack, uintptr_t state)       \
    {                                                                                   \
        struct python_walker walk = {.layout = &python_layouts[index], .stack = stack}; \
        return walk_frames(walk, state, STACK_MAX_PYTHON);                              \
    }
#define NAME_OWN_WALK(index) own_walk_##index,
#define EACH_LAYOUT(X) X(0) X(1) X(2) X(3) X(4) X(5)

EACH_LAYOUT(DEFINE_OWN_WALK)
static uint64_t (*const own_walks[])(struct python_stack *,
                                     uintptr_t) = {EACH_LAYOUT(NAME_OWN_WALK)};
_Static_assert(COUNT_OF(own_walks) == COUNT_OF(python_layouts), "extend EACH_LAYOUT");

uint64_t python_walk_under(struct thread *thread, uint64_t native_hash)
{
    struct python_stack *stack = &thread->python.stack;
    uintptr_t state = 0;

    python_report(thread);
    if (python_is_readable() && !python.is_finalizing())
        state = python.own_thread_state();
    atomic_store_explicit(&thread->sampled.python_state, state, memory_order_relaxed);
    if (unlikely(state && native_hash & NATIVE_HASH_IN_HANDLER))
        return python_walk_other(stack, state, STACK_MAX_PYTHON, NULL);
    if (state)
        return own_walks[python.layout_index](stack, state);
    stack->cut = stack->may_change = false;
    return stack->hash = stack->depth = 0;
}

uint64_t python_walk(struct thread *thread)
{
    uint64_t hash = unwinder_is_loaded() ? native_hash(thread, __builtin_frame_address(0)) : 0;
    return python_walk_under(thread, hash);
}
