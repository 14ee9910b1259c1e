#include "analysis/sweep/private.h"

/* What is running, as a set. */
enum device_activity {
    COMPUTING = 1 << 0,
    IN_CUSTOM_COLLECTIVE = 1 << 1,
    IN_NCCL = 1 << 2,
    COPYING_WITHIN = 1 << 3,
    TRANSFERRING = 1 << 4,
    MIGRATING = 1 << 5,
    ACTIVITY_SETS = 1 << 6,

    COPYING = COPYING_WITHIN | TRANSFERRING | MIGRATING,
    IN_COLLECTIVE = IN_CUSTOM_COLLECTIVE | IN_NCCL,
    IN_KERNEL = COMPUTING | IN_COLLECTIVE,
    NOT_NCCL_KERNEL = COMPUTING | IN_CUSTOM_COLLECTIVE,
};

enum {
    /* Deeper than a launch queue: work that follows this many collectives was not waiting for the
     * first of them. */
    MAX_EXPOSURES = 8192,

    /* Work that starts this soon after its launch began did not wait in a queue. */
    PROMPT_START_NS = 30000,
};

/* Kept out of the loop over all work, into which everything else here is inlined. */
#define RARE __attribute__((noinline))

struct running {
    struct work work;
    int64_t alone_ns;
    enum device_activity activity;
};

struct device_sweep {
    struct run *run;
    const struct sweep_observer *observer;

    int64_t now;        /* everything before it has been counted */
    int64_t busy_until; /* the latest end so far */
    int64_t unselected_until;
    int64_t last_launch_thread;
    struct work outsider; /* of those launched outside the periods, the last to end */

    struct work last_replayed;              /* the latest operation of a graph */
    int64_t idle_since_replay[IDLE_CAUSES]; /* which is the replay's, should that go on */

    struct running *running; /* the last is the first to end; if none runs, [0] ended last */
    size_t running_count, running_capacity;
    unsigned activities;
    size_t count_by_activity[ACTIVITY_SETS];

    GArray *exposures; /* struct exposure: awaiting the next work that is no collective */
    struct span_list host;

    int64_t time_by_activities[ACTIVITY_SETS];
    struct gpu_time sums;
};

static enum device_activity activity_of(const struct work *work)
{
    if (work->transfer)
        return work->transfer == TRANSFER_COPY ? TRANSFERRING : MIGRATING;
    return kernel_computes(work->class) ? COMPUTING
           : work->class == KERNEL_COPY ? COPYING_WITHIN
           : work->class == KERNEL_NCCL ? IN_NCCL
                                        : IN_CUSTOM_COLLECTIVE;
}

struct device_sweep *device_sweep_new(struct run *run, const struct sweep_observer *observer)
{
    struct device_sweep *device = g_new0(struct device_sweep, 1);

    device->run = run;
    device->observer = observer;
    device->exposures = g_array_new(FALSE, FALSE, sizeof(struct exposure));
    return device;
}

/* The first `count` exposures held up work that was launched at `launch_start`. */
RARE static void settle_exposures(struct device_sweep *device, guint count, int64_t launch_start)
{
    for (guint i = 0; i < count; i++) {
        struct exposure *exposure = &g_array_index(device->exposures, struct exposure, i);

        exposure->delaying_ns =
            MAX(exposure->time.last - MAX(exposure->time.first, launch_start), 0);
        device->sums.delaying_collective_ns += exposure->delaying_ns;
        exposure->awaited_ns =
            launch_start == INT64_MAX ? 0 : MAX(exposure->awaited_ns, exposure->delaying_ns);
        if (device->observer->exposed)
            device->observer->exposed(exposure, device->observer->data);
    }
    g_array_remove_range(device->exposures, 0, count);
}

RARE static void add_exposure(struct device_sweep *device, int64_t until)
{
    const struct running *owner = device->running;

    while (!kernel_communicates(owner->work.class))
        owner++;
    if (device->exposures->len == MAX_EXPOSURES)
        settle_exposures(device, MAX_EXPOSURES / 2, INT64_MAX);

    struct exposure exposure = {owner->work, .time = {device->now, until}};
    exposure.awaited_ns = span_list_waiting_time(&device->host, &owner->work, exposure.time);
    g_array_append_val(device->exposures, exposure);
}

/* Of those running with one of these activities, the first to end; or NULL. */
static struct running *find_running(const struct device_sweep *device, unsigned activities)
{
    for (size_t i = device->running_count; i-- > 0 && device->activities & activities;)
        if (device->running[i].activity & activities)
            return &device->running[i];
    return NULL;
}

/* The kind of transfer that the GPU is waiting for, or 0. */
static unsigned exposed_transfer(unsigned activities)
{
    if (activities & IN_COLLECTIVE && !(activities & COMPUTING))
        return 0;
    return activities & MIGRATING ?: activities & COMPUTING ? 0 : activities & TRANSFERRING;
}

