/* What can be chosen about a recording. Each option is a flag of `cutrace record` and a variable,
 * from one table. Needs only libc, since it runs inside the traced program. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schedule.h"

enum {
    OPTION_TEXT_SIZE = 256,
    OPTION_ERROR_SIZE = 512
};

enum stack_kind {
    STACKS_NATIVE = 1,
    STACKS_PYTHON = 2
};
enum trace_kind {
    TRACE_CALLS = 1,
    TRACE_GPU = 2,
    TRACE_NVTX = 4,
    TRACE_TENSORS = 8,
};

#define CUPTI_OFF "off"
#define CAPTURE_BY_PROFILER_API "cudaProfilerApi"
#define STEP_PYTHON_PREFIX "py:"

struct retention {
    int64_t bytes;
    int64_t ns;
};

/* Holds no pointers, so that it can be copied to the collector. Zero or "" means "not given". */
struct options {
    char output[PATH_MAX];
    char run_id[OPTION_TEXT_SIZE];
    bool quiet;
    unsigned trace;  /* enum trace_kind bits */
    unsigned stacks; /* enum stack_kind bits */
    char cupti[PATH_MAX];
    char debug_dirs[PATH_MAX];
    char waiters[OPTION_TEXT_SIZE];
    char ranks[OPTION_TEXT_SIZE];
    int64_t sample_rate;

    char step[OPTION_TEXT_SIZE];
    int64_t steps;
    struct schedule schedule; /* also set by `steps`; in use if its `active` is not 0 */
    int64_t delay_ns;
    int64_t duration_ns;
    char capture_range[OPTION_TEXT_SIZE];
    bool paused;
    bool pause_cupti;
    struct retention keep_last;

    bool stats;
    char export[PATH_MAX];
};

struct option_spec {
    const char *name;
    char letter;
    const char *variable;
    const char *placeholder; /* NULL for a switch */
    const char *help;
    /* Stores the value in `field`. Returns NULL, or what was expected instead. */
    const char *(*parse)(const char *value, void *field);
    size_t offset;
};

/* Ends with a NULL name. */
extern const struct option_spec option_specs[];

/* The variable's value in `environment`, or NULL if it is unset or empty. Unlike getenv(), this
 * cannot be replaced by the program, as it is by bash. */
const char *environment_value(char *const *environment, const char *variable);

/* What CUDA_INJECTION64_PATH or NVTX_INJECTION64_PATH names. NULL if that is no tool, as "none" is
 * not, or if it is a libtrace.so. */
const char *environment_other_tool(char *const *environment, const char *variable);

/* Reads every option. If one is wrong, names it in `error` and returns false. */
bool options_read(struct options *options, char *const *environment, char error[OPTION_ERROR_SIZE]);

/* Ranges can mark steps and windows even when they are not recorded. */
bool options_need_nvtx(const struct options *options);

/* A process with no rank, -1, is recorded only if no ranks were chosen. */
bool options_include_rank(const struct options *options, int64_t rank);
