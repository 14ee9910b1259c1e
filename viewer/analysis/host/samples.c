#include "analysis/host/samples.h"

#include <math.h>

#include "base/order.h"
#include "base/stats.h"
#include "base/units.h"

enum {
    MAX_SAMPLES = 8 << 20,
    MAX_THREADS = 1024, /* of a process */
    SHORTEST_RANGE_NS = 100000,
};

struct reading {
    struct host_samples *samples;
    GMutex lock;
    int64_t left_out;
};

static void free_thread(void *data)
{
    g_array_unref(((struct thread_samples *)data)->samples);
    g_free(data);
}

const struct thread_samples *samples_of_thread(const struct process_samples *own, int64_t thread)
{
    for (guint i = own->threads->len; i-- > 0;)
        if (((const struct thread_samples *)own->threads->pdata[i])->thread == thread)
            return own->threads->pdata[i];
    return NULL;
}

static void add_sample(struct reading *reading, struct process_samples *own, int64_t id,
                       const struct sample *sample)
{
    const struct thread_samples *thread = samples_of_thread(own, id);

    if (!thread && own->threads->len < MAX_THREADS) {
        struct thread_samples fresh = {id, g_array_new(FALSE, FALSE, sizeof *sample)};
        g_ptr_array_add(own->threads, g_memdup2(&fresh, sizeof fresh));
        thread = samples_of_thread(own, id);
    }
    if (!thread || reading->samples->count == MAX_SAMPLES) {
        reading->left_out += thread != NULL;
        return;
    }
    g_array_append_vals(thread->samples, sample, 1);
    reading->samples->count++;
}

/* Finding one takes a search of the stack, so each is kept, by all that it depends on. Takes a
 * sample or a range. A sample's state is never 0, so their keys differ. */
static const struct host_activity *activity_of(struct host_samples *samples,
                                               const struct sample_row *row,
                                               const struct range_row *range)
{
    const struct run *run = samples->run;
    stack_id stack = catalog_site(run->catalog, row ? row->site : range->site)->stack;
    int64_t rest = row ? catalog_site(run->catalog, row->holder_site)->stack << 5 |
                             (row->is_collecting != 0) << 4 | row->state
                       : range->name << 5;
    struct known_activity {
        int64_t key;
        struct host_activity activity;
    } known = {.key = rest << 28 | stack};

    struct known_activity *kept = g_hash_table_lookup(samples->activities, &known.key);
    if (!kept) {
        known.activity =
            row ? activity_of_sample(run, row) : activity_of_range(run_text(run, range->name));
        if (range)
            known.activity.stack = stack;
        g_hash_table_add(samples->activities, kept = g_memdup2(&known, sizeof known));
    }
    return &kept->activity;
}

static void add_row(struct reading *reading, struct process_samples *own,
                    const struct sample_row *row)
{
    if (row->duration)
        add_sample(reading, own, row->thread,
                   &(struct sample){row->start, row->start + row->duration,
                                    CLAMP(row->runnable, 0, row->duration),
                                    activity_of(reading->samples, row, NULL), row->site,
                                    row->holder_site, CLAMP(row->count, 0, INT32_MAX), row->state});
}

static void add_range(struct reading *reading, struct process_samples *own,
                      const struct range_row *range)
{
    if (range->duration < SHORTEST_RANGE_NS || !range->name)
        return;

    const struct host_activity *activity = activity_of(reading->samples, NULL, range);
    if (activity->cause != CAUSE_CODE)
        add_sample(
            reading, own, range->thread,
            &(struct sample){range->start, range->start + range->duration, .activity = activity});
}

static void add_load(struct load_row *sum, const struct load_row *row)
{
    add_saturating(&sum->duration, row->duration);
    add_saturating(&sum->throttled, MAX(row->throttled, 0));
    add_saturating(&sum->major_faults, MAX(row->major_faults, 0));
    add_saturating(&sum->worker_time, MAX(row->worker_time, 0));
    add_saturating(&sum->worker_cpu, MAX(row->worker_cpu, 0));
    add_saturating(&sum->torn_samples, MAX(row->torn_samples, 0));
    sum->cores = MIN(sum->cores ?: row->cores, row->cores);
    sum->quota = MAX(sum->quota, row->quota);
    sum->workers = MAX(sum->workers, row->workers);
}

