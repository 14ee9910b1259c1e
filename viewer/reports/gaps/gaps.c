#include "reports/gaps/gaps.h"

#include <string.h>

#include "analysis/sweep/sweep.h"
#include "base/order.h"
#include "base/stats.h"
#include "base/tally.h"

struct gap_sum {
    struct gap_row row;
    int64_t wait;    /* the number of the latest that it had a part in */
    int64_t part_ns; /* in that one */
};

struct gap_finder {
    const struct run *run;
    int64_t waits;
    struct tally *tallies[GAP_LISTS];
};

static void add_piece(struct gap_finder *finder, enum gap_list list, const struct tally_key *key,
                      const struct starved_piece *piece)
{
    struct gap_sum *sum = tally_at(finder->tallies[list], 0, key);

    if (sum->wait != finder->waits) {
        sum->wait = finder->waits;
        sum->part_ns = 0;
        sum->row.count++;
    }
    sum->part_ns += interval_length(piece->time);
    add_saturating(&sum->row.total_ns, interval_length(piece->time));
    if (sum->part_ns > sum->row.max_ns) {
        sum->row.max_ns = sum->part_ns;
        sum->row.max_start = piece->whole->time.first;
    }
}

static void gpu_starved(const struct starved_piece *piece, void *data)
{
    static const char *const kinds[] = {
        [HOST_OPERATOR] = "operator", [HOST_CALL] = "call", [HOST_PROFILER] = "profiler"};
    struct gap_finder *finder = data;
    const struct work *after = piece->whole->after;
    const struct host_span *range = piece->open[HOST_RANGE];
    const struct host_span *activity =
        piece->open[HOST_PROFILER] ?: piece->open[HOST_CALL] ?: piece->open[HOST_OPERATOR];

    finder->waits += piece->time.first == piece->whole->time.first;
    add_piece(finder, GAPS_BY_RANGE, TALLY_KEY(range ? range->name : NULL), piece);
    add_piece(finder, GAPS_BY_ACTIVITY,
              activity ? TALLY_KEY(activity->name, kinds[activity->layer]) : TALLY_KEY(NULL),
              piece);
    add_piece(finder, GAPS_BY_LAUNCH,
              TALLY_KEY(run_text(finder->run, after->launch_call), NULL, after->site), piece);
}

static int compare_rows(const void *left, const void *right)
{
    const struct gap_row *a = left, *b = right;

    return compare_int64(b->total_ns, a->total_ns) ?: g_strcmp0(a->name, b->name)
               ?: compare_int64(a->max_start, b->max_start);
}

static GArray *list_rows(struct tally *tally)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct gap_row));

    for (size_t i = 0, count = tally_finish(tally); i < count; i++) {
        const struct tally_key *key = tally_key(tally, i) ?: TALLY_KEY(CATALOG_OTHER);
        struct gap_row row = ((const struct gap_sum *)tally_value(tally, i))->row;

        row.name = key->part[0].text;
        row.kind = key->part[1].text;
        row.site = key->part[2].number;
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

struct gaps *gaps_find(struct run *run, const GPtrArray *periods)
{
    static const struct tally_type sums = {.size = sizeof(struct gap_sum)};
    struct gaps *gaps = g_new0(struct gaps, 1);
    struct gap_finder finder = {.run = run};

    for (enum gap_list list = 0; list < GAP_LISTS; list++)
        finder.tallies[list] = tally_new(&sums, TALLY_CAP, 1);
    gaps->breakdown =
        sweep_run(run, &(struct sweep_observer){&finder, HOST_DETAIL_ALL, .starved = gpu_starved,
                                                .periods = periods});
    for (enum gap_list list = 0; list < GAP_LISTS; list++) {
        gaps->lists[list] = list_rows(finder.tallies[list]);
        tally_free(finder.tallies[list]);
    }
    return gaps;
}

const char *gaps_operator(struct attribution *attribution, site_id site)
{
    const char *outermost =
        attribution_operators(attribution, &(struct launch_place){.site = site})[0];

    return outermost && g_str_has_prefix(outermost, ENGINE_PREFIX)
               ? outermost + strlen(ENGINE_PREFIX)
               : outermost;
}

/* One launch ends each wait, so no two rows share a wait. */
static void merge_row(struct gap_row *into, const struct gap_row *row)
{
    into->count += row->count;
    add_saturating(&into->total_ns, row->total_ns);
    if (row->max_ns > into->max_ns) {
        into->max_ns = row->max_ns;
        into->max_start = row->max_start;
    }
}

GArray *gaps_merge_launches(const struct gaps *gaps, struct attribution *attribution)
{
    static const struct tally_type type = {.size = sizeof(struct gap_row)};
    const GArray *rows = gaps->lists[GAPS_BY_LAUNCH];
    g_autoptr(Tally) tally = tally_new(&type, rows->len + 1, 1);
    GArray *merged = g_array_new(FALSE, FALSE, sizeof(struct gap_row));

    for (guint i = 0; i < rows->len; i++) {
        const struct gap_row *row = &g_array_index(rows, struct gap_row, i);
        const struct user_line *line = attribution_line(attribution, row->site);
        const char *name = gaps_operator(attribution, row->site) ?: row->name;
        struct gap_row *sum = tally_at(
            tally, 0,
            TALLY_KEY(name, line ? line->text : NULL, attribution_range(attribution, row->site)));

        sum->name = name;
        sum->site = row->site;
        merge_row(sum, row);
    }
    for (size_t i = 0, count = tally_finish(tally); i < count; i++)
        g_array_append_vals(merged, tally_value(tally, i), 1);
    g_array_sort(merged, compare_rows);
    return merged;
}

void gaps_free(struct gaps *gaps)
{
    if (!gaps)
        return;
    for (enum gap_list list = 0; list < GAP_LISTS; list++)
        g_array_unref(gaps->lists[list]);
    g_free(gaps->breakdown);
    g_free(gaps);
}
