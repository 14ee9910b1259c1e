/* A program's iterations: where they are, how long each took, and which stand out.
 * docs/steps.md defines the terms. */
#pragma once

#include "base/stats.h"
#include "run/events.h"

enum {
    STEPS_MAX = 1000000,   /* over all processes; later ones are left out, with a warning */
    FEWEST_ITERATIONS = 3, /* for a loop to be found without markers */
    WARMUP_AUTOMATIC = -1
};

enum step_kind {
    STEP_TYPICAL,
    STEP_SLOW,
    STEP_FAST,
    STEP_WARMUP,
    STEP_PARTIAL, /* the trace or the selection lacks its start or its end */
};

/* Of a step of a server. One that both prefills and decodes counts as prefill. */
enum step_phase {
    PHASE_NONE,
    PHASE_PREFILL,
    PHASE_DECODE,
};

struct step {
    int64_t start, host_ns;
    int64_t number; /* the counter in its name, or else its place from 0 */
    enum step_kind kind;
    enum step_phase phase;
    bool selected; /* for the search alone */

    /* Set by steps_measure(). GPU work belongs to the step that launched it. */
    int64_t step_ns; /* until host and GPU were both done, less the wait for earlier work */
    int64_t gap_ns;  /* since the step before it was done; -1 if that is not known */
    int64_t gpu_count, gpu_busy_ns;
};

#define STEP_LOOP_PREFIX "loop:"

enum loop_kind {
    LOOP_TRAINING,
    LOOP_GENERATION,
    LOOP_OTHER,
};

/* "optimiser updates": what its iterations are. */
const char *loop_kind_text(enum loop_kind kind);

/* A loop that was found without markers. */
struct loop_summary {
    enum loop_kind kind;
    stack_id stack; /* where it calls the optimiser, or else where an iteration begins; may be 0 */
    int64_t count, gpu_ns;
};

struct process_steps {
    GArray *steps; /* struct step, in order and apart */

    /* Set by steps_measure(). */
    struct stats steady;   /* step_ns of those that are neither warm-up nor partial */
    double median_ns;      /* of those, exact */
    int64_t prefill_count; /* if there are decode steps too, these are in no other figure */
    double prefill_median_ns;
    int64_t warmup_count, outlier_count;
    int64_t steady_gpu_count, steady_busy_ns;
    int64_t steady_end;            /* when host and GPU were done with the last of those */
    GArray *steady_periods;        /* struct interval: on the host, those and the time between */
    int64_t pause_count, pause_ns; /* evaluation, checkpoints and the like among them */
};

struct steps {
    char *definition; /* "ranges named 'step {n}'"; NULL if there are no steps */
    bool approximate;
    bool is_full; /* there were more than STEPS_MAX */
    bool overlap; /* some began inside others */

    /* Where there are no markers. */
    GArray *loops;                   /* struct loop_summary: one process's, by GPU time */
    const struct loop_summary *loop; /* the one whose iterations these are, or NULL */

    size_t count;
    size_t process_count;
    struct process_steps by_process[];
};

/* `pattern` is that of --step. With NULL it takes the recorded steps, ranges with a usual name or
 * the main loop, and may find none. A pattern that matches nothing is an error. */
struct steps *steps_find(struct run *run, const char *pattern, GError **error);
void steps_free(struct steps *steps);
typedef struct steps Steps;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Steps, steps_free)

/* For an output whose figures are per step. */
void steps_warn_of_omissions(const struct steps *steps, struct run *run);

/* Reads the GPU work, then times and judges each step. `warmup` is how many of each process's
 * first whole steps to set aside, or WARMUP_AUTOMATIC. Call it once. */
void steps_measure(struct steps *steps, struct run *run, int64_t warmup);

/* The step in which a call was made, GPU work was launched or a range began; or NULL. */
const struct step *steps_holding(const struct steps *steps, const struct process *process,
                                 enum table table, const void *row);

/* The next three are for measured steps. The process with the longest median step, or NULL if none
 * has a step after warm-up; the other two then mean nothing. */
const struct process_steps *steps_slowest(const struct steps *steps);

/* From the first step after warm-up until the last was done. */
struct interval steps_steady_extent(const struct steps *steps);

/* By process, an array of struct interval: what it launches in these is its steady state. */
GPtrArray *steps_steady_periods(const struct steps *steps);

/* How many of a process's steps are not partial. */
int64_t steps_whole_count(const struct process_steps *own);

static inline struct step *step_at(const struct process_steps *own, size_t index)
{
    return &g_array_index(own->steps, struct step, index);
}

static inline bool step_is_set_apart(const struct process_steps *own, const struct step *step)
{
    return step->phase == PHASE_PREFILL && own->prefill_count;
}

static inline bool step_is_steady(const struct step *step)
{
    return step->kind != STEP_WARMUP && step->kind != STEP_PARTIAL;
}
