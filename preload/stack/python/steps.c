#include "steps.h"

#include "memory.h"
#include "thread.h"

static const struct frame_facts *facts_of(struct thread *thread, const struct python_frame *frame,
                                          const char *function)
{
    struct step_tracker *tracker = &thread->python.steps;
    struct frame_facts *facts = &tracker->facts[frame->id % COUNT_OF(tracker->facts)];
    char *name = thread->python.definitions.name;

    if (unlikely(facts->id != frame->id || facts->code != frame->code))
        *facts = (struct frame_facts){
            .id = frame->id,
            .code = frame->code,
            .is_step = code_name(frame, false, name) >= 0 && code_name_matches(function, name),
            .loops = bytecode_loop_facts(frame),
        };
    return facts;
}

/* How far a loop has got. An iterator that others can reach might be advanced within the step. */
static uintptr_t progress_of(uintptr_t value)
{
    uintptr_t tags = python.layout.reference_tags;
    const char *object = (const char *)(value & ~tags);

    if (tags && (value & tags) == tags)
        return value; /* a bare index, into the list or tuple below it */
    if (!object || int_at(object, 0) != 1)
        return 0;
    for (size_t i = 0; i < COUNT_OF(python.counting_iterator_types); i++)
        if (word_at(object, OBJECT_TYPE) == python.counting_iterator_types[i])
            return word_at(object, OBJECT_HEAD_SIZE);
    return 0;
}

/* A caller stands still until the call returns: its position, its variables and its loops. */
static uint64_t hash_caller(const struct python_frame *frame, uint32_t loop_values)
{
    const struct python_layout *layout = &python.layout;
    const uintptr_t *slot = (const uintptr_t *)(frame->address + layout->frame_locals);
    const uintptr_t *values =
        layout->frame_values
            ? (const uintptr_t *)word_at((const char *)frame->address, layout->frame_values)
            : slot + int_at((const char *)frame->code, layout->code_local_count);
    uint64_t hash = hash_mix(frame->code, frame->position);

    for (; slot < values; slot++)
        hash = hash_mix(hash, *slot & ~(uintptr_t)layout->reference_tags);
    for (; slot < values + loop_values; slot++)
        hash = hash_mix(hash, progress_of(*slot));
    return hash;
}

/* The outermost, so that recursion and wrappers of the same name make one step. */
static const struct python_frame *find_step(struct thread *thread, const char *function)
{
    const struct python_stack *stack = &thread->python.stack;

    for (size_t i = stack->depth; i-- > 0;)
        if (facts_of(thread, &stack->frames[i], function)->is_step)
            return &stack->frames[i];
    return NULL;
}

bool python_entered(struct thread *thread, const char *function, bool *inside)
{
    const struct python_stack *stack = &thread->python.stack;
    struct step_tracker *tracker = &thread->python.steps;
    bool was_inside = tracker->inside_on == thread->id;

    *inside = was_inside;
    if (stack->cut || stack->may_change)
        return false;

    const struct python_frame *step = find_step(thread, function);
    *inside = step;
    tracker->inside_on = step ? thread->id : 0;
    if (!step)
        return false;

    uint64_t invocation = hash_mix(step->address, step->code);
    for (const struct python_frame *caller = step + 1; caller < stack->frames + stack->depth;
         caller++)
        invocation = hash_mix(
            invocation, hash_caller(caller, facts_of(thread, caller, function)->loops.values));

    bool is_new =
        !was_inside || invocation != tracker->invocation || step->position < tracker->earliest;
    tracker->invocation = invocation;
    tracker->earliest = facts_of(thread, step, function)->loops.earliest;
    return is_new;
}
