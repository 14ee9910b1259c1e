/* Steps from Python stacks. A stack does not say which call of a function it was taken in, so a new
 * one is assumed when the thread comes back from outside, or starts over at the function's top. */
#include "analysis/steps/search.h"

enum {
    OUTSIDE = -1,
    NEVER = INT32_MAX
};

struct follower {
    bool has_thread;
    int64_t thread; /* the first that was seen in the function */
    int32_t line;   /* of its latest call there */
    int32_t top;    /* the lowest line that it ever went back to; a loop's lie below that */
    bool inside;
    stack_id first_stack; /* of the current step's first call */
    string_id first_call;
};

/* By stack: the line that the outermost matching frame is on, or OUTSIDE. */
static int32_t *lines_by_stack(const struct run *run, const char *pattern)
{
    size_t count = catalog_size(run->catalog, TABLE_STACK);
    int32_t *lines = g_new(int32_t, count);

    lines[0] = OUTSIDE;
    for (size_t id = 1; id < count; id++) {
        const struct stack_row *stack = catalog_stack(run->catalog, id);
        const struct frame_row *frame = catalog_frame(run->catalog, stack->frame);

        lines[id] = lines[stack->caller];
        if (lines[id] == OUTSIDE && frame->kind == FRAME_PYTHON &&
            step_function_matches(pattern, run_text(run, frame->function)))
            lines[id] = CLAMP(frame->line, 0, NEVER - 1);
    }
    return lines;
}

static stack_id stack_of(const struct run *run, const struct call_row *call)
{
    return catalog_site(run->catalog, call->site)->stack;
}

static void find_tops(struct run *run, const int32_t *lines, struct follower *followers)
{
    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.context = CALL_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        struct follower *follower = &followers[item->process->index];
        int32_t line = lines[stack_of(run, item->call)];

        if (line == OUTSIDE)
            continue;
        if (!follower->has_thread)
            *follower = (struct follower){true, item->call->thread, line, .top = NEVER};
        if (item->call->thread != follower->thread)
            continue;
        if (line < follower->line)
            follower->top = MIN(follower->top, line);
        follower->line = line;
    }
}

static bool starts_over(const struct follower *follower, int32_t line, stack_id stack,
                        string_id call)
{
    if (follower->top != NEVER)
        return line == follower->top && line < follower->line;
    return stack == follower->first_stack && call == follower->first_call;
}

/* False once there is no room for more steps. */
static bool follow(struct steps *steps, const struct run *run, const struct item *item,
                   int32_t line, struct follower *follower)
{
    const struct call_row *call = item->call;
    stack_id stack = stack_of(run, call);
    bool begins =
        line != OUTSIDE && (!follower->inside || starts_over(follower, line, stack, call->name));

    follower->inside = line != OUTSIDE;
    follower->line = line;
    if (!follower->inside)
        step_search_end(steps, item->process, call->start);
    if (!begins)
        return true;

    follower->first_stack = stack;
    follower->first_call = call->name;
    return step_search_add(steps, item,
                           (struct step){
                               .start = call->start,
                               .host_ns = STEP_OPEN,
                               .number = -1,
                               .selected = run_selects(run, item->process, TABLE_CALL, call),
                           });
}

void step_search_stacks(struct steps *steps, struct run *run, const char *pattern)
{
    g_autofree int32_t *lines = lines_by_stack(run, pattern);
    g_autofree struct follower *followers = g_new0(struct follower, run->processes->len);

    find_tops(run, lines, followers);

    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.context = CALL_EVENTS});
    for (const struct item *item; (item = cursor_next(cursor));) {
        struct follower *follower = &followers[item->process->index];
        stack_id stack = stack_of(run, item->call);

        if (stack && follower->has_thread && item->call->thread == follower->thread &&
            !follow(steps, run, item, lines[stack], follower))
            return;
    }
}
