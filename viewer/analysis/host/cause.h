/* What a host thread's time goes to, told from a sample's state and stack or from a range's name.
 */
#pragma once

#include "run/run.h"

enum host_cause {
    CAUSE_CODE, /* none of the others */
    CAUSE_IMPORT,
    CAUSE_CUDA, /* in a call, which the trace has exactly */
    CAUSE_DATA_LOADING,
    CAUSE_GC,
    CAUSE_GIL,
    CAUSE_COMPILATION,
    CAUSE_IO,
    CAUSE_CPU, /* runnable, without a core */
    HOST_CAUSES
};

struct host_activity {
    enum host_cause cause;
    uint32_t stack;     /* whose innermost line of user code is to blame; may be 0 */
    const char *detail; /* "waiting for its workers"; lasts as long as the run; may be NULL */
};

/* The details of CAUSE_DATA_LOADING, for comparing by address. */
extern const char DETAIL_WORKERS[], DETAIL_NO_WORKERS[], DETAIL_STARTING_WORKERS[];

struct host_activity activity_of_sample(const struct run *run, const struct sample_row *sample);

/* Of an NVTX range, or of a profiler's annotation or Python event. */
struct host_activity activity_of_range(const char *name);

const char *host_cause_name(enum host_cause cause); /* its rule's: "gc-pause" */
const char *host_cause_text(enum host_cause cause); /* "garbage collection" */
const char *host_state_text(int64_t state);         /* "waiting for the GIL" */

/* Its state's text, or "collecting garbage". */
const char *sample_row_text(const struct sample_row *sample);