static void note_waits_for_data(struct device_sweep *device, int64_t until)
{
    int64_t length = until - device->now;
    unsigned transfer = exposed_transfer(device->activities);

    if (transfer)
        device->sums.exposed_transfer_ns += length;
    if (transfer && device->running_count > 1)
        find_running(device, transfer)->alone_ns += length;
    if (device->activities & IN_COLLECTIVE && !(device->activities & COMPUTING) && length)
        add_exposure(device, until);
}

/* Something runs, and nothing starts or ends before `until`. */
static void pass_time(struct device_sweep *device, int64_t until)
{
    int64_t length = until - device->now;

    device->time_by_activities[device->activities] += length;
    if (device->running_count == 1)
        device->running[0].alone_ns += length;
    if (device->activities != COMPUTING)
        note_waits_for_data(device, until);
    device->now = until;
}

static void end_work_until(struct device_sweep *device, int64_t time)
{
    while (device->running_count) {
        const struct running *first = &device->running[device->running_count - 1];

        pass_time(device, MIN(first->work.end, time));
        if (first->work.end > time)
            return;

        if (!--device->count_by_activity[first->activity])
            device->activities &= ~first->activity;
        device->running_count--;
        if (device->observer->ran)
            device->observer->ran(&first->work, first->alone_ns, device->observer->data);
    }
}

static void start_work(struct device_sweep *device, const struct work *work)
{
    enum device_activity activity = activity_of(work);
    size_t place = device->running_count++;

    if (place == device->running_capacity) {
        device->running_capacity = 2 * place + 4;
        device->running = g_renew(struct running, device->running, device->running_capacity);
    }
    for (; place && device->running[place - 1].work.end < work->end; place--)
        device->running[place] = device->running[place - 1];
    device->running[place].work = *work;
    device->running[place].alone_ns = 0;
    device->running[place].activity = activity;
    device->count_by_activity[activity]++;
    device->activities |= activity;
    device->busy_until = MAX(device->busy_until, work->end);
    device->now = work->start;
    device->sums.count++;
    device->sums.collective_count += (activity & IN_COLLECTIVE) != 0;
}

/* Whether recording was off for a part of `gap`, between two windows. */
static bool crosses_windows(const GArray *windows, struct interval gap)
{
    const struct interval *window = (const struct interval *)windows->data;
    size_t low = 1, high = windows->len;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (window[middle].first <= gap.first)
            low = middle + 1;
        else
            high = middle;
    }
    return low < windows->len && window[low - 1].last < gap.last;
}

/* When the launch of `after` ceased to be what the GPU was waiting for. */
static int64_t launch_arrival(const struct work *after, struct interval gap)
{
    /* A copy's call may be open only because it waits for the copy. */
    bool blocked = after->kind != GPU_KERNEL && after->launch_start < gap.first;
    int64_t sent = blocked ? after->launch_start : after->launch_end;

    if (after->launch_start == LAUNCH_UNKNOWN ||
        (sent < gap.first && after->start - after->launch_start > PROMPT_START_NS))
        return gap.first;
    return CLAMP(sent + PROMPT_START_NS, gap.first, gap.last);
}

static bool continues_replay(const struct device_sweep *device, const struct work *work)
{
    const struct work *last = &device->last_replayed;

    return work->launch_class == CALL_CLASS_GRAPH_LAUNCH && last->launch_call &&
           work->launch_start == last->launch_start && work->process == last->process &&
           work->launch_thread == last->launch_thread;
}

RARE static void note_replayed(struct device_sweep *device, const struct work *work)
{
    for (enum idle_cause cause = 0; cause < IDLE_CAUSES; cause++) {
        int64_t moved = continues_replay(device, work) ? device->idle_since_replay[cause] : 0;

        device->sums.idle_by_cause[cause] -= moved;
        device->sums.idle_by_cause[IDLE_IN_GRAPH] += moved;
        device->idle_since_replay[cause] = 0;
    }
    device->last_replayed = *work;
}

static void explain_starvation(struct device_sweep *device, struct starvation *starvation)
{
    if (device->host.thinned)
        run_warn(device->run, "the host did too much during a long wait of the GPU to keep it "
                              "all: its shortest calls and ranges count as what is around them");
    device->host.thinned = false;
    span_list_explain(&device->host, device->run, starvation, device->observer);
}

static void explain_launch_wait(struct device_sweep *device, struct launch_wait *wait)
{
    if (interval_length(wait->time) >= LONG_CALL_NS)
        wait->profiler_ns = span_list_profiler_time(&device->host, wait->after, wait->time);
    device->observer->launching(wait, device->observer->data);
}

