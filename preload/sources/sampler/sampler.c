#include "sampler.h"

#include <pthread.h>
#include <string.h>

#include "environment.h"
#include "own_thread.h"
#include "pace.h"
#include "send.h"
#include "stack/python/tasks.h"
#include "stack/stack.h"

#define NOTABLE_DELAY (MILLISECONDS / 2)
#define LONG_OVERSLEEP (10 * MILLISECONDS)
#define STATES_MISSING                                                                            \
    "Host samples do not say what a blocked thread waits for, because /proc/self/task/*/syscall " \
    "cannot be read here."

struct sampler {
    struct thread *self;
    uint64_t ticks; /* when this round began, for records */
    int64_t now, due;
    int64_t last_activity; /* when a sampled thread was last seen to have run */
    bool reads_python, has_read_interpreter, has_noted_states;
    struct interpreter_sample interpreter;
    struct sampled_stack *holder;
};

static void send_sample(struct sampler *sampler, struct sampled_thread *sampled,
                        const struct sample_record *sample, uint64_t hash)
{
    if (sample->state == sampled->last.state && hash == sampled->last_hash &&
        sample->is_collecting == sampled->last.is_collecting &&
        sampled->unsent_delay < NOTABLE_DELAY)
        return;

    struct sample_record *record = send_reserve(sampler->self, RECORD_SAMPLE, sizeof *record);
    if (!record)
        return;

    struct record header = record->header;
    *record = sampled->last = *sample;
    record->header = header;
    record->thread = sampled->task.id;
    record->round = sampler->self->channel->sampling_rounds;
    record->runnable_ns = sampled->unsent_delay;
    send_commit(sampler->self, &record->header, sampler->ticks);
    sampled->last_hash = hash;
    sampled->unsent_delay = 0;
}

static const struct interpreter_sample *interpreter_now(struct sampler *sampler)
{
    if (!sampler->has_read_interpreter && sampler->reads_python && python_is_readable()) {
        sampler->interpreter = python_sample_interpreter();
        sampler->has_read_interpreter = true;
    }
    return &sampler->interpreter;
}

/* The kernel adds a wait for a core to its sum only when that is over. A thread that has just run
 * may have waited ever since it was last counted, however it looked in between. */
static void count_delay(const struct sampler *sampler, struct sampled_thread *sampled, int64_t ran,
                        bool is_waiting)
{
    int64_t now = sampler->now;
    int64_t elapsed = now - sampled->counted_at, delay = is_waiting ? now - sampled->seen_at : 0;

    if (!ran && !is_waiting)
        return;
    sampled->counted_at = now;
    if (ran && elapsed - ran > NOTABLE_DELAY / 4) {
        /* A quota stops us with the thread, whose wait may then be not quite over. */
        int64_t overslept =
            is_waiting && now - sampler->due > LONG_OVERSLEEP ? now - sampler->due : 0;

        delay = task_run_delay(&sampled->task) - sampled->delay_counted;
        delay = delay > overslept ? delay : overslept;
    }
    /* What does not fit was under way at the last look, and stays owed until there is room. */
    delay = delay < elapsed - ran ? delay : ran < elapsed ? elapsed - ran : 0;
    sampled->delay_counted += delay;
    sampled->unsent_delay += delay;
}

static enum sampled_state state_of(struct sampler *sampler, const struct sampled_thread *sampled,
                                   bool is_busy)
{
    const struct interpreter_sample *interpreter = interpreter_now(sampler);
    bool other_has_gil = interpreter->holder && interpreter->holder_pthread != sampled->pthread;
    uintptr_t futex;

    if (interpreter->holder && !other_has_gil && is_busy)
        return SAMPLED_RUNNING;

    enum sampled_state state = task_state(&sampled->task, &futex);
    if (state == SAMPLED_NOTHING) {
        if (!sampler->has_noted_states && task_cpu_time(&sampled->task) >= 0 &&
            sampled->wanted_id == sampled->task.id) {
            send_note(sampler->self, REPORT_WARNING, STATES_MISSING);
            sampler->has_noted_states = true;
        }
        return is_busy ? SAMPLED_RUNNING : SAMPLED_BLOCKED;
    }
    if (state == SAMPLED_LOCK && futex >= interpreter->gil && futex < interpreter->gil_end)
        return SAMPLED_GIL;
    /* One that waits for the GIL wakes every few milliseconds, to ask for it again. */
    if (state == SAMPLED_RUNNING && other_has_gil && !is_busy && sampled->last.state == SAMPLED_GIL)
        return SAMPLED_GIL;
    return state;
}

/* False if the sample is torn. */
static bool add_stack(struct sampler *sampler, struct sampled_stack *sampled, uintptr_t state,
                      uintptr_t pthread, uint16_t keep, uint16_t *slot)
{
    if (!python_sample_stack(sampled, state, pthread))
        return false;
    *slot = sampled->stack.depth ? stack_of_other_thread(sampler->self, &sampled->stack, keep) : 0;
    return *slot || !sampled->stack.depth;
}

static void sample_outside_cuda(struct sampler *sampler, struct sampled_thread *sampled,
                                enum sampled_state state)
{
    const struct interpreter_sample *interpreter = interpreter_now(sampler);
    bool has_gil = interpreter->holder && interpreter->holder_pthread == sampled->pthread;
    bool waits_for_holder = state == SAMPLED_GIL && interpreter->holder && !has_gil;
    uintptr_t python_state = has_gil ? interpreter->holder : sampled->python_state;
    struct sample_record sample = {.state = state,
                                   .is_collecting =
                                       interpreter->is_collecting && (has_gil || waits_for_holder)};

