#include "analysis/host/starved.h"

#include "base/tally.h"

enum {
    LAUNCHERS = 3
};

struct stretch {
    const struct sample *sample;
    struct interval time;
    int64_t sample_count;
};

/* How much of a row's wait for a core has been laid to starvations. */
struct spent_delay {
    const struct sample *sample;
    int64_t ns;
};

struct starvation_divider {
    const struct host_samples *samples;
    struct tally *precedents;  /* const struct sample *, by launch and length */
    struct spent_delay *spent; /* by device */
    GArray *parts;

    const char *range_name; /* the last that was looked up */
    struct host_activity range_activity;

    /* Of the starvation in hand. */
    const struct work *after;
    struct interval time;
    GArray *stretches;
    guint next;
    double runnable_share;
};

struct starvation_divider *starvation_divider_new(const struct host_samples *samples)
{
    static const struct tally_type pointers = {.size = sizeof(const struct sample *)};
    struct starvation_divider *divider = g_new0(struct starvation_divider, 1);

    divider->samples = samples;
    divider->precedents = tally_new(&pointers, TALLY_CAP, 1);
    divider->spent = g_new0(struct spent_delay, samples->run->devices->len);
    divider->parts = g_array_new(FALSE, FALSE, sizeof(struct starved_part));
    divider->stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    return divider;
}

void starvation_divider_free(struct starvation_divider *divider)
{
    tally_free(divider->precedents);
    g_free(divider->spent);
    g_array_unref(divider->parts);
    g_array_unref(divider->stretches);
    g_free(divider);
}

/* A thread on a lock waits for another, as the caller of backward() and autograd's do in turn. */
static int interest_of(const struct sample *sample)
{
    if (!sample)
        return 0;
    if (sample->state == SAMPLE_LOCK && sample->activity->cause == CAUSE_CODE)
        return sample->activity->stack ? 2 : 1;
    return 3;
}

/* The row that says most about `time->first`. Shortens `time` to where that holds. */
static const struct sample *choose_sample(const struct thread_samples *const *threads,
                                          struct interval *time)
{
    const struct sample *best = NULL;

    for (size_t i = 0; i < LAUNCHERS && interest_of(best) < 3; i++) {
        guint index = threads[i] ? samples_from(threads[i], time->first) : 0;
        if (!threads[i] || index == threads[i]->samples->len)
            continue;

        const struct sample *sample = sample_at(threads[i], index);
        bool has_begun = sample->start <= time->first;
        time->last = MIN(time->last, has_begun ? sample->end : sample->start);
        if (has_begun && interest_of(sample) > interest_of(best))
            best = sample;
    }
    return best;
}

/* Where in a row the thread lacked a core is not known. The GPU ran dry, so it is taken to be here.
 */
static int64_t spend_delay(struct spent_delay *spent, const struct sample *sample, int64_t most)
{
    if (spent->sample != sample)
        *spent = (struct spent_delay){sample, 0};

    int64_t ns = MIN(most, sample->runnable_ns - spent->ns);
    spent->ns += ns;
    return ns;
}

/* A row with no sample in the wait says nothing of it, and its time goes to a neighbour. */
static void find_stretches(struct starvation_divider *divider,
                           const struct thread_samples *const *threads)
{
    struct interval whole = divider->time;
    GArray *stretches = divider->stretches;
    int64_t from = whole.first, runnable_ns = 0;

    for (struct interval time = whole; time.first < whole.last;
         time = (struct interval){time.last, whole.last}) {
        const struct sample *sample = choose_sample(threads, &time);

        if (sample)
            runnable_ns +=
                spend_delay(&divider->spent[divider->after->device], sample, interval_length(time));
        if (sample && sample->state && !sample_count_within(sample, whole))
            continue;

        struct stretch stretch = {
            sample, {from, time.last}, sample ? sample_count_within(sample, time) : 0};
        g_array_append_val(stretches, stretch);
        from = time.last;
    }
    if (stretches->len)
        g_array_index(stretches, struct stretch, stretches->len - 1).time.last = whole.last;
    divider->runnable_share = (double)runnable_ns / (double)interval_length(whole);
}

static void begin_starvation(struct starvation_divider *divider, const struct starvation *whole)
{
    const struct work *before = whole->before, *after = whole->after;
    const struct process_samples *own = &divider->samples->by_process[after->process];
    const struct site_row *site = catalog_site(divider->samples->run->catalog, after->site);
    const struct thread_samples *threads[LAUNCHERS] = {
        samples_of_thread(own, after->launch_thread),
        before->process == after->process ? samples_of_thread(own, before->launch_thread) : NULL,
        site->waiter_thread ? samples_of_thread(own, site->waiter_thread) : NULL};

    divider->after = after;
    divider->time = whole->time;
    divider->next = 0;
    g_array_set_size(divider->stretches, 0);
    find_stretches(divider, threads);
    if (!own->main) /* then there is one stretch, with no sample */
        return;

    const struct sample **precedent =
        tally_at(divider->precedents, 0,
                 TALLY_KEY(after->process, after->site, before->site,
                           g_bit_storage(interval_length(whole->time))));
    struct stretch like_the_last = {*precedent, whole->time, 0};
    if (divider->stretches->len)
        *precedent = g_array_index(divider->stretches, struct stretch, 0).sample;
    else
        g_array_append_val(divider->stretches, like_the_last);
}

static struct host_activity activity_of_open_range(struct starvation_divider *divider,
                                                   const struct host_span *range)
{
    if (!range || !range->name)
        return (struct host_activity){.cause = CAUSE_CODE};
    if (range->name != divider->range_name)
        divider->range_activity = activity_of_range(divider->range_name = range->name);
    return divider->range_activity;
}

static void add_part(struct starvation_divider *divider, const struct starved_piece *piece,
                     struct stretch *stretch, int64_t ns)
{
    bool is_seen = stretch->sample && stretch->sample->activity->cause != CAUSE_CUDA &&
                   !piece->open[HOST_CALL];
    struct starved_part part = {.ns = ns};

    if (is_seen) {
        part.sample = stretch->sample;
        part.activity = *stretch->sample->activity;
        part.is_exact = !stretch->sample->state;
    }
    if (part.activity.cause == CAUSE_CODE) {
        struct host_activity named = activity_of_open_range(divider, piece->open[HOST_RANGE]);
        part.activity.cause = named.cause;
        part.activity.detail = named.detail;
        part.is_exact = named.cause != CAUSE_CODE;
    }
    if (!piece->open[HOST_CALL]) {
        part.runnable_ns = MIN((int64_t)(divider->runnable_share * (double)ns), ns);
        part.sample_count = stretch->sample_count;
        stretch->sample_count = 0;
    }
    g_array_append_val(divider->parts, part);
}

const GArray *starvation_divide(struct starvation_divider *divider,
                                const struct starved_piece *piece)
{
    const struct starvation *whole = piece->whole;

    if (divider->after != whole->after || divider->time.first != whole->time.first ||
        piece->time.first == whole->time.first)
        begin_starvation(divider, whole);
    g_array_set_size(divider->parts, 0);
    for (int64_t time = piece->time.first; time < piece->time.last;) {
        struct stretch *stretch = &g_array_index(divider->stretches, struct stretch, divider->next);
        int64_t end = MIN(stretch->time.last, piece->time.last);

        if (end > time)
            add_part(divider, piece, stretch, end - time);
        divider->next += stretch->time.last <= piece->time.last;
        time = MAX(time, end);
    }
    return divider->parts;
}
