/* Which libcupti a program gets. The recorder and `cutrace doctor` both ask here, so they agree.
 * Needs only libc, and none of CUDA's headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    OLDEST_CUDA_MAJOR = 12,
    NEWEST_CUDA_MAJOR = 13,
    CUDA_MAJORS = NEWEST_CUDA_MAJOR - OLDEST_CUDA_MAJOR + 1
};

/* CUDA 13.0 before Update 1. It can deadlock when kernel tracing is switched off, and crash in a
 * flush: https://forums.developer.nvidia.com/t/341320 */
enum {
    CUPTI_13_0_GA = 130000
};

/* Those that the recorder cannot do without. */
#define CUPTI_FUNCTIONS(X)                    \
    X(cuptiGetVersion)                        \
    X(cuptiGetResultString)                   \
    X(cuptiSubscribe)                         \
    X(cuptiEnableCallback)                    \
    X(cuptiActivityRegisterCallbacks)         \
    X(cuptiActivityRegisterTimestampCallback) \
    X(cuptiActivityEnable)                    \
    X(cuptiActivityDisable)                   \
    X(cuptiActivityFlushAll)                  \
    X(cuptiActivityGetNextRecord)             \
    X(cuptiActivityGetNumDroppedRecords)      \
    X(cuptiGetGraphNodeId)

/* What is known of the program. Any path may be NULL or empty. */
struct cupti_clues {
    const char *chosen;                /* by --cupti, or by the program, which has loaded it */
    const char *runtimes[CUDA_MAJORS]; /* its libcudart of each major version, oldest first */
    const char *started_as; /* its argv[0] if that is a path, or else what exec() was given */
    const char *executable; /* as /proc/self/exe names it */
    char *const *environment;
    int driver_version; /* 0 if it is not known */
};

/* Returns a handle to a libcupti that has all of CUPTI_FUNCTIONS and that the driver can run. Or
 * else returns NULL, and says why not and what to do. `version` is set if any libcupti gave one.
 * Takes the loader's lock. */
void *cupti_search(const struct cupti_clues *clues, uint32_t *version, char *why_not, size_t size);

/* The version of CUDA that a version of CUPTI belongs to. */
int cupti_major(uint32_t version);

/* As CUDA counts, so 13000 is 13.0; or 0. `driver` is a handle to libcuda, or NULL. */
int driver_version_of(void *driver);

/* The path from which the library behind a handle was loaded. */
const char *library_path(void *library);
