#include "reports/ranks/collective_match.h"

#include <stdlib.h>

#include "analysis/collectives/number_match.h"
#include "base/order.h"
#include "base/stats.h"

struct arrival {
    int64_t end, duration, bytes;
    size_t process;
};

/* The collectives of one kind and group that have not found their partners yet. */
struct series {
    size_t rank_count, waiting_count; /* of queues, and of those that are not empty */
    GQueue by_rank[];                 /* struct arrival */
};

struct collective_matcher {
    const struct run *run;
    struct ranks *ranks;
    struct collective_kinds *kinds;
    int64_t slack_ns;   /* by how much the ranks' parts of one collective may fail to overlap */
    GHashTable *series; /* by "kind group" */
    int64_t *offered;   /* by rank */
    int64_t most_offered;
    struct communicators *communicators;
    struct number_matcher *by_number;
};

static void series_free(void *data)
{
    struct series *series = data;

    for (size_t rank = 0; rank < series->rank_count; rank++)
        g_queue_clear_full(&series->by_rank[rank], g_free);
    g_free(series);
}

/* They end together, so durations tell who came when, whatever the clocks say. */
static void add_waits(struct ranks *ranks, const struct collective_part *parts, size_t count)
{
    g_autofree int64_t *durations = g_new(int64_t, count);

    for (size_t i = 0; i < count; i++)
        durations[i] = parts[i].duration;
    qsort(durations, count, sizeof *durations, compare_int64_items);

    int64_t shortest = durations[0], median = durations[count / 2];
    for (const struct collective_part *part = parts; part < parts + count; part++) {
        struct rank_figures *figures = &ranks->by_process[part->process];

        add_saturating(&figures->wait_ns, part->duration - shortest);
        add_saturating(&figures->late_ns, MAX(median - part->duration, 0));
        figures->late_count += part->duration == shortest && shortest < median;
    }
    ranks->matched_count++;
}

static void take_numbered_match(const struct collective_part *parts, size_t count, void *data)
{
    struct collective_matcher *matcher = data;
    struct ranks *ranks = matcher->ranks;

    add_waits(ranks, parts, count);
    ranks->matched_by_number++;
    ranks->has_subgroups |= (int64_t)count < ranks->world_size ||
                            catalog_collective(matcher->run->catalog, parts->collective)->peer;
}

struct collective_matcher *collective_matcher_new(struct run *run, struct ranks *ranks)
{
    struct collective_matcher *matcher = g_new(struct collective_matcher, 1);

    *matcher = (struct collective_matcher){
        .run = run,
        .ranks = ranks,
        .kinds = collective_kinds_new(run),
        .slack_ns = collective_slack_ns(run),
        .series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, series_free),
        .offered = g_new0(int64_t, ranks->world_size),
        .communicators = communicators_find(run),
    };
    matcher->by_number =
        number_matcher_new(run, matcher->communicators, take_numbered_match, matcher);
    return matcher;
}

void collective_matcher_free(struct collective_matcher *matcher)
{
    if (!matcher)
        return;
    collective_kinds_free(matcher->kinds);
    g_hash_table_unref(matcher->series);
    g_free(matcher->offered);
    number_matcher_free(matcher->by_number);
    communicators_free(matcher->communicators);
    g_free(matcher);
}

static struct series *series_for(struct collective_matcher *matcher, const char *kind,
                                 const char *group)
{
    g_autofree char *key = g_strjoin(" ", kind, group, NULL);
    struct series *series = g_hash_table_lookup(matcher->series, key);
    size_t count = matcher->ranks->world_size;

    if (!series) {
        series = g_malloc0(sizeof *series + count * sizeof *series->by_rank);
        series->rank_count = count;
        g_hash_table_insert(matcher->series, g_steal_pointer(&key), series);
    }
    return series;
}

static const struct arrival *head(struct series *series, size_t rank)
{
    return g_queue_peek_head(&series->by_rank[rank]);
}

static void drop_head(struct series *series, size_t rank)
{
    g_free(g_queue_pop_head(&series->by_rank[rank]));
    series->waiting_count -= !head(series, rank);
}

static void take_match(struct collective_matcher *matcher, struct series *series)
{
    g_autofree struct collective_part *parts = g_new(struct collective_part, series->rank_count);

    for (size_t rank = 0; rank < series->rank_count; rank++) {
        parts[rank] = (struct collective_part){head(series, rank)->process,
                                               .duration = head(series, rank)->duration};
        drop_head(series, rank);
    }
    add_waits(matcher->ranks, parts, series->rank_count);
}

/* Every rank has one waiting. Either they are the same collective, or the earliest has no partner.
 */
static void resolve_heads(struct collective_matcher *matcher, struct series *series)
{
    size_t earliest = 0;
    int64_t last_start = 0, last_end = 0;
    bool one_size = true;

    for (size_t rank = 0; rank < series->rank_count; rank++) {
        earliest = head(series, rank)->end < head(series, earliest)->end ? rank : earliest;
        last_start = MAX(last_start, head(series, rank)->end - head(series, rank)->duration);
        last_end = MAX(last_end, head(series, rank)->end);
        one_size &= head(series, rank)->bytes == head(series, 0)->bytes;
    }

    int64_t first_end = head(series, earliest)->end;
    if (one_size && last_end - first_end <= MATCH_TOLERANCE_NS &&
        last_start - first_end <= matcher->slack_ns)
        take_match(matcher, series);
    else
        drop_head(series, earliest);
}

void collective_matcher_add(struct collective_matcher *matcher, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    const struct collective_row *row = catalog_collective(matcher->run->catalog, work->collective);
    const struct collective_kind *kind = collective_kind_of(matcher->kinds, work);
    struct ranks *ranks = matcher->ranks;
    int64_t rank = item->process->row.rank;

    if ((kind->waits_for_all || row->peer) && number_matcher_add(matcher->by_number, item)) {
        ranks->numbered_count = number_matcher_offered(matcher->by_number);
        ranks->matchable_count = matcher->most_offered + ranks->numbered_count;
        return;
    }
    if (!kind->waits_for_all || !gpu_is_timed(work) || rank < 0 || rank >= ranks->world_size ||
        (row->group_size && row->group_size != ranks->world_size))
        return;
    matcher->offered[rank]++;
    matcher->most_offered = MAX(matcher->most_offered, matcher->offered[rank]);
    ranks->matchable_count = matcher->most_offered + ranks->numbered_count;

    /* Some rank has none waiting, and its next cannot end before this one starts. */
    struct series *series = series_for(matcher, kind->name, run_text(matcher->run, row->group));
    while (head(series, rank) && head(series, rank)->end + MATCH_TOLERANCE_NS < work->start)
        drop_head(series, rank);

    /* Each rank sends its own amount in an all-to-all. */
    bool has_one_size = !g_str_equal(kind->name, "AllToAll");
    struct arrival arrival = {work->start + work->duration, work->duration,
                              has_one_size ? row->bytes ?: collective_bytes(matcher->run, work) : 0,
                              item->process->index};
    series->waiting_count += !head(series, rank);
    g_queue_push_tail(&series->by_rank[rank], g_memdup2(&arrival, sizeof arrival));
    while (series->waiting_count == series->rank_count)
        resolve_heads(matcher, series);
}
