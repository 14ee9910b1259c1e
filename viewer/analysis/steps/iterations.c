/* Cuts a loop into steps. A step ends with its last call and the next begins there, so the wait for
 * a batch belongs to the step that uses it. What interrupts the loop belongs to neither. */
#include "analysis/steps/loops.h"
#include "base/intervals.h"

/* Of a step's calls, for a statement to be one of its main parts. */
enum {
    MAIN_PART_LEAST_PERCENT = 5,
    MAIN_PART_MOST_PERCENT = 90,
};

enum membership {
    FOREIGN,
    MEMBER,
    UNKNOWN, /* it has no stack to tell by */
};

struct cutter {
    const struct repeats *repeats;
    const struct loop *loop;
    const struct repeat *head; /* begins an iteration */
    uint8_t *membership;       /* by repeat */
    bool *in_statement;        /* by repeat: whether it comes from the anchor's */
    GArray *steps;
    size_t limit;

    struct interval step; /* so far */
    bool is_open, has_anchor, is_full;
    bool was_in_statement, has_stand_in;
    int64_t thread;
    int64_t window_end;

    struct interlude foreign; /* since the last member */
    int64_t foreign_end;

    /* A step that follows no other gets the usual time before its first call, if there is room. */
    struct stats leads;
    GArray *rooms; /* int64_t, by step */
    int64_t room;
};

/* Where there are Python frames only they count, as a waiting thread's stack has no others. */
static stack_id stack_of(const struct repeats *repeats, const struct repeat *repeat)
{
    return repeat_role(repeats, repeat)->line ?: calling_site(repeats->run, repeat->site)->stack;
}

static stack_id caller_of(const struct repeats *repeats, stack_id stack)
{
    const struct role *by_stack = repeats->roles->by_stack;
    stack_id caller = catalog_stack(repeats->run->catalog, stack)->caller;

    return by_stack[stack].line ? by_stack[caller].line : caller;
}

static bool is_under(const struct repeats *repeats, const struct repeat *repeat, stack_id outer)
{
    stack_id stack = stack_of(repeats, repeat);

    while (stack > outer)
        stack = caller_of(repeats, stack);
    return stack == outer;
}

/* Sums by stack how many of the body's calls were made under it. Stack 0 has them all. */
static struct tally *weigh_stacks(const struct loop *loop, const struct repeats *repeats)
{
    static const struct tally_type sums = {.size = sizeof(int64_t)};
    struct tally *weights = tally_new(&sums, SIZE_MAX, 1);

    tally_at(weights, 0, TALLY_KEY(0));
    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        stack_id stack = stack_of(repeats, repeat);

        if (!loop->body[i] || !stack || repeat->thread != loop->anchor->thread)
            continue;
        for (; stack; stack = caller_of(repeats, stack))
            *(int64_t *)tally_at(weights, 0, TALLY_KEY(stack)) += repeat->calls;
        *(int64_t *)tally_at(weights, 0, TALLY_KEY(0)) += repeat->calls;
    }
    tally_finish(weights);
    return weights;
}

static double share_under(const struct tally *weights, stack_id stack)
{
    const int64_t *weight = tally_find(weights, TALLY_KEY(stack));

    return weight ? percent_of(*weight, *(int64_t *)tally_find(weights, TALLY_KEY(0))) : 0;
}

/* A rare call is the step's own if it comes from one of the step's main parts, as a recompiled
 * model's kernels do. Evaluation branches off above those, or from a hook that does little. */
static enum membership membership_of(const struct repeats *repeats, const struct tally *weights,
                                     const struct repeat *repeat)
{
    stack_id stack = stack_of(repeats, repeat);

    if (!stack)
        return UNKNOWN;
    while (stack && !share_under(weights, stack))
        stack = caller_of(repeats, stack);

    double share = share_under(weights, stack);
    return repeats->roles->by_stack[stack].model ||
                   (share >= MAIN_PART_LEAST_PERCENT && share <= MAIN_PART_MOST_PERCENT)
               ? MEMBER
               : FOREIGN;
}

static const struct repeat *find_head(const struct loop *loop, const struct repeats *repeats)
{
    const struct repeat *anchor = loop->anchor;

    for (guint i = 0; i < anchor->index; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        bool may_follow_anchor =
            repeat->last > anchor->last &&
            !(repeat_role(repeats, anchor)->update && stack_of(repeats, repeat));

        if (loop->body[i] && repeat->thread == anchor->thread && !may_follow_anchor)
            return repeat;
    }
    return anchor;
}

/* The head's frame in the function that holds the loop: the outermost that not all calls share. */
static stack_id first_statement(const struct loop *loop, const struct repeats *repeats,
                                const struct tally *weights)
{
    stack_id stack = stack_of(repeats, find_head(loop, repeats));

    while (stack && (repeats->roles->by_stack[stack].model ||
                     share_under(weights, caller_of(repeats, stack)) < 100))
        stack = caller_of(repeats, stack);
    return stack;
}

static void close_step(struct cutter *cutter, enum step_kind kind)
{
    struct step step = {cutter->step.first, cutter->step.last - cutter->step.first,
                        cutter->steps->len, .kind = kind};

    if (cutter->is_open && cutter->has_anchor) {
        cutter->is_full = cutter->steps->len == cutter->limit;
        if (!cutter->is_full) {
            g_array_append_val(cutter->steps, step);
            g_array_append_val(cutter->rooms, cutter->room);
        }
    }
    cutter->is_open = cutter->has_anchor = false;
}

