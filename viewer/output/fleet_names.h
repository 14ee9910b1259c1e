/* What a process goes by among those of many runs, in Parquet's folders and Prometheus's labels. */
#pragma once

#include "run/run.h"

/* Its run's id or, for an import, the name of the first of the `inputs`. For g_free(). */
char *fleet_run_name(const struct run *run, const struct process *process, char *const *inputs);

static inline int64_t fleet_rank(const struct process *process)
{
    return MAX(process->row.rank, 0);
}
