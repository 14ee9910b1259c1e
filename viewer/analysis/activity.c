#include "analysis/activity.h"

#include "base/order.h"
#include "base/tally.h"
#include "tracefile/range_name.h"

#define MILLISECOND INT64_C(1000000)

/* A collector writes a checkpoint every five seconds, even if nothing happens. */
#define DEAD_AFTER (15000 * MILLISECOND)

/* If anything does, it writes one every 250 ms. */
#define CHECKPOINT_DUE (750 * MILLISECOND)

/* An open window trails the checkpoint only while the collector is behind. */
#define WINDOW_LAG (200 * MILLISECOND)

/* Polls are counted between checkpoints, so the last of them may seem later than a call after it.
 */
#define POLLING_WITHIN (1000 * MILLISECOND)

/* Samples are written every two seconds. A thread whose last is older has ended. */
#define SAMPLES_DUE (3000 * MILLISECOND)

struct latest {
    struct call_row call;
    struct poll_row poll;
    struct sample_row sample;
};

int64_t run_now(const struct run *run)
{
    return g_get_real_time() * 1000 - run->origin;
}

bool process_is_alive(const struct run *run, const struct process *process)
{
    return process->state == PROCESS_RUNNING ||
           (process->state == PROCESS_CUT && process->row.source == SOURCE_RECORDED &&
            !g_str_equal(run_text(run, process->row.host), g_get_host_name()) &&
            run_now(run) - DEAD_AFTER < process->end);
}

bool process_is_recording(const struct process *process)
{
    if (!process->windows->len)
        return true;

    struct interval last =
        g_array_index(process->windows, struct interval, process->windows->len - 1);
    int64_t lag = process->checkpoint.start - last.last;
    return lag <= 0 || (lag < WINDOW_LAG && last.first < last.last);
}

const char *process_state_name(const struct run *run, const struct process *process)
{
    if (process_is_alive(run, process))
        return process_is_recording(process) ? "running" : "paused";
    if (process->state == PROCESS_CUT)
        return "unknown";
    return process->state == PROCESS_EXITED ? "exited" : "killed";
}

const char *thread_state_name(enum thread_state state)
{
    static const char *const names[] = {"in", "polling", "after"};

    return names[state];
}

char *thread_range_name(const struct run *run, const struct thread_activity *thread)
{
    if (!thread->range)
        return NULL;

    GString *name = g_string_new(NULL);
    range_name_expand(run->catalog, thread->range, name);
    return g_string_free(name, FALSE);
}

static void keep_later(void *into, const void *from)
{
    struct latest *kept = into;
    const struct latest *other = from;

    if (other->call.name && other->call.start >= kept->call.start)
        kept->call = other->call;
    if (other->poll.name && other->poll.start >= kept->poll.start)
        kept->poll = other->poll;
    if (other->sample.state && other->sample.start >= kept->sample.start)
        kept->sample = other->sample;
}

/* Rows are grouped by thread, so only the last of each group is looked up. */
static void note_latest(const struct batch *batch, void *tally)
{
    struct latest latest = {0};

    if (batch->table == TABLE_SAMPLE) {
        for (const struct sample_row *row = batch->sample; row < batch->sample + batch->count;
             row++)
            keep_later(
                tally_at(tally, batch->worker, TALLY_KEY(batch->process->index, row->thread)),
                &(struct latest){.sample = *row});
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        bool is_call = batch->table == TABLE_CALL;
        int64_t thread = is_call ? batch->call[i].thread : batch->poll[i].thread;

        if (!is_call && poll_is_wait(&batch->poll[i]))
            continue;
        if (!is_call)
            latest.poll = batch->poll[i];
        else if (batch->call[i].start >= latest.call.start)
            latest.call = batch->call[i];
        if (is_call && i + 1 < batch->count && batch->call[i + 1].thread == thread)
            continue;
        keep_later(tally_at(tally, batch->worker, TALLY_KEY(batch->process->index, thread)),
                   &latest);
        latest = (struct latest){0};
    }
}

