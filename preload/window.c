#include "window.h"

#include "environment.h"
#include "options/trigger.h"
#include "send.h"
#include "sources/cupti/source.h"

static struct {
    const char *step_range, *step_function, *capture_range;
    bool has_step_calls, step_calls[CALLS];
    bool capture_by_profiler_api;
} triggers;

/* The thread that is inside the Python function that marks steps, if one is. */
static _Atomic(struct thread *) stepping_thread;

static void find_triggers(const struct options *options)
{
    const char *step = options->step, *capture = options->capture_range;

    /* Without the prefix, "*" or "c*" would be taken to mean calls rather than ranges. */
    for (enum call_id id = 0; id < CALLS && strncmp(step, "cu", 2) == 0; id++)
        triggers.has_step_calls |= triggers.step_calls[id] =
            trigger_matches(step, call_name(id), "");
    if (strncmp(step, STEP_PYTHON_PREFIX, strlen(STEP_PYTHON_PREFIX)) == 0)
        triggers.step_function = step + strlen(STEP_PYTHON_PREFIX);
    else if (*step && !triggers.has_step_calls)
        triggers.step_range = step;

    triggers.capture_by_profiler_api = strcmp(capture, CAPTURE_BY_PROFILER_API) == 0;
    if (*capture && !triggers.capture_by_profiler_api)
        triggers.capture_range = capture;
}

bool window_awaits_first_step(void)
{
    return (triggers.has_step_calls || triggers.step_function) && !session->steps_begun;
}

static void choose_watched_calls(void)
{
    for (enum call_id id = 0; id < CALLS; id++)
        session->watched[id] = call_specs[id].role >= ROLE_ALLOCATE || triggers.step_calls[id] ||
                               triggers.step_function || window_awaits_first_step();
}

void window_prepare(struct channel *channel)
{
    const struct options *options = &settings.options;

    find_triggers(options);
    choose_watched_calls();
    session->has_call_triggers =
        triggers.has_step_calls || triggers.step_function || triggers.capture_by_profiler_api;
    channel->holds = (options->schedule.active ? HOLD_SCHEDULE : 0) |
                     (*options->capture_range ? HOLD_CAPTURE : 0);
}

static void set_hold(struct thread *thread, enum hold hold, bool held)
{
    _Atomic uint32_t *holds = &thread->channel->holds;

    if (!!(*holds & hold) == held)
        return;
    if (held) {
        cupti_keep_activity_on();
        *holds |= hold;
    } else if (atomic_fetch_and(holds, ~hold) == hold) {
        cupti_ensure_activity();
    }

    struct hold_record *record = send_reserve_closing(thread, RECORD_HOLD, sizeof *record);
    if (record) {
        record->hold = hold;
        record->held = held;
        send_commit(thread, &record->header, thread_ticks(thread));
    } else {
        send_count_drop_anywhere();
    }
}

static void send_step(struct thread *thread, int64_t number)
{
    struct step_record *record = send_reserve(thread, RECORD_STEP, sizeof *record);

    if (record) {
        record->number = number;
        send_commit(thread, &record->header, thread_ticks(thread));
    } else {
        send_count_drop();
    }
}

static void begin_step(struct thread *thread)
{
    const struct schedule *schedule = &settings.options.schedule;
    int64_t number = session->steps_begun++;

    if (number == 0)
        choose_watched_calls();
    if (schedule->active) {
        enum step_action action = schedule_action(schedule, number);
        send_step(thread, -1);
        set_hold(thread, HOLD_SCHEDULE, action != STEP_RECORD);
        session->warming_up = action == STEP_WARM_UP;
        if (action == STEP_WARM_UP)
            cupti_ensure_activity();
    }
    send_step(thread, number);
}

static void end_step(struct thread *thread)
{
    const struct schedule *schedule = &settings.options.schedule;

    send_step(thread, -1);
    if (schedule->active && schedule_action(schedule, session->steps_begun) != STEP_RECORD)
        set_hold(thread, HOLD_SCHEDULE, true);
}

static void follow_step_function(struct thread *thread)
{
    struct thread *expected = thread;
    bool inside;

    python_walk(thread);
    if (python_entered(thread, triggers.step_function, &inside)) {
        stepping_thread = thread;
        begin_step(thread);
    } else if (!inside && atomic_compare_exchange_strong(&stepping_thread, &expected, NULL)) {
        end_step(thread);
    }
}

void window_before_call(struct thread *thread, enum call_id id)
{
    if (triggers.capture_by_profiler_api && call_specs[id].role == ROLE_PROFILER_START)
        set_hold(thread, HOLD_CAPTURE, false);
    if (triggers.step_calls[id])
        begin_step(thread);
    else if (triggers.step_function)
        follow_step_function(thread);
}

void window_profiler_stopped(struct thread *thread)
{
    if (triggers.capture_by_profiler_api)
        set_hold(thread, HOLD_CAPTURE, true);
}

static bool is_inside_step_range(const struct pushed_ranges *open)
{
    for (unsigned i = 0; i < open->count; i++)
        if (open->ranges[i].traits & TRIGGER_STEP)
            return true;
    return false;
}

unsigned window_range_opens(struct thread *thread, const char *name, const char *domain)
{
    unsigned fired = 0;

    if (triggers.capture_range && trigger_matches(triggers.capture_range, name, domain)) {
        fired |= TRIGGER_CAPTURE;
        if (session->capture_ranges_open++ == 0)
            set_hold(thread, HOLD_CAPTURE, false);
    }
    if (triggers.step_range && trigger_matches(triggers.step_range, name, domain) &&
        !is_inside_step_range(&thread->ranges)) {
        fired |= TRIGGER_STEP;
        begin_step(thread);
    } else if (triggers.step_function) {
        follow_step_function(thread);
    }
    return fired;
}

void window_range_closed(struct thread *thread, unsigned fired)
{
    if (fired & TRIGGER_STEP && triggers.step_range)
        end_step(thread);
    if (fired & TRIGGER_CAPTURE && session->capture_ranges_open > 0 &&
        --session->capture_ranges_open == 0)
        set_hold(thread, HOLD_CAPTURE, true);
}
