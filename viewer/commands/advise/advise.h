/* What limits a run, and what to change. docs/advice.md states the rules.
 *
 * Texts are sentences that may quote the trace's names, so output must make them safe. They last as
 * long as the advice and the run. With several GPUs, times are sums over them. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/steps/steps.h"
#include "analysis/sweep/breakdown.h"
#include "run/events.h"

enum bound {
    BOUND_UNKNOWN, /* there are no GPU times, or some GPU work could not be read */
    BOUND_HOST,
    BOUND_GPU,
    BOUND_COMMUNICATION,
    BOUND_COPY,
};

/* "unknown", "host-bound", "gpu-bound", "communication-bound" or "copy-bound". */
const char *bound_name(enum bound bound);

struct verdict {
    enum bound bound;
    const char *title; /* "Host-bound" */
    char *evidence;
    GPtrArray *doubts; /* char *: reasons not to trust it */
    bool is_steady;    /* it is about the steps after warm-up */
};

struct cost {
    int64_t count;          /* how often the rule fired */
    int64_t total_ns;       /* the summed durations of those kernels, copies, calls or waits */
    int64_t at_stake_ns;    /* the most that a fix could win; no time is in two findings */
    int64_t bytes_per_step; /* of a leak */
};

/* Where a part of a finding comes from. Any text may be NULL. */
struct culprit {
    struct cost cost;
    const char *name;      /* the kernel, copy or call */
    const char *source;    /* the user's line: "train.py:42 in step" */
    const char *range;     /* the innermost that the program named */
    const char *operation; /* the framework's operator */
    bool is_backward;      /* all of it is that line's backward pass */
};

struct finding {
    const char *rule;  /* "layout-conversion" */
    const char *title; /* "Tensor layout conversions" */
    struct cost cost;
    double percent;     /* at stake, of the GPUs' span */
    bool timeless;      /* a fault, not a cost: nothing is at stake */
    bool minor;         /* under ADVICE_MINOR_PERCENT: shown only when asked for */
    const char *range;  /* if all of it is about one range, which the title then names */
    int64_t steps_left; /* until a leak fills the GPU; -1 if that is not known */
    char *evidence;
    char *remedy;
    GArray *culprits;     /* struct culprit, the costliest first; at most ADVICE_MAX_CULPRITS */
    int64_t sample_count; /* of the host, that it rests on */
};

enum {
    ADVICE_MINOR_PERCENT = 1,
    ADVICE_MAX_CULPRITS = 10,
};

struct advice {
    struct verdict verdict;
    struct breakdown *breakdown;
    int64_t span_with_pauses_ns; /* 0 unless a rule looked into them */
    GArray *findings;            /* struct finding: most at stake first */
    GStringChunk *texts;         /* for advise.c alone */
};

struct advice_request {
    struct attribution *attribution;

    /* Optional. Done in the same reading, just as run_scan() would, which saves decoding the run
     * twice. */
    unsigned events;
    void (*visit)(const struct batch *batch, void *data);
    void *data;

    const GPtrArray *periods;  /* to judge, as a sweep takes them; failed calls count anywhere */
    const GPtrArray *memory;   /* struct memory_usage, in which to look for leaks; or NULL */
    const struct steps *steps; /* measured, or NULL: work off their critical path has no stake */
};

struct advice *advise(struct run *run, const struct advice_request *request);

void advice_free(struct advice *advice);
typedef struct advice Advice;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Advice, advice_free)
