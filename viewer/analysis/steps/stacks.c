/* Steps from Python stacks. A stack does not say which call of a function it was taken in, so a new
 * one is assumed when the thread comes back from outside, or goes from its end to its beginning. */
#include "analysis/steps/search.h"

enum {
    OUTSIDE = -1
};

/* What a stack was seen to do for the function. */
enum {
    ENTERS = 1 << 0,
    LEAVES = 1 << 1,
};

struct follower {
    bool has_thread;
    int64_t thread; /* the first that was seen in the function */
    stack_id stack; /* of its latest call there; 0 once it is outside */
    int32_t top;    /* the lowest line that it ever went back to; a loop's lie below that */
    int64_t entries;
};

struct function_finder {
    struct run *run;
    int32_t *lines; /* by stack: the line that the outermost matching frame is on, or OUTSIDE */
    uint8_t *edges; /* by stack */
    struct follower *followers;
};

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
            lines[id] = CLAMP(frame->line, 0, INT32_MAX - 1);
    }
    return lines;
}

/* The stack of a call that the process's follower is to see, or 0. */
static stack_id followed_stack(const struct function_finder *finder, const struct item *item)
{
    struct follower *follower = &finder->followers[item->process->index];
    stack_id stack = catalog_site(finder->run->catalog, item->call->site)->stack;

    if (!follower->has_thread && finder->lines[stack] != OUTSIDE)
        *follower = (struct follower){true, item->call->thread, .top = INT32_MAX};
    return follower->has_thread && item->call->thread == follower->thread ? stack : 0;
}

static void find_edges(const struct function_finder *finder)
{
    g_autoptr(Cursor) cursor = cursor_open(finder->run, &(struct query){.context = CALL_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        struct follower *follower = &finder->followers[item->process->index];
        stack_id stack = followed_stack(finder, item);
        int32_t line = finder->lines[stack];

        if (!stack)
            continue;
        if (line == OUTSIDE) {
            finder->edges[follower->stack] |= LEAVES;
        } else if (!follower->stack) {
            finder->edges[stack] |= ENTERS;
            follower->entries++;
        } else if (line < finder->lines[follower->stack]) {
            follower->top = MIN(follower->top, line);
        }
        follower->stack = line == OUTSIDE ? 0 : stack;
    }
    for (guint i = 0; i < finder->run->processes->len; i++) {
        finder->edges[finder->followers[i].stack] |= LEAVES;
        finder->followers[i].stack = 0;
    }
}

/* Lines tell only if the thread never leaves, as an expression or a loop goes back up them too. */
static bool starts_over(const struct function_finder *finder, const struct follower *follower,
                        stack_id stack)
{
    bool leaves = finder->edges[follower->stack] & LEAVES;

    if (follower->entries >= FEWEST_ITERATIONS)
        return leaves && finder->edges[stack] & ENTERS && stack != follower->stack;
    if (follower->top == INT32_MAX)
        return leaves && (stack != follower->stack || finder->edges[stack] & ENTERS);
    return finder->lines[stack] == follower->top &&
           finder->lines[stack] < finder->lines[follower->stack];
}

void step_search_stacks(struct steps *steps, struct run *run, const char *pattern)
{
    g_autofree int32_t *lines = lines_by_stack(run, pattern);
    g_autofree uint8_t *edges = g_new0(uint8_t, catalog_size(run->catalog, TABLE_STACK));
    g_autofree struct follower *followers = g_new0(struct follower, run->processes->len);
    struct function_finder finder = {run, lines, edges, followers};

    find_edges(&finder);

    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.context = CALL_EVENTS});
    for (const struct item *item; (item = cursor_next(cursor));) {
        struct follower *follower = &followers[item->process->index];
        stack_id stack = followed_stack(&finder, item);
        if (!stack)
            continue;

        bool inside = lines[stack] != OUTSIDE;
        bool begins = inside && (!follower->stack || starts_over(&finder, follower, stack));
        follower->stack = inside ? stack : 0;
        if (!inside)
            step_search_end(steps, item->process, item->call->start);
        if (!begins)
            continue;

        struct step step = {item->call->start, STEP_OPEN, -1,
                            .selected = run_selects(run, item->process, TABLE_CALL, item->call)};
        if (!step_search_add(steps, item->process, step))
            return;
    }
}