static void add_batch(const struct batch *batch, void *data)
{
    struct reading *reading = data;
    struct process_samples *own = &reading->samples->by_process[batch->process->index];

    g_mutex_lock(&reading->lock);
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->table == TABLE_SAMPLE)
            add_row(reading, own, &batch->sample[i]);
        else if (batch->table == TABLE_LOAD)
            add_load(&own->load, &batch->load[i]);
        else
            add_range(reading, own, &batch->range[i]);
    }
    g_mutex_unlock(&reading->lock);
}

static int compare_samples(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;

    return compare_int64(a->start, b->start) ?: compare_int64(b->end, a->end);
}

/* Of ranges that nest, the outermost stays. Returns a rank for the thread, as the main one. */
static int64_t put_in_order(GArray *samples)
{
    struct sample *all = (struct sample *)samples->data;
    int64_t with_stack = 0;
    guint kept = 0;

    g_array_sort(samples, compare_samples);
    for (guint i = 0; i < samples->len; i++) {
        if (kept && all[i].start < all[kept - 1].end)
            continue;
        with_stack += all[i].activity->stack != 0;
        all[kept++] = all[i];
    }
    g_array_set_size(samples, kept);
    return with_stack * MAX_SAMPLES + kept;
}

static int compare_threads(const void *left, const void *right)
{
    return compare_int64((*(struct thread_samples *const *)left)->thread,
                         (*(struct thread_samples *const *)right)->thread);
}

static void finish_process(struct process_samples *own)
{
    int64_t best = 0;

    g_ptr_array_sort(own->threads, compare_threads);
    for (guint i = 0; i < own->threads->len; i++) {
        const struct thread_samples *thread = own->threads->pdata[i];
        int64_t rank = put_in_order(thread->samples);

        own->main = rank > best ? thread : own->main;
        best = MAX(best, rank);
    }
}

struct host_samples *host_samples_read(struct run *run)
{
    guint count = run->processes->len;
    struct host_samples *samples = g_malloc0(sizeof *samples + count * sizeof *samples->by_process);
    struct reading reading = {.samples = samples};

    samples->run = run;
    samples->activities = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (guint i = 0; i < count; i++)
        samples->by_process[i].threads = g_ptr_array_new_with_free_func(free_thread);
    g_mutex_init(&reading.lock);
    run_scan(run, &(struct query){.context = SAMPLE_EVENTS | LOAD_EVENTS}, add_batch, &reading);
    for (guint i = 0; i < count; i++) {
        if (run_process(run, i)->row.source == SOURCE_PYTORCH)
            run_scan(run, &(struct query){.context = RANGE_EVENTS, .process = run_process(run, i)},
                     add_batch, &reading);
        finish_process(&samples->by_process[i]);
    }
    g_mutex_clear(&reading.lock);
    if (reading.left_out)
        run_warn(run,
                 "the last %s rows of host samples are too many to hold, so they explain nothing; "
                 "choose a part of the run with --from or --rank",
                 human_count(reading.left_out).text);
    return samples;
}

void host_samples_free(struct host_samples *samples)
{
    if (!samples)
        return;
    for (guint i = 0; i < samples->run->processes->len; i++)
        g_ptr_array_unref(samples->by_process[i].threads);
    g_hash_table_unref(samples->activities);
    g_free(samples);
}

guint samples_from(const struct thread_samples *thread, int64_t time)
{
    guint low = 0, high = thread->samples->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (sample_at(thread, middle)->end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int64_t count_before(const struct sample *sample, int64_t time)
{
    double passed = (double)(time - sample->start) / (double)(sample->end - sample->start);

    return (int64_t)ceil(CLAMP(passed, 0, 1) * sample->count);
}

int64_t sample_count_within(const struct sample *sample, struct interval time)
{
    return count_before(sample, time.last) - count_before(sample, time.first);
}
