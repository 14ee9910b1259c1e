#include "commands/advise/call_times.h"

#include "base/stats.h"
#include "base/tally.h"

struct call_times {
    const struct run *run;
    struct tally *by_name; /* by the address of its text */
};

struct call_times *call_times_new(const struct run *run)
{
    struct call_times *times = g_new(struct call_times, 1);

    *times = (struct call_times){run, tally_new(&tally_of_stats, SIZE_MAX, run->workers)};
    return times;
}

void call_times_free(struct call_times *times)
{
    tally_free(times->by_name);
    g_free(times);
}

void call_times_add(struct call_times *times, const struct batch *batch)
{
    struct stats *stats = NULL;

    for (const struct call_row *call = batch->call, *end = call + batch->count; call < end;
         call++) {
        if (!stats || call->name != call[-1].name)
            stats = tally_at(times->by_name, batch->worker,
                             TALLY_KEY(run_text(times->run, call->name)));
        stats_add(stats, call->duration);
    }
}

double call_times_median(const struct call_times *times, const char *name)
{
    tally_finish(times->by_name);

    const struct stats *stats = tally_find(times->by_name, TALLY_KEY(name));
    return stats ? stats_quantile(stats, 0.5) : 0;
}
