#include "waiter.h"

#include "deadline.h"
#include "environment.h"
#include "memory.h"
#include "tasks.h"
#include "thread.h"

enum {
    NAMED_DEPTH = 3,        /* torch.autograd.backward() waits one frame further in */
    MAX_THREADS = 512,      /* a list that is being changed can run in a circle */
    THREAD_START_DEPTH = 3, /* clone(), start_thread() and the thread's own function */
    MAX_REFUSALS = 16,      /* searches that may fail in a row before we space them out */
    REST_PER_SEARCH = 30,   /* times as long as it took */
    SLEEPS_PER_LINE = 50,
    SLEEPS_PER_WORKER = 10 * SLEEPS_PER_LINE,
};

struct candidate {
    uintptr_t state;
    int32_t id;
    uint64_t line;
};

struct thread_survey {
    struct candidates {
        unsigned count;
        struct candidate last;
    } named, blocked, about_to_block;
};

static bool was_started_by_python(struct thread *thread, const void *frame)
{
    if (!python.own_thread_state())
        return false;
    if (!unwinder_is_loaded())
        return true;

    const struct native_stack *native = native_walk(thread, frame);
    for (size_t i = 1; i <= THREAD_START_DEPTH && i <= native->depth; i++)
        if (native_traits(thread, native->slots[native->depth - i]) & FRAME_INTERPRETER)
            return true;
    return native->cut || !native->hash;
}

static COLD void decide_role(struct thread *thread, const void *frame)
{
    struct waiter_search *search = &thread->python.waiter;

    memset(search, 0, offsetof(struct waiter_search, watch));
    search->pid = getpid();
    search->is_worker = thread->id != search->pid && !was_started_by_python(thread, frame);
    search->sleeps_left = SLEEPS_PER_WORKER;
    search->decided_for = thread->id;
}

/* A worker inside a custom autograd Function has a `backward` frame too, but waits for nobody. */
static bool is_known_worker(const struct thread *self, int32_t id)
{
    for (uint32_t lane = 0; lane < self->channel->lanes_used; lane++) {
        const struct thread *other = session->threads[lane];
        if (other && other->owned && other->python.waiter.decided_for == id)
            return other->python.waiter.is_worker;
    }
    return false;
}

static bool holds_gil(uintptr_t state, struct word_watch *watch)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t status;

    if (!layout->thread_status)
        return python.gil_holder() == state;
    return !watch_read(watch, state + layout->thread_status, &status) ||
           int_at((char *)&status, 0) & layout->status_active;
}

static bool is_waiter_name(const char *name)
{
    char pattern[OPTION_TEXT_SIZE];

    for (const char *list = settings.options.waiters; *(list += strspn(list, ", "));) {
        size_t length = strcspn(list, ", ");

        *(char *)mempcpy(pattern, list, length) = '\0';
        if (code_name_matches(pattern, name))
            return true;
        list += length;
    }
    return false;
}

static bool is_in_waiter_function(struct thread *thread, const struct python_stack *stack)
{
    char *name = thread->python.definitions.name;

    for (size_t i = 0; i < stack->depth; i++)
        if (code_name(&stack->frames[i], true, name) >= 0 && is_waiter_name(name))
            return true;
    return false;
}

