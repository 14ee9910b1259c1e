#include "commands/advise/call_times.h"

#include "base/stats.h"

struct call_times {
    const struct run *run;
    GHashTable *by_worker[]; /* struct stats, by the address of the name's text */
};

static void free_stats(void *stats)
{
    stats_clear(stats);
    g_free(stats);
}

struct call_times *call_times_new(const struct run *run)
{
    struct call_times *times = g_malloc(sizeof *times + run->workers * sizeof(GHashTable *));

    times->run = run;
    for (unsigned i = 0; i < run->workers; i++)
        times->by_worker[i] = g_hash_table_new_full(NULL, NULL, NULL, free_stats);
    return times;
}

void call_times_free(struct call_times *times)
{
    for (unsigned i = 0; i < times->run->workers; i++)
        g_hash_table_unref(times->by_worker[i]);
    g_free(times);
}

void call_times_add(struct call_times *times, const struct batch *batch)
{
    GHashTable *by_name = times->by_worker[batch->worker];
    struct stats *stats = NULL;

    for (size_t i = 0; i < batch->count; i++) {
        const struct call_row *call = &batch->call[i];

        if (!i || call->name != call[-1].name) {
            const char *name = run_text(times->run, call->name);
            if (!(stats = g_hash_table_lookup(by_name, name)))
                g_hash_table_insert(by_name, (char *)name, stats = g_new0(struct stats, 1));
        }
        stats_add(stats, call->duration);
    }
}

double call_times_median(const struct call_times *times, const char *name)
{
    struct stats all = {0};

    for (unsigned i = 0; i < times->run->workers; i++) {
        const struct stats *part = g_hash_table_lookup(times->by_worker[i], name);
        if (part)
            stats_merge(&all, part);
    }

    double median = stats_quantile(&all, 0.5);
    stats_clear(&all);
    return median;
}
