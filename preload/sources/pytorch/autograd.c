/* Wrappers that see PyTorch make an autograd node, run it, and wait for the backward pass. */
#include <unwind.h>

#include "environment.h"
#include "library.h"
#include "send.h"
#include "stack/stack.h"

/* std::vector<at::Tensor> */
struct torch_tensors {
    void *begin, *end, *capacity;
};

/* How torch::autograd::Node's own members begin. What precedes them depends on the release. */
struct torch_node_members {
    uint64_t sequence;
    uint64_t topological_number;
    uint8_t has_parent;
    uint64_t maker;
};

#define ACCUMULATES_GRADIENT UINT64_MAX /* the sequence number of a parameter's node */

enum {
    MAX_MEMBERS_OFFSET = 64,
    MAKER_SLOTS = 256,
};

EXPORT uint64_t wrap_next_sequence(void) __asm__(SYMBOL_NEXT_SEQUENCE);
EXPORT void wrap_evaluate(void *engine, void *task, const char *node, void *inputs,
                          void *queue) __asm__(SYMBOL_EVALUATE);
EXPORT struct torch_tensors wrap_execute_3(void *engine, void *roots, void *inputs, bool keep,
                                           bool create, bool accumulate,
                                           void *outputs) __asm__(SYMBOL_EXECUTE_3);
EXPORT struct torch_tensors wrap_execute_4(void *engine, void *roots, void *inputs, bool keep,
                                           bool create, bool accumulate, void *outputs,
                                           bool extra) __asm__(SYMBOL_EXECUTE_4);

/* One more than the highest sequence number that each thread was seen to take. */
static struct {
    _Alignas(64) _Atomic uint64_t count;
} issued[MAKER_SLOTS];

/* The calling thread's outermost state, entered, if something else has started the session. */
static inline struct thread *enter_if_recording(void)
{
    const struct options *options = &settings.options;

    if (!session->channel || !(options->trace & TRACE_CALLS) || !options->stacks)
        return NULL;

    struct thread *thread = thread_enter(NEED_RING);
    if (likely(!thread || thread == current_thread))
        return thread;
    thread_leave(thread);
    return NULL;
}

static void send_node(struct thread *thread, struct node_name node, const void *frame)
{
    backward_describe(thread);

    uint16_t stack = stack_capture_own_lines(thread, frame);
    struct node_record *record = send_reserve(thread, RECORD_NODE_MADE, sizeof *record);
    if (unlikely(!record))
        return;
    record->sequence = node.sequence;
    record->maker = node.maker;
    record->stack = stack;
    send_commit(thread, &record->header, 0);
}

HOT uint64_t wrap_next_sequence(void)
{
    const void *caller = __builtin_return_address(0);
    uint64_t (*real)(void) = pytorch_function(PYTORCH_NEXT_SEQUENCE, caller);
    uint64_t (*thread_number)(void) = pytorch_function(PYTORCH_THREAD_NUMBER, caller);
    struct node_name node = {real ? real() : 0, thread_number ? thread_number() : 0};
    _Atomic uint64_t *count = &issued[node.maker % MAKER_SLOTS].count;

    if (unlikely(!node.maker))
        return node.sequence;
    if (node.sequence >= atomic_load_explicit(count, memory_order_relaxed))
        atomic_store_explicit(count, node.sequence + 1, memory_order_relaxed);

    struct thread *thread = enter_if_recording();
    if (!thread)
        return node.sequence;
    /* A graph that is captured between windows may be replayed in one. */
    if (!atomic_load_explicit(&thread->channel->holds, memory_order_relaxed) ||
        session->stream_captures_open)
        send_node(thread, node, __builtin_frame_address(0));
    thread_leave(thread);
    return node.sequence;
}

static struct torch_node_members members_at(const char *node, size_t offset)
{
    struct torch_node_members members;

    memcpy(&members, node + offset, sizeof members);
    return members;
}

static bool was_issued(struct torch_node_members members)
{
    return members.maker - 1 < UINT32_MAX && members.has_parent <= 1 &&
           members.sequence < atomic_load_explicit(&issued[members.maker % MAKER_SLOTS].count,
                                                   memory_order_relaxed);
}

/* The one offset at which the node holds a number that we saw issued, with its thread; or 0. */
static COLD size_t find_members(const char *node)
{
    size_t found = 0, matches = 0;

    for (size_t offset = sizeof(void *); offset <= MAX_MEMBERS_OFFSET; offset += sizeof(void *)) {
        if (was_issued(members_at(node, offset))) {
            found = offset;
            matches++;
        }
    }
    return matches == 1 ? found : 0;
}

