/* How far the ranks' kernels of one collective may seem to lie apart. */
#pragma once

#include "run/run.h"

/* Between their ends, the hosts' clocks included. */
#define MATCH_TOLERANCE_NS 1000000

/* On one host only CUPTI's conversion of GPU times can make a rank seem to end before another
 * begins. */
#define ONE_HOST_SLACK_NS 50000

/* By how much they may fail to overlap. */
static inline int64_t collective_slack_ns(const struct run *run)
{
    string_id host = run_process(run, 0)->row.host;

    for (guint i = 1; i < run->processes->len; i++)
        if (run_process(run, i)->row.host != host)
            return MATCH_TOLERANCE_NS;
    return host ? ONE_HOST_SLACK_NS : MATCH_TOLERANCE_NS;
}
