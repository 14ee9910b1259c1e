/* A run's host samples, by thread and in order of time. docs/host-samples.md says what they are. */
#pragma once

#include "analysis/host/cause.h"
#include "run/events.h"

/* A sample row, or a stretch that an imported trace names. */
struct sample {
    int64_t start, end;
    int64_t runnable_ns;
    const struct host_activity *activity;
    uint32_t site, holder_site;
    uint32_t count;
    uint8_t state; /* enum sample_state; 0 for a stretch whose ends are exact */
};

struct thread_samples {
    int64_t thread;
    GArray *samples; /* struct sample, apart */
};

struct process_samples {
    GPtrArray *threads; /* struct thread_samples */
    /* The one that runs the program's loop: it has the most rows with a stack. May be NULL. */
    const struct thread_samples *main;
    struct load_row load; /* sums, but the least `cores`, and the most `quota` and `workers` */
};

struct host_samples {
    const struct run *run;
    size_t count;
    GHashTable *activities; /* for samples.c alone */
    struct process_samples by_process[];
};

/* Reads those between --from and --to, whatever the other filters say. */
struct host_samples *host_samples_read(struct run *run);
void host_samples_free(struct host_samples *samples);
typedef struct host_samples HostSamples;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostSamples, host_samples_free)

/* NULL if it has none. */
const struct thread_samples *samples_of_thread(const struct process_samples *own, int64_t thread);

/* The index of the first that ends after `time`, which may be one past the last. */
guint samples_from(const struct thread_samples *thread, int64_t time);

static inline const struct sample *sample_at(const struct thread_samples *thread, guint index)
{
    return &g_array_index(thread->samples, struct sample, index);
}

/* How many of a row's samples were taken in `time`, if they were evenly apart. */
int64_t sample_count_within(const struct sample *sample, struct interval time);
