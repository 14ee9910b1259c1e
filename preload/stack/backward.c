#include "backward.h"

#include "send.h"
#include "stack.h"

/* What a thread adds to the session's `backward_waiters`. While it is alone, that names it. */
static uint64_t share_of_waiter(int32_t id)
{
    return ((uint64_t)1 << 48) + (uint32_t)id;
}

static int32_t sole_waiter(void)
{
    uint64_t waiters = atomic_load_explicit(&session->backward_waiters, memory_order_acquire);

    return waiters >> 48 == 1 ? (int32_t)waiters : 0;
}

HOT bool backward_enter_node(struct thread *thread, struct node_name node)
{
    struct backward_state *state = &thread->backward;

    if (unlikely(state->depth == BACKWARD_MAX_DEPTH))
        return false;
    if (!state->depth)
        state->worker = thread->id;
    state->levels[state->depth++] = (struct backward_level){state->running, false};
    state->running = node;
    return true;
}

bool backward_enter_wait(struct thread *thread, const void *frame)
{
    struct backward_state *state = &thread->backward;

    /* A pass inside a node, as checkpointing makes, is work for the same waiter. */
    if (state->depth)
        return false;

    uint16_t stack = stack_capture_own_lines(thread, frame);
    struct wait_record *record = send_reserve(thread, RECORD_WAIT, sizeof *record);
    if (!record)
        return false;
    record->stack = stack;
    send_commit(thread, &record->header, thread_ticks(thread));

    state->worker = 0;
    state->levels[state->depth++] = (struct backward_level){state->running, true};
    session->backward_passes++;
    session->backward_waiters += share_of_waiter(thread->id);
    return true;
}

HOT void backward_leave(void)
{
    struct thread *thread = current_thread;

    /* The node may have forked, and this may be the child. */
    if (unlikely(!thread || thread->epoch != session->epoch || !thread->backward.depth))
        return;

    struct backward_state *state = &thread->backward;
    const struct backward_level *level = &state->levels[--state->depth];
    if (level->is_wait)
        session->backward_waiters -= share_of_waiter(thread->id);
    state->finished = state->running;
    state->finished_in = session->backward_passes;
    state->running = level->outer;
}

struct node_name backward_previous_node(const struct thread *thread)
{
    const struct backward_state *state = &thread->backward;

    return state->finished_in == session->backward_passes ? state->finished : (struct node_name){0};
}

static void send_running_node(struct thread *thread)
{
    struct backward_state *state = &thread->backward;
    struct node_record *record = send_reserve(thread, RECORD_NODE_RUNNING, sizeof *record);

    if (!record)
        return;
    record->sequence = state->running.sequence;
    record->maker = state->running.maker;
    send_commit(thread, &record->header, thread_ticks(thread));
    state->sent = state->running;
}

HOT int32_t backward_describe(struct thread *thread)
{
    const struct backward_state *state = &thread->backward;

    if (state->running.sequence != state->sent.sequence ||
        state->running.maker != state->sent.maker)
        send_running_node(thread);
    return state->worker == thread->id ? sole_waiter() : 0;
}