    if (interpreter->gil && python_state &&
        !add_stack(sampler, &sampled->python, python_state, sampled->pthread, 0, &sample.stack)) {
        sampler->self->channel->torn_samples++;
        return;
    }
    if (waits_for_holder &&
        add_stack(sampler, sampler->holder, interpreter->holder, interpreter->holder_pthread,
                  sample.stack, &sample.holder_stack))
        sample.holder_thread = task_id(sampler->self, interpreter->holder_pthread, NULL);
    send_sample(sampler, sampled, &sample,
                hash_mix(sample.stack ? sampled->python.stack.hash : 0,
                         sample.holder_stack ? sampler->holder->stack.hash : 0));
}

static void sample_thread(struct sampler *sampler, struct thread *thread)
{
    struct sampled_thread *sampled = &thread->sampled;
    int64_t cpu_time = task_cpu_time(&sampled->task), ran = cpu_time - sampled->cpu_time;
    int64_t elapsed = sampler->now - sampled->seen_at;
    enum sampled_state state = sampled->last.state;

    if (cpu_time < 0)
        return;

    bool is_active =
        ran || state == SAMPLED_NOTHING || state == SAMPLED_RUNNING || state == SAMPLED_GIL;
    if (is_active)
        sampler->last_activity = sampler->now;
    if (thread->lane->call_version % 2) {
        count_delay(sampler, sampled, ran, false);
        send_sample(sampler, sampled, &(struct sample_record){.state = SAMPLED_IN_CUDA}, 0);
    } else if (is_active) {
        state = state_of(sampler, sampled, ran > elapsed / 2);
        count_delay(sampler, sampled, ran, state == SAMPLED_RUNNING);
        sample_outside_cuda(sampler, sampled, state);
    }
    sampled->cpu_time = cpu_time;
    sampled->seen_at = sampler->now;
}

/* A lane passes from thread to thread, and none is followed outside a window. */
static void follow(struct sampler *sampler, struct sampled_thread *sampled, int32_t id)
{
    if (sampled->task.id) {
        send_sample(sampler, sampled, &(struct sample_record){.state = SAMPLED_NOTHING}, 0);
        task_close(&sampled->task);
    }
    if (!id)
        return;
    sampled->task = task_open(id);
    sampled->cpu_time = task_cpu_time(&sampled->task);
    sampled->delay_counted = task_run_delay(&sampled->task);
    sampled->seen_at = sampled->counted_at = sampler->now;
    sampled->last.state = SAMPLED_NOTHING;
}

/* Returns how many threads there are. */
static unsigned sample_round(struct sampler *sampler)
{
    struct channel *channel = sampler->self->channel;
    bool is_held = channel->holds;
    unsigned count = 0;

    sampler->ticks = thread_ticks(sampler->self);
    sampler->now = clock_ns(CLOCK_MONOTONIC);
    sampler->has_read_interpreter = false;
    for (uint32_t lane = 0, used = channel->lanes_used; lane < used && lane < CHANNEL_MAX_LANES;
         lane++) {
        struct thread *thread = session->threads[lane];
        if (!thread)
            continue;

        int32_t id = thread->sampled.wanted_id;
        id = is_held || !thread->owned || id != thread->id ? 0 : id;
        if (id != thread->sampled.task.id)
            follow(sampler, &thread->sampled, id);
        if (id)
            sample_thread(sampler, thread);
        count += id != 0;
    }
    channel->sampling_rounds += !is_held;
    return count;
}

static void check_access(struct sampler *sampler)
{
    sampler->has_noted_states = !kernel_prepare();
    if (sampler->has_noted_states)
        send_note(sampler->self, REPORT_WARNING, STATES_MISSING);
    sampler->reads_python = settings.options.stacks & STACKS_PYTHON;
    if (sampler->reads_python && !python_sample_prepare()) {
        if (python_is_readable())
            send_note(sampler->self, REPORT_WARNING,
                      "Host samples have no Python stacks, because process_vm_readv is refused "
                      "here. Allow it in the container's seccomp profile.");
        sampler->reads_python = false;
    }
}

static void *run_sampler(void *unused)
{
    static struct sampled_stack holder;
    struct sampler sampler = {.self = thread_enter(NEED_RING), .holder = &holder};
    struct pace pace = {.period = SECONDS / settings.options.sample_rate};

    if (!sampler.self)
        return unused;
    pthread_setname_np(pthread_self(), "cutrace-sample");
    check_access(&sampler);
    while (!(sampler.self->channel->holds & HOLD_FAILED)) {
        unsigned threads = sample_round(&sampler);

        sampler.due = sampler.now + pace_rest(&pace, threads,
                                              threads ? sampler.now - sampler.last_activity : 0,
                                              hash_mix(sampler.ticks, 0));
    }
    return unused;
}

COLD void sampler_add_thread(struct thread *thread)
{
    thread->sampled.pthread = (uintptr_t)pthread_self();
    thread->sampled.wanted_id = thread == current_thread ? thread->id : 0;
    thread->is_sampled = true;
    if (settings.options.sample_rate && !atomic_exchange(&session->has_sampler, true) &&
        !own_thread_start(run_sampler))
        send_note(thread, REPORT_WARNING,
                  "There are no host samples, because no thread could be started to take them. "
                  "Raise `ulimit -u`.");
}
