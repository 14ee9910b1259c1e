/* Where a process's main thread spent some stretches of time, by cause and line. Two profiles say
 * why one step, run or rank is slower than another. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/host/samples.h"
#include "analysis/steps/steps.h"

struct host_share {
    enum host_cause cause;
    const struct user_line *line; /* may be NULL */
    double ns;
    int64_t sample_count;
};

struct host_profile {
    double ns_by_cause[HOST_CAUSES];
    GHashTable *shares; /* for profile.c alone */
};

struct host_profile *host_profile_new(void);
void host_profile_free(struct host_profile *profile);
typedef struct host_profile HostProfile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostProfile, host_profile_free)

/* Adds `time`, multiplied by `scale`. */
void host_profile_add(struct host_profile *profile, const struct process_samples *own,
                      struct attribution *attribution, struct interval time, double scale);

/* Adds the mean of a process's steady steps, or of its typical ones, multiplied by `scale`. */
void host_profile_add_steps(struct host_profile *profile, const struct process_samples *own,
                            struct attribution *attribution, const struct process_steps *steps,
                            bool only_typical, double scale);

/* The cause and line that took most time beyond what they take in `usual`; its `ns` is that excess.
 * It is 0 unless that accounts for a good part of `slower_ns`, outside CUDA. */
struct host_share host_profile_excess(const struct host_profile *profile,
                                      const struct host_profile *usual, double slower_ns);

/* "garbage collection at train.py:88 in train", for g_free(). NULL if its `ns` is 0. */
char *host_share_text(const struct host_share *share);
