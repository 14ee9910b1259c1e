/* How much of each kind of GPU work the steps wait for, from a bounded sample of them. */
#pragma once

#include "analysis/steps/steps.h"

struct path_shares;

/* Reads nothing yet. NULL if there are no steady steps, or the path would take long to find. */
struct path_shares *path_shares_new(struct run *run, const struct steps *steps);
void path_shares_free(struct path_shares *shares);
typedef struct path_shares PathShares;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PathShares, path_shares_free)

/* From 0 to 1, for the work with this name, as names_gpu_work() gives it, from this site. It is 1
 * for what the sample lacks, and where the path cannot be trusted: docs/advice.md says when.
 *
 * Any thread may ask. The first to do so reads the first graph of the steady steps. */
double path_share_of(struct path_shares *shares, site_id site, const char *name);
