#include "analysis/sweep/private.h"

enum {
    FIRST_CAPACITY = 16,
    MAX_SPANS = 1 << 16,
    MAX_NESTING = 64, /* spans of one layer that are open at once; further ones are passed over */
};

static void keep_spans(struct span_list *list, int64_t ending_after, int64_t longer_than)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++)
        if (list->spans[i].end > ending_after && span_duration(&list->spans[i]) > longer_than)
            list->spans[kept++] = list->spans[i];
    list->count = kept;
}

static void make_room(struct span_list *list, int64_t needed_from)
{
    keep_spans(list, needed_from, 0);
    if (list->count < list->capacity / 2)
        return;
    if (list->capacity < MAX_SPANS) {
        list->capacity = MAX(2 * list->capacity, FIRST_CAPACITY);
        list->spans = g_renew(struct host_span, list->spans, list->capacity);
        return;
    }
    list->thinned = true;
    for (int64_t shortest = 1; list->count >= list->capacity / 2; shortest *= 2)
        keep_spans(list, needed_from, shortest);
}

void span_list_add(struct span_list *list, const struct host_span *span, int64_t needed_from)
{
    if (span->end <= needed_from)
        return;
    if (list->count == list->capacity)
        make_room(list, needed_from);
    list->spans[list->count++] = *span;
}

void span_list_clear(struct span_list *list)
{
    g_free(list->spans);
    *list = (struct span_list){0};
}

int64_t span_list_waiting_time(const struct span_list *list, const struct work *work,
                               struct interval time)
{
    /* A waiting thread starts nothing else, so its call is among the latest. */
    for (size_t i = list->count; i-- > 0 && list->count - i <= MAX_NESTING;) {
        const struct host_span *span = &list->spans[i];

        if (span->call_class == CALL_CLASS_SYNCHRONISE && span->end >= work->end &&
            span->start < time.last && span->thread == work->launch_thread &&
            span->process == work->process)
            return time.last - MAX(span->start, time.first);
    }
    return 0;
}

int64_t span_list_profiler_time(const struct span_list *list, const struct work *work,
                                struct interval time)
{
    int64_t total = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct host_span *span = &list->spans[i];
        int64_t first = MAX(span->start, time.first), last = MIN(span->end, time.last);

        if (span->layer == HOST_PROFILER && span->process == work->process && first < last) {
            total += last - first;
            time.first = last;
        }
    }
    return total;
}

/* The threads that feed the GPU here: a data loader's or a watchdog's doings explain nothing. */
static bool launches_for_device(const struct run *run, const struct starvation *starvation,
                                const struct host_span *span)
{
    const struct work *before = starvation->before, *after = starvation->after;

    if (span->process != after->process)
        return false;
    if (span->thread == after->launch_thread ||
        (before->process == after->process && span->thread == before->launch_thread))
        return true;

    const struct site_row *site = catalog_site(run->catalog, after->site);
    return site->waiter_thread && span->thread == site->waiter_thread;
}

static const struct host_span *find_blocked_call(const struct span_list *list,
                                                 const struct run *run,
                                                 const struct starvation *starvation)
{
    int64_t dry = starvation->time.first;

    for (size_t i = 0; i < list->count && list->spans[i].start < dry; i++) {
        const struct host_span *span = &list->spans[i];
        if (span->call_class >= CALL_CLASS_SYNCHRONISE && span->end >= dry &&
            span->end <= starvation->time.last && launches_for_device(run, starvation, span))
            return span;
    }
    return NULL;
}

struct nesting {
    size_t depth;
    const struct host_span *spans[MAX_NESTING];
};

static const struct host_span *innermost_at(struct nesting *nesting, int64_t time)
{
    while (nesting->depth && nesting->spans[nesting->depth - 1]->end <= time)
        nesting->depth--;
    return nesting->depth ? nesting->spans[nesting->depth - 1] : NULL;
}

/* The program called this one; those inside it are the framework's affair. */
static const struct host_span *outermost_at(const struct nesting *nesting, int64_t time)
{
    for (size_t i = 0; i < nesting->depth; i++)
        if (nesting->spans[i]->end > time)
            return nesting->spans[i];
    return NULL;
}

/* Gives out the pieces from where the last one ended up to `time`. */
static void cut_until(struct starved_piece *piece, struct nesting *layers, int64_t time,
                      const struct sweep_observer *observer)
{
    while (piece->time.last < time) {
        piece->time = (struct interval){piece->time.last, time};
        for (enum host_layer layer = 0; layer < HOST_LAYERS; layer++) {
            piece->open[layer] = layer == HOST_OPERATOR
                                     ? outermost_at(&layers[layer], piece->time.first)
                                     : innermost_at(&layers[layer], piece->time.first);
            if (piece->open[layer])
                piece->time.last = MIN(piece->time.last, piece->open[layer]->end);
        }
        observer->starved(piece, observer->data);
    }
}

void span_list_explain(struct span_list *list, const struct run *run, struct starvation *starvation,
                       const struct sweep_observer *observer)
{
    struct interval time = starvation->time;
    struct starved_piece piece = {starvation, .time = time};
    struct nesting layers[HOST_LAYERS];

    if (!list->count) {
        observer->starved(&piece, observer->data);
        return;
    }
    for (enum host_layer layer = 0; layer < HOST_LAYERS; layer++)
        layers[layer].depth = 0;
    starvation->blocked_in = find_blocked_call(list, run, starvation);
    piece.time.last = time.first;
    for (size_t i = 0; i < list->count && list->spans[i].start < time.last; i++) {
        const struct host_span *span = &list->spans[i];
        struct nesting *nesting = &layers[span->layer];

        /* The profiler's overhead is recorded on a thread of its own, and holds up the others. */
        if (span->end <= time.first ||
            !(launches_for_device(run, starvation, span) ||
              (span->layer == HOST_PROFILER && span->process == starvation->after->process)))
            continue;
        cut_until(&piece, layers, span->start, observer);
        innermost_at(nesting, span->start);
        if (nesting->depth < MAX_NESTING)
            nesting->spans[nesting->depth++] = span;
    }
    cut_until(&piece, layers, time.last, observer);
    keep_spans(list, time.last, 0);
}
