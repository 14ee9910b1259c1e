/* Figures of each rank and GPU that only grow, however often the end of a live run is read. */
#pragma once

#include "analysis/sweep/breakdown.h"

/* The processes of one rank are added up. */
struct rank_counters {
    int64_t step_count, step_ns, dropped_count;
    int64_t alive_count, open_call_ns, last_step_ns; /* as of the latest reading */
};

struct gpu_counters {
    int64_t busy_ns, exposed_collective_ns;
    int64_t idle_ns[IDLE_CAUSES];
    int64_t last_end; /* of the work counted, since 1970 */
};

struct counters {
    GTree *ranks, *gpus; /* the two above, by their Prometheus labels */
    size_t alive_count;
    GHashTable *processes; /* for counters.c alone */
};

struct counters *counters_new(void);
void counters_free(struct counters *counters);
typedef struct counters Counters;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counters, counters_free)

/* Adds what no earlier reading had. `period_ns` is how far back the next will reach. */
void counters_update(struct counters *counters, struct run *run, char *const *inputs,
                     int64_t period_ns);
