#include "commands/top/counters.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/steps/steps.h"
#include "analysis/sweep/sweep.h"
#include "base/intervals.h"
#include "base/stats.h"
#include "cli/options.h"
#include "commands/top/top.h"
#include "output/fleet_names.h"

/* How much of a process has been counted. Times are since 1970: a run's origin may move. */
struct counted {
    int64_t launches_until, steps_until;
    int64_t dropped_count; /* in the last reading */
    bool has_ended;
};

/* One reading of one process. */
struct reading {
    struct run *run;
    const struct process *process;
    bool is_alive;
    const char *labels;
    struct counted *counted;
    int64_t settled; /* all that was launched before this is in the trace */
};

static int by_labels(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    return strverscmp(left, right);
}

struct counters *counters_new(void)
{
    struct counters *counters = g_new0(struct counters, 1);

    counters->ranks = g_tree_new_full(by_labels, NULL, g_free, g_free);
    counters->gpus = g_tree_new_full(by_labels, NULL, g_free, g_free);
    counters->processes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return counters;
}

void counters_free(struct counters *counters)
{
    g_tree_unref(counters->ranks);
    g_tree_unref(counters->gpus);
    g_hash_table_unref(counters->processes);
    g_free(counters);
}

static void *series_at(GTree *tree, const char *labels, size_t size)
{
    void *series = g_tree_lookup(tree, labels);

    if (!series)
        g_tree_insert(tree, g_strdup(labels), series = g_malloc0(size));
    return series;
}

static char *rank_labels(const struct run *run, const struct process *process, char *const *inputs)
{
    g_autofree char *name = fleet_run_name(run, process, inputs);
    GString *labels = g_string_new("run=\"");

    for (const char *at = name; *at; at++) {
        if (strchr("\\\"\n", *at))
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *at == '\n' ? 'n' : *at);
    }
    g_string_append_printf(labels, "\",rank=\"%" PRId64 "\"", fleet_rank(process));
    return g_string_free(labels, FALSE);
}

static void note_latest_launch(const struct batch *batch, void *data)
{
    int64_t *latest = (int64_t *)data + batch->worker;

    for (size_t i = 0; i < batch->count; i++)
        *latest = MAX(*latest, batch->gpu[i].launch_start);
}

/* Work is counted once all that was launched before it has finished. A record may be lost, though,
 * so it is not awaited until later work would slip out of the period. */
static int64_t find_settled(struct run *run, int64_t period_ns)
{
    const struct checkpoint_row *checkpoint = &run_process(run, 0)->checkpoint;
    int64_t written = checkpoint->start - SNAPSHOT_LAG_NS, until = checkpoint->awaited_start;

    if (!checkpoint->awaited_launches)
        return written;

    g_autofree int64_t *latest = g_new0(int64_t, run->workers);
    run_scan(run, &(struct query){.events = GPU_EVENTS}, note_latest_launch, latest);
    for (unsigned i = 0; i < run->workers; i++)
        until = MAX(until, latest[i] - period_ns / 2);
    return MIN(until, written);
}

/* The ends of a device's work. */
struct work_extent {
    struct work first;
    int64_t last_end;
};

static void note_extent(const struct work *work, int64_t alone_ns G_GNUC_UNUSED, void *extents)
{
    struct work_extent *extent = (struct work_extent *)extents + work->device;

    if (!extent->last_end || work->start < extent->first.start)
        extent->first = *work;
    extent->last_end = MAX(extent->last_end, work->end);
}

static struct breakdown *break_down_until(struct run *run, int64_t time,
                                          struct work_extent *extents)
{
    g_autoptr(GArray) period = intervals_new();
    g_autoptr(GPtrArray) periods = g_ptr_array_new();

    if (time > 0)
        g_array_append_vals(period, &(struct interval){0, time}, 1);
    g_ptr_array_add(periods, period);
    return sweep_run(run, &(struct sweep_observer){.data = extents,
                                                   .ran = extents ? note_extent : NULL,
                                                   .periods = periods});
}

static void add_growth(int64_t *total, int64_t before, int64_t now)
{
    add_saturating(total, MAX(now - before, 0));
}

/* A gap so long that the work before it is no longer in the period, and so no sweep sees it. */
static void add_long_gap(struct gpu_counters *gpu, int64_t start, const struct work *next)
{
    bool is_known = next->launch_start != LAUNCH_UNKNOWN;
    int64_t launch = MAX(start, MIN(next->launch_start, next->start));

    add_growth(&gpu->idle_ns[IDLE_STARVED], start, is_known ? launch : start);
    add_growth(&gpu->idle_ns[IDLE_UNKNOWN], is_known ? launch : start, next->start);
}

