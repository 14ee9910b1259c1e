#include "commands/summary/summary_lines.h"

#include <string.h>

#include "base/stats.h"

struct share {
    int64_t total_ns, count;
};

/* One line's part of one kernel, through however many sites. */
struct line_share {
    struct share share;
    int64_t inferred_count;
    const struct user_line *direct, *inferred;
};

struct tally *launchers_new(const struct run *run)
{
    static const struct tally_type shares = {.size = sizeof(struct share)};
    return tally_new(&shares, TALLY_CAP, run->workers);
}

static void add_share(struct share *share, int64_t total_ns, int64_t count)
{
    add_saturating(&share->total_ns, total_ns);
    share->count += count;
}

static void add_kernels(struct tally *launchers, struct names *names, const struct batch *batch)
{
    unsigned worker = batch->worker;

    for (const struct gpu_row *work = batch->gpu, *end = work + batch->count; work < end; work++)
        if (work->kind == GPU_KERNEL && (work->site || work->capture_site))
            add_share(tally_at(launchers, worker,
                               TALLY_KEY(SUMMARY_KERNELS, names_gpu_work(names, work), work->site,
                                         work->capture_site)),
                      work->duration, 1);
}

static void add_launches(struct tally *launchers, struct names *names, const struct batch *batch)
{
    unsigned worker = batch->worker;

    for (const struct call_row *call = batch->call, *end = call + batch->count; call < end; call++)
        if (call->kernel && call->site)
            add_share(tally_at(launchers, worker,
                               TALLY_KEY(SUMMARY_LAUNCHES, names_demangled(names, call->kernel),
                                         call->site)),
                      call->duration, 1);
}

void launchers_add(struct tally *launchers, const struct run *run, const struct batch *batch)
{
    if (batch->table == TABLE_GPU)
        add_kernels(launchers, run->names, batch);
    /* Launches only stand in for kernels that have no times. */
    else if (batch->table == TABLE_CALL && !run->has_gpu_rows)
        add_launches(launchers, run->names, batch);
}

static struct tally *sum_by_line(struct tally *launchers, struct run *run,
                                 struct attribution *attribution)
{
    static const struct tally_type line_shares = {.size = sizeof(struct line_share)};
    size_t count = tally_finish(launchers);
    struct tally *by_line = tally_new(&line_shares, count + 1, 1);

    for (size_t i = 0; i < count; i++) {
        const struct tally_key *key = tally_key(launchers, i);
        const struct share *share = tally_value(launchers, i);

        if (!key) {
            run_warn(run,
                     "kernels were launched from over %d stacks; their lines and shares come "
                     "from the first of those",
                     TALLY_CAP);
            break;
        }
        struct launch_place place = {key->part[2].number, key->part[3].number, key->part[1].text};
        const struct user_line *line = attribution_launch_line(attribution, &place);
        if (!line)
            continue;

        struct line_share *sum = tally_at(
            by_line, 0, TALLY_KEY(key->part[0].number, place.kernel, line->text, line->frame.file));
        add_share(&sum->share, share->total_ns, share->count);
        sum->inferred_count += line->inferred ? share->count : 0;
        *(line->inferred ? &sum->inferred : &sum->direct) = line;
    }
    return by_line;
}

static void offer_line(struct summary_row *row, const struct line_share *sum)
{
    const struct user_line *line =
        sum->inferred_count * 2 > sum->share.count ? sum->inferred : sum->direct;
    double percent = row->sums.total_ns ? percent_of(sum->share.total_ns, row->sums.total_ns)
                                        : percent_of(sum->share.count, row->sums.count);

    if (!row->line || percent > row->line_percent ||
        (percent == row->line_percent && strcmp(line->text, row->line->text) < 0)) {
        row->line = line;
        row->line_percent = percent;
    }
}

static void name_lines(struct tally *by_line, size_t count, enum summary_list list, GArray *rows)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < rows->len; i++) {
        struct summary_row *row = &g_array_index(rows, struct summary_row, i);
        g_hash_table_insert(by_name, (void *)row->name, row);
    }
    for (size_t i = 0; i < count; i++) {
        const struct tally_key *key = tally_key(by_line, i);
        struct summary_row *row = g_hash_table_lookup(by_name, key->part[1].text);

        if (row && key->part[0].number == list)
            offer_line(row, tally_value(by_line, i));
    }
}

void launchers_name_lines(struct tally *launchers, struct run *run, struct attribution *attribution,
                          struct summary *summary)
{
    g_autoptr(Tally) by_line = sum_by_line(launchers, run, attribution);
    size_t count = tally_finish(by_line);

    name_lines(by_line, count, SUMMARY_KERNELS, summary->lists[SUMMARY_KERNELS]);
    name_lines(by_line, count, SUMMARY_LAUNCHES, summary->lists[SUMMARY_LAUNCHES]);
}