static void add_gap(struct device_sweep *device, const struct work *after)
{
    const struct work *before = &device->running->work;
    struct interval gap = {before->end, after->start};

    /* The GPU may well have been busy with work that we were not shown. */
    if (device->unselected_until > gap.first ||
        crosses_windows(run_process(device->run, after->process)->windows, gap))
        return;

    int64_t *idle = device->sums.idle_by_cause;
    int64_t launched = CLAMP(after->launch_start, gap.first, gap.last);
    int64_t arrived = continues_replay(device, after) ? launched : launch_arrival(after, gap);
    enum idle_cause rest = after->launch_start == LAUNCH_UNKNOWN ? IDLE_UNKNOWN : IDLE_QUEUED;

    device->sums.idle_ns += interval_length(gap);
    idle[IDLE_STARVED] += launched - gap.first;
    idle[IDLE_LAUNCHING] += arrived - launched;
    idle[rest] += gap.last - arrived;
    device->idle_since_replay[rest] += gap.last - arrived;

    if (launched > gap.first && device->observer->starved)
        explain_starvation(device,
                           &(struct starvation){{gap.first, launched}, before, after, NULL});
    if (arrived > launched && device->observer->launching)
        explain_launch_wait(device, &(struct launch_wait){before, after, {launched, arrived}, 0});
}

/* No call launches a migration. A kernel touched the page or, if none is running, the host did. */
RARE static void add_migration(struct device_sweep *device, struct work migration)
{
    const struct running *kernel = find_running(device, IN_KERNEL);

    migration.launch_start = migration.launch_end = migration.start;
    migration.launch_thread = device->last_launch_thread;
    if (kernel)
        migration.site = kernel->work.site;
    if (device->sums.count && migration.start > device->busy_until)
        add_gap(device, &migration);
    start_work(device, &migration);
}

static void add_work(struct device_sweep *device, const struct work *work)
{
    end_work_until(device, work->start);
    if (work->transfer == TRANSFER_MIGRATION) {
        add_migration(device, *work);
        return;
    }
    device->last_launch_thread = work->launch_thread;
    if (device->sums.count && work->start > device->busy_until)
        add_gap(device, work);
    if (device->exposures->len && !kernel_communicates(work->class))
        settle_exposures(device, device->exposures->len, work->launch_start);
    if (work->launch_class == CALL_CLASS_GRAPH_LAUNCH)
        note_replayed(device, work);
    start_work(device, work);
}

/* Work from outside the periods counts only while it shares the GPU with work from inside, since
 * that decides what is exposed and what runs alone. */
RARE static void add_unjudged_work(struct device_sweep *device, const struct work *work)
{
    if (work->selected && work->start < device->busy_until) {
        struct work beside = *work;
        beside.end = MIN(work->end, device->busy_until);
        add_work(device, &beside);
    } else if (work->selected && work->end > device->outsider.end) {
        device->outsider = *work;
    }
    device->unselected_until = MAX(device->unselected_until, work->end);
}

RARE static void add_rest_of_outsider(struct device_sweep *device, int64_t start)
{
    device->outsider.start = start;
    add_work(device, &device->outsider);
}

__attribute__((flatten)) void device_sweep_add_work(struct device_sweep *device,
                                                    const struct work *work, size_t count)
{
    for (const struct work *end = work + count; work < end; work++) {
        if (!work->selected || !work->in_period) {
            add_unjudged_work(device, work);
            continue;
        }
        add_work(device, work);
        if (device->outsider.end > work->start)
            add_rest_of_outsider(device, work->start);
        device->outsider.end = 0;
    }
}

void device_sweep_add_span(struct device_sweep *device, const struct host_span *span)
{
    /* One that ends just as the GPU falls idle may be what drained it. */
    span_list_add(&device->host, span, device->busy_until - 1);
}

/* How long at least one of `any` ran, and none of `none`. */
static int64_t time_with(const struct device_sweep *device, unsigned any, unsigned none)
{
    int64_t total = 0;

    for (unsigned set = 0; set < ACTIVITY_SETS; set++)
        total += set & any && !(set & none) ? device->time_by_activities[set] : 0;
    return total;
}

void device_sweep_finish(struct device_sweep *device, struct gpu_time *time)
{
    end_work_until(device, INT64_MAX);
    settle_exposures(device, device->exposures->len, INT64_MAX);

    *time = device->sums;
    time->busy_ns = time_with(device, IN_KERNEL | COPYING, 0);
    time->span_ns = time->busy_ns + time->idle_ns;
    time->compute_ns = time_with(device, NOT_NCCL_KERNEL, 0);
    time->communication_ns = time_with(device, IN_NCCL, 0);
    time->exposed_communication_ns = time_with(device, IN_NCCL, NOT_NCCL_KERNEL);
    time->hidden_communication_ns = time->communication_ns - time->exposed_communication_ns;
    time->custom_collective_ns = time_with(device, IN_CUSTOM_COLLECTIVE, 0);
    time->exposed_collective_ns = time_with(device, IN_COLLECTIVE, COMPUTING);
    time->copy_ns = time_with(device, COPYING, 0);
    time->exposed_copy_ns = time_with(device, COPYING, IN_KERNEL);

    span_list_clear(&device->host);
    g_array_unref(device->exposures);
    g_free(device->running);
    g_free(device);
}
