#include "stack.h"

#include "environment.h"
#include "send.h"
#include "unwinder.h"

enum {
    CUT_SLOT = 0
};

/* Not const, which would put all their zeros in the file. */
static struct native_stack no_native_frames;
static struct python_stack no_python_frames;

void stack_prepare(void)
{
    const struct options *options = &settings.options;
    bool reads_python = options->stacks & STACKS_PYTHON ||
                        strncmp(options->step, STEP_PYTHON_PREFIX, strlen(STEP_PYTHON_PREFIX)) == 0;

    if (options->stacks || reads_python)
        unwinder_load();
    if (reads_python)
        python_find();
}

/* Puts native and Python frames in call order, working outwards. */
struct merger {
    struct thread *thread;
    const struct native_stack *native;
    size_t native_done;
    unsigned hidden; /* traits */
    size_t first;    /* the slots are filled from the end */
    uint16_t slots[STACK_MAX_NATIVE + STACK_MAX_PYTHON + 2];
};

static void add_slot(struct merger *merger, uint16_t slot)
{
    merger->slots[--merger->first] = slot;
}

static void add_native_frames(struct merger *merger, size_t end)
{
    const struct native_stack *native = merger->native;

    while (merger->native_done < end) {
        uint16_t slot = native->slots[merger->native_done++];

        if (!(native_traits(merger->thread, slot) & merger->hidden))
            add_slot(merger, slot);
        /* Where unwinding failed, Python's frames go on beyond the gap. */
        if (merger->native_done == native->depth && native->cut && native->depth < STACK_MAX_NATIVE)
            add_slot(merger, CUT_SLOT);
    }
}

/* How many native frames are inside the run of the interpreter's loop that has this anchor. Without
 * an anchor to go by, all are that the interpreter called. */
static size_t native_frames_inside(const struct merger *merger, uintptr_t anchor)
{
    const struct native_stack *native = merger->native;
    size_t count = native->depth;

    if (anchor && count) {
        /* From the outside, since a signal handler's stack may be anywhere. */
        while (count && native->bottoms[count - 1] > anchor)
            count--;
        return count;
    }
    while (count && !(native_traits(merger->thread, native->slots[count - 1]) & FRAME_INTERPRETER))
        count--;
    return count ? count : native->depth;
}

static bool add_python_frames(struct merger *merger, const struct python_stack *stack)
{
    python_begin_stack(merger->thread);
    for (size_t next = 0, entry = 0; next < stack->depth; entry = next) {
        while (!stack->frames[entry].anchor && entry + 1 < stack->depth)
            entry++;
        add_native_frames(merger, native_frames_inside(merger, stack->frames[entry].anchor));
        for (; next <= entry; next++) {
            uint16_t slot = python_frame_slot(merger->thread, stack, next);
            if (!slot)
                return false;
            add_slot(merger, slot);
        }
    }
    return true;
}

/* Never evicts `keep`. */
static uint16_t send_stack(struct thread *thread, uint64_t hash, const uint16_t *frames,
                           size_t depth, uint16_t keep)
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

static COLD uint16_t define_stack(struct thread *thread, uint64_t hash,
                                  const struct native_stack *native,
                                  const struct python_stack *python_stack, uint16_t keep)
{
    struct merger merger = {.thread = thread,
                            .native = native,
                            .hidden = FRAME_HIDDEN | (python_stack->depth ? FRAME_INTERPRETER : 0),
                            .first = COUNT_OF(merger.slots)};

    if (!add_python_frames(&merger, python_stack))
        return 0;
    if (!python_stack->cut)
        add_native_frames(&merger, native->depth);
    if (python_stack->cut || (native->cut && native->depth == STACK_MAX_NATIVE))
        add_slot(&merger, CUT_SLOT);
    return send_stack(thread, hash, merger.slots + merger.first,
                      COUNT_OF(merger.slots) - merger.first, keep);
}

/* Of the calling thread's stacks; 0 for one that is empty or not looked at. */
struct stack_hashes {
    uint64_t native, python;
};

static COLD uint16_t define_own_stack(struct thread *thread, const void *frame, uint64_t hash,
                                      struct stack_hashes hashes)
{
    bool has_native = hashes.native && settings.options.stacks & STACKS_NATIVE;
    const struct native_stack *native = has_native ? native_walk(thread, frame) : &no_native_frames;

    if (has_native && native->hash != hashes.native)
        return 0;
    return define_stack(
        thread, hash, native,
        hashes.python ? python_walk_under(thread, hashes.native) : &no_python_frames, 0);
}

static inline uint16_t own_stack(struct thread *thread, const void *frame,
                                 struct stack_hashes hashes)
{
    uint64_t native = settings.options.stacks & STACKS_NATIVE ? hashes.native : 0;

    if (!(native | hashes.python))
        return 0;

    uint64_t hash = hash_mix(native, hashes.python);
    return slot_find(thread->stacks, STACK_SLOTS, hash)
               ?: define_own_stack(thread, frame, hash, hashes);
}

uint16_t stack_of_other_thread(struct thread *thread, const struct python_stack *stack,
                               uint16_t keep)
{
    uint64_t hash = hash_mix(0, stack->hash);

    return slot_find(thread->stacks, STACK_SLOTS, hash)
               ?: define_stack(thread, hash, &no_native_frames, stack, keep);
}

static void borrow_from_waiter(struct thread *thread, const void *frame, struct origin *origin)
{
    int32_t id;
    const struct python_stack *stack = python_find_waiter(thread, frame, &id);

    if (!stack)
        return;
    origin->waiter_thread = id;
    origin->waiter_stack = stack_of_other_thread(thread, stack, origin->stack);
}

HOT void stack_capture(struct thread *thread, const void *frame, struct origin *origin)
{
    unsigned kinds = settings.options.stacks;

    *origin = (struct origin){0};
    if (!kinds)
        return;

    /* Even where it is not recorded, the native stack shows whether Python's is safe to read. */
    uint64_t native =
        kinds & STACKS_NATIVE || unwinder_is_loaded() ? native_hash(thread, frame) : 0;
    uint64_t python_hash = kinds & STACKS_PYTHON ? python_hash_under(thread, native) : 0;

    origin->stack = own_stack(thread, frame, (struct stack_hashes){native, python_hash});
    origin->waiter_thread = backward_describe(thread);
    if (!origin->waiter_thread && kinds & STACKS_PYTHON && python_is_readable())
        borrow_from_waiter(thread, frame, origin);
}

HOT uint16_t stack_capture_own_lines(struct thread *thread, const void *frame)
{
    unsigned kinds = settings.options.stacks;
    uint64_t python_hash = kinds & STACKS_PYTHON ? python_hash_under(thread, 0) : 0;
    bool needs_native = !python_hash && !thread->backward.running.maker && kinds & STACKS_NATIVE;

    return own_stack(
        thread, frame,
        (struct stack_hashes){needs_native ? native_hash(thread, frame) : 0, python_hash});
}

HOT void stack_capture_lines(struct thread *thread, const void *frame, struct origin *origin)
{
    uint16_t stack = stack_capture_own_lines(thread, frame);

    *origin = (struct origin){.stack = stack, .waiter_thread = backward_describe(thread)};
}