/* The difference of two sweeps of one reading has the gap between the old work and the new. */
static void count_gpu_time(struct counters *counters, const struct reading *reading)
{
    struct run *run = reading->run;
    int64_t counted = reading->counted->launches_until - run->origin;
    int64_t until = MAX(counted, reading->settled);
    g_autofree struct work_extent *extents = g_new0(struct work_extent, run->devices->len);
    g_autofree struct breakdown *old = break_down_until(run, counted, NULL);
    g_autofree struct breakdown *all = break_down_until(run, until, extents);

    for (guint i = 0; i < run->devices->len; i++) {
        const struct gpu_time *before = &old->by_device[i], *now = &all->by_device[i];

        if (!now->count)
            continue;

        g_autofree char *labels = g_strdup_printf("%s,gpu=\"%" PRId64 "\"", reading->labels,
                                                  run_device(run, i)->row.device);
        struct gpu_counters *gpu = series_at(counters->gpus, labels, sizeof *gpu);

        add_growth(&gpu->busy_ns, before->busy_ns, now->busy_ns);
        add_growth(&gpu->exposed_collective_ns, before->exposed_collective_ns,
                   now->exposed_collective_ns);
        for (enum idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
            add_growth(&gpu->idle_ns[cause], before->idle_by_cause[cause],
                       now->idle_by_cause[cause]);
        if (run->tail && !before->count && gpu->last_end && !reading->process->windows->len)
            add_long_gap(gpu, gpu->last_end - run->origin, &extents[i].first);
        gpu->last_end = MAX(gpu->last_end, run->origin + extents[i].last_end);
    }
    reading->counted->launches_until = run->origin + until;
}

/* A step is known by its middle, since the ends of an inferred one may shift between readings. */
static void count_steps(struct rank_counters *rank, const struct reading *reading)
{
    g_autoptr(Steps) steps = steps_find(reading->run, NULL, NULL);
    const struct process_steps *own = steps->by_process;
    int64_t origin = reading->run->origin;

    steps_measure(steps, reading->run, 0);
    for (guint i = 0; i < own->steps->len; i++) {
        const struct step *step = step_at(own, i);
        int64_t end = step->start + step->host_ns;
        bool may_go_on = reading->is_alive && steps->approximate && i + 1 == own->steps->len;

        if (step->kind == STEP_PARTIAL || may_go_on || end > reading->settled ||
            origin + step->start + step->host_ns / 2 < reading->counted->steps_until)
            continue;
        rank->step_count++;
        add_saturating(&rank->step_ns, step->step_ns);
        rank->last_step_ns = step->step_ns;
        reading->counted->steps_until = origin + end;
    }
}

static void note_open_calls(struct rank_counters *rank, struct run *run)
{
    g_autoptr(GArray) threads = threads_activity(run, false);

    for (guint i = 0; i < threads->len; i++) {
        const struct thread_activity *thread = &g_array_index(threads, struct thread_activity, i);

        if (thread->state == THREAD_IN_CALL)
            rank->open_call_ns = MAX(rank->open_call_ns, thread->for_ns);
    }
}

static void count_process(struct counters *counters, struct reading *reading, int64_t period_ns)
{
    struct rank_counters *rank = series_at(counters->ranks, reading->labels, sizeof *rank);
    struct counted *counted = reading->counted;

    reading->process = run_process(reading->run, 0);
    reading->is_alive = process_is_alive(reading->run, reading->process);
    reading->settled = reading->is_alive ? find_settled(reading->run, period_ns) : TRACE_MAX_TIME;

    count_gpu_time(counters, reading);
    count_steps(rank, reading);
    add_growth(&rank->dropped_count, counted->dropped_count, reading->process->dropped_count);
    counted->dropped_count = reading->process->dropped_count;
    counted->has_ended = !reading->is_alive;
    rank->alive_count += reading->is_alive;
    if (reading->is_alive)
        note_open_calls(rank, reading->run);
}

static struct counted *counted_of(struct counters *counters, const struct run *run,
                                  const struct process *process)
{
    g_autofree char *key =
        g_strdup_printf("%s %" PRId64, run_text(run, process->row.id), process->row.pid);
    struct counted *counted = g_hash_table_lookup(counters->processes, key);

    if (!counted)
        g_hash_table_insert(counters->processes, g_steal_pointer(&key),
                            counted = g_new0(struct counted, 1));
    return counted;
}

static gboolean forget_state(void *labels G_GNUC_UNUSED, void *value, void *unused G_GNUC_UNUSED)
{
    struct rank_counters *rank = value;

    rank->alive_count = rank->open_call_ns = 0;
    return FALSE;
}

void counters_update(struct counters *counters, struct run *run, char *const *inputs,
                     int64_t period_ns)
{
    g_tree_foreach(counters->ranks, forget_state, NULL);
    counters->alive_count = 0;
    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);

        counters->alive_count += process_is_alive(run, process);
        if (process->is_auxiliary || counted_of(counters, run, process)->has_ended)
            continue;

        /* It fails only if the filters select nothing of this process. */
        g_autoptr(Run) own = run_open_process(run, process, given_selection(), NULL);
        g_autofree char *labels = rank_labels(run, process, inputs);
        struct reading reading = {own, .labels = labels,
                                  .counted = counted_of(counters, run, process)};

        if (own)
            count_process(counters, &reading, period_ns);
    }
}
