#include "frames.h"

#include "content_hash.h"
#include "slot_cache.h"
#include "thread.h"
#include "watch.h"

enum {
    MAX_STEPS = 4 * STACK_MAX_PYTHON /* shims and skipped frames included */
};

/* The functions that take one are inlined, so that `carefully` is a constant, and in hash_frames()
 * the layout is too. */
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

    /* They are hashes already, and need only be kept from cancelling each other. */
    return name + 3 * walk->file_hash + 5 * lines + int_at(code, layout->code_first_line);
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

static ALWAYS_INLINE uintptr_t code_of(const struct python_layout *layout, const char *head)
{
    return word_at(head, layout->frame_code) & ~(uintptr_t)layout->reference_tags;
}

/* In instructions. */
static ALWAYS_INLINE int32_t position_of(const struct python_layout *layout, const char *head,
                                         uintptr_t code)
{
    if (!layout->frame_owner)
        return int_at(head, layout->frame_position);
    return (intptr_t)(word_at(head, layout->frame_position) - code - layout->code_instructions) >>
           1;
}

/* From 3.12, each run of the interpreter's loop begins with a shim on the C stack. */
static ALWAYS_INLINE bool is_shim(const struct python_layout *layout, const char *head)
{
    return layout->frame_owner && (uint8_t)head[layout->frame_owner] >= layout->owner_first_shim;
}

/* False if a traceback would leave the frame out: it has no code, or has not begun to run. */
static ALWAYS_INLINE bool read_frame(struct python_walker *walk, uintptr_t address,
                                     const char *head, struct python_frame *frame)
{
    const struct python_layout *layout = walk->layout;
    uintptr_t code_address = code_of(layout, head);
    struct object_copy copy;
    const char *code = view(walk->carefully, code_address, layout->code_size, &copy);
    int32_t position = position_of(layout, head, code_address);

    if (!code || word_at(code, OBJECT_TYPE) != python.code_type)
        return false;
    if (layout->frame_owner && position < int_at(code, layout->code_first_traceable) &&
        head[layout->frame_owner] != layout->owner_generator)
        return false;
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

        uintptr_t anchor = is_shim(layout, head) ? address : leave_cframe(&walk, head);

        if (!is_shim(layout, head) && !cut && read_frame(&walk, address, head, frame) &&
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

/* Covers all that walk_frames() goes by, in a third of its instructions. Stacks that are alike may
 * differ here, as by a frame that has not begun; they are then only defined twice. */
static ALWAYS_INLINE uint64_t hash_frames(const struct python_layout *layout, uintptr_t state)
{
    struct python_walker walk = {.layout = layout};
    const char *head = (const char *)innermost_frame(&walk, state);
    uint64_t hash = 0;

    for (size_t steps = 0; head && steps < MAX_STEPS; steps++) {
        uintptr_t code = code_of(layout, head);

        if (is_shim(layout, head) || !code ||
            word_at((const char *)code, OBJECT_TYPE) != python.code_type) {
            hash += hash != 0;
        } else {
            uint64_t place = 2 * (uint64_t)position_of(layout, head, code) +
                             (layout->frame_is_entry ? head[layout->frame_is_entry] : 0);
            hash = hash_mix(hash + place, identify_code(&walk, code, (const char *)code));
        }
        head = (const char *)word_at(head, layout->frame_previous);
    }
    return hash;
}

#define DEFINE_OWN_HASH(index)                             \
    static HOT uint64_t own_hash_##index(uintptr_t state)  \
    {                                                      \
        return hash_frames(&python_layouts[index], state); \
    }
#define NAME_OWN_HASH(index) own_hash_##index,
#define EACH_LAYOUT(X) X(0) X(1) X(2) X(3) X(4) X(5)

EACH_LAYOUT(DEFINE_OWN_HASH)
static uint64_t (*const own_hashes[])(uintptr_t) = {EACH_LAYOUT(NAME_OWN_HASH)};
_Static_assert(COUNT_OF(own_hashes) == COUNT_OF(python_layouts), "extend EACH_LAYOUT");

static inline uintptr_t own_state(struct thread *thread)
{
    uintptr_t state = 0;

    python_report(thread);
    if (python_is_readable() && !python.is_finalizing())
        state = python.own_thread_state();
    if (unlikely(state !=
                 atomic_load_explicit(&thread->sampled.python_state, memory_order_relaxed)))
        atomic_store_explicit(&thread->sampled.python_state, state, memory_order_relaxed);
    return state;
}

const struct python_stack *python_walk_under(struct thread *thread, uint64_t native_hash)
{
    struct python_stack *stack = &thread->python.stack;
    uintptr_t state = own_state(thread);

    if (!state)
        stack->hash = stack->depth = stack->cut = stack->may_change = 0;
    else if (native_hash & NATIVE_HASH_IN_HANDLER)
        python_walk_other(stack, state, STACK_MAX_PYTHON, NULL);
    else
        walk_frames((struct python_walker){.layout = &python.layout, .stack = stack}, state,
                    STACK_MAX_PYTHON);
    return stack;
}

HOT uint64_t python_hash_under(struct thread *thread, uint64_t native_hash)
{
    if (unlikely(native_hash & NATIVE_HASH_IN_HANDLER))
        return python_walk_under(thread, native_hash)->hash;

    uintptr_t state = own_state(thread);
    return state ? own_hashes[python.layout_index](state) : 0;
}

void python_walk(struct thread *thread)
{
    uint64_t hash = unwinder_is_loaded() ? native_hash(thread, __builtin_frame_address(0)) : 0;
    python_walk_under(thread, hash);
}
