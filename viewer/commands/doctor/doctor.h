/* Whether this machine can record a program, and what the trace would hold. Prints nothing. */
#pragma once

#include "commands/doctor/program.h"
#include "options/options.h"

#define SELF_TEST "self-test" /* its check, and its flag */

enum check_status {
    CHECK_OK,
    CHECK_NOTE,    /* worth knowing; nothing is lost */
    CHECK_WARNING, /* something may be lost */
    CHECK_PROBLEM, /* something will be */
};

/* X(id, key, title) */
#define CAPTURES(X)                              \
    X(CALLS, "calls", "CUDA calls")              \
    X(GPU, "gpu_times", "Kernel and copy times") \
    X(RANGES, "ranges", "NVTX ranges")           \
    X(NATIVE, "native_stacks", "Native stacks")  \
    X(PYTHON, "python_stacks", "Python stacks")

#define AS_CAPTURE(id, key, title) CAPTURE_##id,
enum capture_kind {
    CAPTURES(AS_CAPTURE) CAPTURE_KINDS
};

/* Each is worse than the one before. */
enum capture_level {
    CAPTURED,
    PARTLY_CAPTURED,
    NOT_CAPTURED
};

struct check {
    const char *name;
    enum check_status status;
    char *finding;
    char *remedy; /* may be NULL, as may `path` and `version` */
    char *path;   /* of what was found */
    char *version;
};

struct diagnosis {
    const struct options *options;
    const struct program *program; /* NULL if none was named */
    GPtrArray *checks;
    struct {
        enum capture_level level;
        const char *reason; /* unless it is captured */
    } captures[CAPTURE_KINDS];
};

/* Loads the driver and libcupti into this process, and makes a small recording. Call it once,
 * before any thread is started. */
struct diagnosis *diagnosis_run(const struct options *options, const struct program *program,
                                bool self_test);
void diagnosis_free(struct diagnosis *diagnosis);

bool diagnosis_has_problem(const struct diagnosis *diagnosis);

/* The first check of that name, or NULL. */
const struct check *diagnosis_find(const struct diagnosis *diagnosis, const char *name);

/* For the checks themselves. */

struct check *diagnosis_add(struct diagnosis *diagnosis, const char *name, enum check_status status,
                            const char *remedy, const char *format, ...) G_GNUC_PRINTF(5, 6);

/* Keeps the worst level, and the first reason for it. */
void diagnosis_expect(struct diagnosis *diagnosis, enum capture_kind kind, enum capture_level level,
                      const char *reason);
void diagnosis_expect_nothing(struct diagnosis *diagnosis, const char *reason);

/* Removes the directory, and returns whether it held a whole trace. */
bool consume_trace(const char *directory);

void check_recorder(struct diagnosis *diagnosis);
void check_system(struct diagnosis *diagnosis);
void check_cuda(struct diagnosis *diagnosis);
void check_tracing(struct diagnosis *diagnosis, bool is_self_test); /* after check_cuda() */
void check_program(struct diagnosis *diagnosis);