static struct node_name name_node(struct thread *thread, const char *node)
{
    /* A pass can begin with a parameter's node, or with one that fits two offsets. */
    enum {
        MAX_FAILED_SEARCHES = 16
    };
    static _Atomic size_t known_offset, failed_searches;
    size_t offset = atomic_load_explicit(&known_offset, memory_order_relaxed);

    if (unlikely(!offset) && (offset = find_members(node)))
        known_offset = offset;
    if (unlikely(!offset)) {
        if (++failed_searches == MAX_FAILED_SEARCHES)
            pytorch_report_unknown_autograd(thread);
        return (struct node_name){0};
    }

    struct torch_node_members members = members_at(node, offset);
    /* No one line makes a parameter's node. It runs straight after the node that completed its
     * gradient, which is of a line that used the parameter. */
    if (members.sequence == ACCUMULATES_GRADIENT)
        return backward_previous_node(thread);
    return was_issued(members) ? (struct node_name){members.sequence, members.maker}
                               : (struct node_name){0};
}

/* The unwinder calls a frame's personality routine as an exception passes through. This one does
 * what a destructor would, but needs nothing from libgcc, which we do not link. */
static __attribute__((used)) _Unwind_Reason_Code leave_when_unwound(int version,
                                                                    _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        backward_leave();
    return _URC_CONTINUE_UNWIND;
}

/* For a function that is not inlined, and has no branch for the compiler to move out of it. 0x1b is
 * DW_EH_PE_pcrel | DW_EH_PE_sdata4. */
#define LEAVE_WHEN_UNWOUND() __asm__(".cfi_personality 0x1b, leave_when_unwound")

static HOT __attribute__((noinline)) void evaluate_and_leave(__typeof__(wrap_evaluate) *real,
                                                             void *engine, void *task,
                                                             const char *node, void *inputs,
                                                             void *queue)
{
    LEAVE_WHEN_UNWOUND();
    real(engine, task, node, inputs, queue);
    backward_leave();
}

HOT void wrap_evaluate(void *engine, void *task, const char *node, void *inputs, void *queue)
{
    __typeof__(wrap_evaluate) *real =
        pytorch_function(PYTORCH_EVALUATE, __builtin_return_address(0));
    struct thread *thread = real ? enter_if_recording() : NULL;
    bool entered = thread && backward_enter_node(thread, name_node(thread, node));

    if (thread)
        thread_leave(thread);
    if (entered)
        evaluate_and_leave(real, engine, task, node, inputs, queue);
    else if (real)
        real(engine, task, node, inputs, queue);
}

static bool begin_wait(const void *frame)
{
    struct thread *thread = enter_if_recording();
    bool entered = thread && backward_enter_wait(thread, frame);

    if (thread)
        thread_leave(thread);
    return entered;
}

#define UNWRAP(...) __VA_ARGS__
#define DEFINE_EXECUTE(flags, parameters, arguments)                                   \
    static __attribute__((noinline)) struct torch_tensors execute_##flags##_and_leave( \
        __typeof__(wrap_execute_##flags) *real, UNWRAP parameters)                     \
    {                                                                                  \
        LEAVE_WHEN_UNWOUND();                                                          \
        struct torch_tensors gradients = real arguments;                               \
        backward_leave();                                                              \
        return gradients;                                                              \
    }                                                                                  \
    struct torch_tensors wrap_execute_##flags parameters {                             \
        __typeof__(wrap_execute_##flags) *real =                                       \
            pytorch_function(PYTORCH_EXECUTE_##flags, __builtin_return_address(0));    \
        if (!real)                                                                     \
            return (struct torch_tensors){0};                                          \
        if (begin_wait(__builtin_frame_address(0)))                                    \
            return execute_##flags##_and_leave(real, UNWRAP arguments);                \
        return real arguments;                                                         \
    }

DEFINE_EXECUTE(3,
               (void *engine, void *roots, void *inputs, bool keep, bool create, bool accumulate,
                void *outputs),
               (engine, roots, inputs, keep, create, accumulate, outputs))
DEFINE_EXECUTE(4,
               (void *engine, void *roots, void *inputs, bool keep, bool create, bool accumulate,
                void *outputs, bool extra),
               (engine, roots, inputs, keep, create, accumulate, outputs, extra))