static void open_step(struct cutter *cutter, const struct occurrence *first)
{
    int64_t previous_end = MIN(cutter->step.last, first->start);
    bool follows = cutter->is_open;

    close_step(cutter, STEP_TYPICAL);
    if (follows)
        stats_add(&cutter->leads, first->start - previous_end);
    cutter->room = follows ? 0 : first->start - previous_end;
    cutter->step.first = follows ? cutter->step.last : MAX(first->start, cutter->step.last);
    cutter->step.last = cutter->step.first;
    cutter->thread = first->thread;
    cutter->is_open = true;
}

/* Returns whether that broke off a step before its anchor, so that the rest must stand for it. */
static bool end_interlude(struct cutter *cutter)
{
    bool is_pause = interlude_is_pause(cutter->foreign, (struct interlude){0});
    bool broke_off = is_pause && cutter->is_open && !cutter->has_anchor;

    if (is_pause)
        close_step(cutter, STEP_TYPICAL);
    cutter->step.last = MAX(cutter->step.last, cutter->foreign_end);
    cutter->foreign = (struct interlude){0};
    return broke_off;
}

static void follow_windows(struct cutter *cutter, int64_t time)
{
    if (time < cutter->window_end)
        return;

    const struct interval *window = intervals_find(cutter->repeats->process->windows, time);
    close_step(cutter, STEP_PARTIAL);
    cutter->window_end = window ? window->last : INT64_MAX;
    cutter->step.last = MAX(cutter->step.last, window ? window->first : 0);
}

/* An iteration that compiles has other stacks than the rest. Its first call from the anchor's
 * statement then stands in for the anchor. */
static bool stands_in(struct cutter *cutter, const struct repeat *repeat)
{
    bool enters = cutter->in_statement[repeat->index] && !cutter->was_in_statement;

    cutter->was_in_statement = cutter->in_statement[repeat->index];
    if (enters || !cutter->was_in_statement)
        cutter->has_stand_in = enters && !cutter->loop->body[repeat->index];
    return enters && cutter->has_stand_in;
}

static bool cut(const struct occurrence *occurrence, void *data)
{
    struct cutter *cutter = data;
    const struct repeat *repeat = occurrence->repeat;
    bool is_anchor = repeat == cutter->loop->anchor && !occurrence->continues;
    bool can_begin = is_anchor || (repeat == cutter->head && !occurrence->continues);
    enum membership membership = cutter->membership[repeat->index];

    if (!can_begin && (occurrence->thread != cutter->thread || membership == UNKNOWN))
        return true;
    if (membership == FOREIGN) {
        cutter->foreign.launches += !occurrence->waits;
        add_saturating(&cutter->foreign.bytes, occurrence->bytes);
        cutter->foreign_end = occurrence->end;
        return true;
    }

    bool is_stand_in = stands_in(cutter, repeat);
    if (cutter->has_stand_in)
        can_begin = is_anchor = is_stand_in;
    follow_windows(cutter, occurrence->start);
    if (end_interlude(cutter) || (can_begin && (cutter->has_anchor || !cutter->is_open)))
        open_step(cutter, occurrence);
    cutter->step.last = MAX(cutter->step.last, occurrence->end);
    cutter->has_anchor |= is_anchor;
    return !cutter->is_full;
}

static void add_leads(const struct cutter *cutter)
{
    int64_t usual = (int64_t)stats_quantile(&cutter->leads, 0.5);

    for (guint i = 0; i < cutter->steps->len; i++) {
        struct step *step = &g_array_index(cutter->steps, struct step, i);
        int64_t lead = MIN(usual, g_array_index(cutter->rooms, int64_t, i));

        step->start -= lead;
        step->host_ns += lead;
    }
}

GArray *loop_cut(const struct loop *loop, const struct repeats *repeats, size_t limit)
{
    const struct process *process = repeats->process;
    g_autoptr(Tally) weights = weigh_stacks(loop, repeats);
    g_autofree uint8_t *membership = g_new(uint8_t, repeats->all->len);
    g_autofree bool *in_statement = g_new(bool, repeats->all->len);
    stack_id statement = first_statement(loop, repeats, weights);
    bool has_stand_ins = !repeat_role(repeats, loop->anchor)->update && statement &&
                         is_under(repeats, loop->anchor, statement) &&
                         share_under(weights, statement) <= MAIN_PART_MOST_PERCENT;
    g_autoptr(GArray) rooms = g_array_new(FALSE, FALSE, sizeof(int64_t));
    struct cutter cutter = {
        .repeats = repeats,
        .loop = loop,
        .head = find_head(loop, repeats),
        .membership = membership,
        .in_statement = in_statement,
        .steps = g_array_new(FALSE, FALSE, sizeof(struct step)),
        .limit = limit,
        .step.last = process->start,
        .thread = loop->anchor->thread,
        .rooms = rooms,
    };

    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        membership[i] = loop->body[i] ? MEMBER : membership_of(repeats, weights, repeat);
        in_statement[i] = has_stand_ins && is_under(repeats, repeat, statement);
    }
    repeats_replay(repeats, cut, &cutter);

    bool was_cut_short = process->state != PROCESS_EXITED || cutter.window_end < process->end;
    close_step(&cutter, was_cut_short ? STEP_PARTIAL : STEP_TYPICAL);
    add_leads(&cutter);
    stats_clear(&cutter.leads);
    return cutter.steps;
}

struct loop_summary loop_summarise(const struct loop *loop, const struct repeats *repeats)
{
    const struct role *role = repeat_role(repeats, loop->anchor);
    struct loop_summary summary = {LOOP_TRAINING, MAX(role->update, 0), loop->anchor->count,
                                   loop->gpu_ns};

    if (role->update)
        return summary;

    g_autoptr(Tally) weights = weigh_stacks(loop, repeats);
    summary.kind = role->in_generation && loop->calls_model ? LOOP_GENERATION : LOOP_OTHER;
    summary.stack = first_statement(loop, repeats, weights);
    return summary;
}
