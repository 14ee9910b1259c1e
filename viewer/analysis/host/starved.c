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

/* The launching threads' waits for a core, as far as they concern one device. */
struct delays {
    const struct sample *sample; /* the latest row, and how much of its wait has been charged */
    int64_t spent_ns;
    int64_t fed_since;    /* the end of the last starvation, or 0 */
    int64_t lost_lead_ns; /* waits that the GPU's queue hid, and that are not yet charged */
};

struct starvation_divider {
    const struct host_samples *samples;
    struct tally *precedents; /* const struct sample *, by launch and length */
    struct delays *delays;    /* by device */
    GArray *parts;

    const char *range_name; /* the last that was looked up */
    struct host_activity range_activity;

    /* Of the starvation in hand. */
    const struct work *after;
    struct interval time;
    GArray *stretches;
    guint next;
    double runnable_share;
    int64_t samples_in_cuda; /* that no part has counted yet */
    bool started_workers;
};

struct starvation_divider *starvation_divider_new(const struct host_samples *samples)
{
    static const struct tally_type pointers = {.size = sizeof(const struct sample *)};
    struct starvation_divider *divider = g_new0(struct starvation_divider, 1);

    divider->samples = samples;
    divider->precedents = tally_new(&pointers, TALLY_CAP, 1);
    divider->delays = g_new0(struct delays, samples->run->devices->len);
    divider->parts = g_array_new(FALSE, FALSE, sizeof(struct starved_part));
    divider->stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    return divider;
}

void starvation_divider_free(struct starvation_divider *divider)
{
    tally_free(divider->precedents);
    g_free(divider->delays);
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
static int64_t spend_delay(struct delays *delays, const struct sample *sample, int64_t most)
{
    if (delays->sample != sample)
        delays->spent_ns = 0;
    delays->sample = sample;

    int64_t ns = MIN(most, sample->runnable_ns - delays->spent_ns);
    delays->spent_ns += ns;
    return ns;
}

/* The part of a row's wait for a core that does not fit into the rest of the row. */
static int64_t least_delay_within(const struct sample *sample, struct interval time)
{
    int64_t rest_ns = sample->end - sample->start - interval_length(time);

    return CLAMP(sample->runnable_ns - rest_ns, 0, interval_length(time));
}

/* Waits for a core while the GPU still had work used up the host's lead, and so exposed code that
 * would have been hidden. Time spent inside CUDA shows that there was lead to spare. */
static int64_t spend_lost_lead(struct delays *delays, const struct thread_samples *const *threads,
                               const struct starvation *whole, int64_t most)
{
    struct interval fed = {delays->fed_since, whole->time.first};
    int64_t lost_ns = delays->lost_lead_ns;

    delays->fed_since = whole->time.last;
    delays->lost_lead_ns = 0;
    if (whole->blocked_in || !fed.first)
        return 0;
    for (struct interval time = fed; time.first < fed.last;
         time = (struct interval){time.last, fed.last}) {
        const struct sample *sample = choose_sample(threads, &time);

        if (sample && sample->state == SAMPLE_IN_CUDA)
            lost_ns = MAX(lost_ns - interval_length(time), 0);
        else if (sample)
            lost_ns += least_delay_within(sample, time);
    }
    delays->lost_lead_ns = MAX(lost_ns - most, 0);
    return MIN(lost_ns, most);
}

/* A row with no sample in the wait says nothing of it, and nor does one in CUDA, since calls are
 * known exactly. Their time goes to a neighbour. Returns how much of the wait was for a core. */
static int64_t find_stretches(struct starvation_divider *divider,
                              const struct thread_samples *const *threads)
{
    struct interval whole = divider->time;
    GArray *stretches = divider->stretches;
    int64_t from = whole.first, runnable_ns = 0;

    for (struct interval time = whole; time.first < whole.last;
         time = (struct interval){time.last, whole.last}) {
        const struct sample *sample = choose_sample(threads, &time);

        if (sample)
            runnable_ns += spend_delay(&divider->delays[divider->after->device], sample,
                                       interval_length(time));
        if (sample && sample->state == SAMPLE_IN_CUDA) {
            divider->samples_in_cuda += sample_count_within(sample, time);
            continue;
        }
        if (sample && sample->state && !sample_count_within(sample, whole))
            continue;

        struct stretch stretch = {
            sample, {from, time.last}, sample ? sample_count_within(sample, time) : 0};
        g_array_append_val(stretches, stretch);
        from = time.last;
    }
    if (stretches->len)
        g_array_index(stretches, struct stretch, stretches->len - 1).time.last = whole.last;
    return runnable_ns;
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
    divider->samples_in_cuda = 0;
    divider->started_workers = false;
    g_array_set_size(divider->stretches, 0);

    int64_t length = interval_length(whole->time), runnable_ns = find_stretches(divider, threads);
    runnable_ns +=
        spend_lost_lead(&divider->delays[after->device], threads, whole, length - runnable_ns);
    divider->runnable_share = (double)runnable_ns / (double)length;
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
    const struct host_span *call = piece->open[HOST_CALL];
    bool is_seen = stretch->sample && !call;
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
    /* The wait for a first batch is the rest of starting the workers, and more would not help. */
    if (part.activity.detail == DETAIL_WORKERS && divider->started_workers)
        part.activity.detail = DETAIL_STARTING_WORKERS;
    divider->started_workers |= part.activity.detail == DETAIL_STARTING_WORKERS;

    /* A call that waited for the GPU has nothing left to do but to get a core and return. */
    bool is_returning =
        call && piece->whole->blocked_in && call->start == piece->whole->blocked_in->start;
    if (!call || is_returning) {
        int64_t *uncounted = call ? &divider->samples_in_cuda : &stretch->sample_count;

        part.runnable_ns = MIN((int64_t)(divider->runnable_share * (double)ns), ns);
        part.sample_count = *uncounted;
        *uncounted = 0;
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
