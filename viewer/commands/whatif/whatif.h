/* Replays the steady steps as they were and with some changes. */
#pragma once

#include "analysis/path/totals.h"
#include "commands/whatif/change.h"

/* A model that is further than this from the recorded steps predicts nothing. */
#define WHATIF_MAX_ERROR_PERCENT 5.0

struct outcome {
    char *change; /* as on the command line */
    int64_t total_ns;
    enum path_part limit; /* the largest part of the path then */
};

struct whatif {
    struct graph_coverage coverage; /* the totals are sums over its steps */
    int64_t recorded_ns, baseline_ns;

    /* With changes. */
    int64_t predicted_ns;
    struct path_totals path;

    /* Without: struct outcome, the best first. These come from the run's first graph alone. */
    GArray *ranking;
};

/* `changes` may be empty. NULL and an error if there is nothing to replay, or one matches nothing.
 */
struct whatif *whatif_run(struct run *run, const struct steps *steps,
                          struct attribution *attribution, GArray *changes, GError **error);
void whatif_free(struct whatif *whatif);
typedef struct whatif Whatif;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Whatif, whatif_free)

enum path_part path_largest_part(const struct path_totals *totals);