static const struct range_row *innermost_open_range(const struct process *process, int64_t thread)
{
    const struct range_row *innermost = NULL;

    for (guint i = 0; i < process->open_ranges->len; i++) {
        const struct range_row *range = &g_array_index(process->open_ranges, struct range_row, i);
        if (range->thread == thread && range->style != RANGE_STEP &&
            (!innermost || range->start >= innermost->start))
            innermost = range;
    }
    return innermost;
}

static const struct call_row *open_call_of(const struct process *process, int64_t thread)
{
    for (guint i = 0; i < process->open_calls->len; i++)
        if (g_array_index(process->open_calls, struct call_row, i).thread == thread)
            return &g_array_index(process->open_calls, struct call_row, i);
    return NULL;
}

/* Any change is written at once, so after a silence the last checkpoint still holds. */
static int64_t known_until(const struct run *run, const struct process *process)
{
    int64_t now = run_now(run);

    return process_is_alive(run, process) && now - CHECKPOINT_DUE > process->end ? now
                                                                                 : process->end;
}

static struct thread_activity describe(const struct run *run, const struct process *process,
                                       int64_t thread, const struct latest *latest)
{
    const struct call_row *open = open_call_of(process, thread);
    struct thread_activity activity = {
        .process = process,
        .state = open ? THREAD_IN_CALL : THREAD_AFTER_CALL,
        .call = open ? *open : latest->call,
        .range = innermost_open_range(process, thread),
    };
    int64_t since = activity.call.start + (open ? 0 : activity.call.duration);

    activity.for_ns = MAX(known_until(run, process) - since, 0);
    if (!open && latest->poll.name && latest->poll.start >= since &&
        latest->poll.start + latest->poll.duration + POLLING_WITHIN >= process->end) {
        activity.state = THREAD_POLLING;
        activity.poll = latest->poll.name;
    }
    /* A sample has the time at which its round began, which can be just before the call ended. */
    if (!open && process->state != PROCESS_EXITED &&
        latest->sample.start + latest->sample.duration / 2 >= since &&
        latest->sample.state != SAMPLE_IN_CUDA &&
        latest->sample.start + latest->sample.duration + SAMPLES_DUE >= process->end)
        activity.sample = latest->sample;
    return activity;
}

static int by_process_and_thread(const void *left, const void *right)
{
    const struct thread_activity *a = left, *b = right;

    if (a->process != b->process)
        return a->process->index < b->process->index ? -1 : 1;
    return compare_int64(a->call.thread, b->call.thread);
}

GArray *threads_activity(struct run *run, bool with_silent)
{
    static const struct tally_type of_latest = {.size = sizeof(struct latest), .merge = keep_later};
    g_autoptr(Tally) tally = tally_new(&of_latest, TALLY_CAP, run->workers);
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct thread_activity));

    /* First, so that the threads which are in a call have rows however many others there were. */
    for (guint i = 0; i < run->processes->len; i++) {
        const GArray *open = run_process(run, i)->open_calls;
        for (guint j = 0; j < open->len; j++)
            tally_at(tally, 0, TALLY_KEY(i, g_array_index(open, struct call_row, j).thread));
    }
    run_scan(run, &(struct query){.events = CALL_EVENTS | POLL_EVENTS | SAMPLE_EVENTS}, note_latest,
             tally);

    for (size_t row = tally_finish(tally); row-- > 0;) {
        const struct tally_key *key = tally_key(tally, row);
        if (!key) {
            run_warn(run, "there were too many threads to follow them all");
            continue;
        }

        struct thread_activity activity = describe(run, run_process(run, key->part[0].number),
                                                   key->part[1].number, tally_value(tally, row));
        activity.call.thread = key->part[1].number;
        if (activity.call.name || (with_silent && activity.sample.state))
            g_array_append_val(threads, activity);
    }
    g_array_sort(threads, by_process_and_thread);
    return threads;
}