/* Those who wait there wait for other Python code. */
static bool is_in_thread_library(struct thread *thread, const struct python_frame *frame)
{
    static const char *const places[] = {"/threading.py", "/queue.py", "/concurrent/futures/",
                                         "/multiprocessing/", "/asyncio/"};
    char *file = thread->python.definitions.file;

    if (code_file(frame, true, file) < 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (strstr(file, places[i]))
            return true;
    return false;
}

#define LINE_ENTRY(lines, line) (lines)[(line) % COUNT_OF(lines)]

/* Which of the survey's lists the thread belongs in, if any. */
static struct candidates *classify(struct thread *thread, struct candidate other,
                                   bool may_be_unnamed, struct thread_survey *survey)
{
    struct waiter_search *search = &thread->python.waiter;
    bool has_gil = holds_gil(other.state, NULL);

    if (!has_gil && is_in_waiter_function(thread, &search->top_frames))
        return &survey->named;
    if (!may_be_unnamed || survey->named.count)
        return NULL;
    if (!has_gil && LINE_ENTRY(search->waiting_lines, other.line) == other.line)
        return &survey->blocked;
    if (is_in_thread_library(thread, &search->top_frames.frames[0]))
        return NULL;

    enum task_activity activity = task_activity(thread, other.id);
    /* It may have moved on, to block somewhere else. */
    if (activity == TASK_BLOCKED && python_walk_other(&search->top_frames, other.state, 1, NULL) &&
        search->top_frames.frames[0].id == other.line) {
        LINE_ENTRY(search->waiting_lines, other.line) = other.line;
        return &survey->blocked;
    }
    if (activity == TASK_RUNNING && !has_gil &&
        LINE_ENTRY(search->busy_lines, other.line) != other.line)
        return &survey->about_to_block;
    return NULL;
}

static int32_t id_of(const struct thread *self, uintptr_t state, struct word_watch *watch)
{
    uintptr_t pthread;

    return watch_read(watch, state + python.layout.thread_id, &pthread)
               ? task_id(self, pthread, watch)
               : 0;
}

static struct thread_survey survey_threads(struct thread *thread, bool may_be_unnamed)
{
    struct python_stack *top_frames = &thread->python.waiter.top_frames;
    uintptr_t interpreter = python.is_finalizing() ? 0 : python.main_interpreter();
    uintptr_t state = interpreter ? python.first_thread_state(interpreter) : 0;
    struct thread_survey survey = {0};

    for (size_t seen = 0; state && seen < MAX_THREADS; seen++) {
        struct candidate other = {.state = state, .id = id_of(thread, state, NULL)};

        if (other.id > 0 && !is_known_worker(thread, other.id) &&
            python_walk_other(top_frames, state, NAMED_DEPTH, NULL)) {
            other.line = top_frames->frames[0].id;

            struct candidates *list = classify(thread, other, may_be_unnamed, &survey);
            if (list)
                *list = (struct candidates){list->count + 1, other};
        }
        if (!peek(state + python.layout.thread_next, &state, sizeof state))
            break;
    }
    return survey;
}

/* A worker can wake before the thread that woke it has blocked. Each line gets one chance to show
 * that it is such a place. */
static struct thread_survey survey_until_settled(struct thread *thread, bool may_be_unnamed)
{
    struct waiter_search *search = &thread->python.waiter;

    for (unsigned sleeps = 0;; sleeps++, search->sleeps_left--) {
        struct thread_survey survey = survey_threads(thread, may_be_unnamed);
        uint64_t line = survey.about_to_block.last.line;

        if (survey.named.count || survey.blocked.count > 1 || !line || !search->sleeps_left)
            return survey;
        if (sleeps == SLEEPS_PER_LINE) {
            LINE_ENTRY(search->busy_lines, line) = line;
            return survey;
        }
        sleep_briefly(deadline_in(SECONDS));
    }
}

static bool adopt(struct thread *thread, struct candidate waiter)
{
    struct waiter_search *search = &thread->python.waiter;
    struct word_watch *watch = &search->watch;

    watch_clear(watch);
    holds_gil(waiter.state, watch);
    return id_of(thread, waiter.state, watch) == waiter.id &&
           python_walk_other(&search->stack, waiter.state, STACK_MAX_PYTHON, watch) &&
           search->stack.frames[0].id == waiter.line && watch_holds(watch, search->pid);
}

static COLD void search_for_waiter(struct thread *thread, bool gives_work)
{
    struct waiter_search *search = &thread->python.waiter;
    struct backoff *backoff = &search->backoffs[gives_work];
    unsigned sleeps_left = search->sleeps_left;
    /* The thread's own clock, since the time that it is not running costs nothing. */
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct thread_survey survey = survey_until_settled(thread, gives_work);
    int64_t cost =
        (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / (1 + sleeps_left - search->sleeps_left);
    const struct candidates *list = survey.named.count ? &survey.named : &survey.blocked;
    bool found =
        list->count == 1 && (list->last.state == search->state || adopt(thread, list->last));

    search->state = found ? list->last.state : 0;
    search->id = list->last.id;
    search->is_named = survey.named.count;
    search->expires = clock_ns(CLOCK_MONOTONIC) + REST_PER_SEARCH * cost;
    backoff->misses = found ? 0 : backoff->misses + 1;
    backoff->until = backoff->misses > MAX_REFUSALS ? search->expires : 0;
}

static bool still_waits(struct waiter_search *search)
{
    return watch_holds(&search->watch, search->pid) &&
           (python.layout.thread_status || !search->is_named || !holds_gil(search->state, NULL));
}

const struct python_stack *python_find_waiter(struct thread *thread, const void *frame, int32_t *id)
{
    struct waiter_search *search = &thread->python.waiter;

    if (unlikely(search->decided_for != thread->id))
        decide_role(thread, frame);
    if (!search->is_worker)
        return NULL;

    bool gives_work = call_gives_gpu_work(thread->call.id);
    int64_t now = clock_ns(CLOCK_MONOTONIC);

    if (search->state && !still_waits(search))
        search->state = 0;
    if (search->state && !search->is_named && !gives_work)
        return NULL;
    if (now >= (search->state ? search->expires : search->backoffs[gives_work].until))
        search_for_waiter(thread, gives_work);
    *id = search->id;
    return search->state ? &search->stack : NULL;
}
