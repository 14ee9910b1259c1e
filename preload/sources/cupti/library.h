/* Finds and opens a libcupti that this driver can run. It is never linked: an older copy that is
 * loaded first breaks a later `import torch`. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#include "channel/records.h"
#include "cupti_search/cupti_search.h"

/* Those that an older libcupti may lack, and that are then NULL. */
#define OPTIONAL_CUPTI_FUNCTIONS(X)               \
    X(cuptiActivityConfigureUnifiedMemoryCounter) \
    X(cuptiActivityEnableDeviceGraph)             \
    X(cuptiFinalize) /* only to be recognised */  \
    X(cuptiGetCallbackName)                       \
    X(cuptiGetDeviceId)                           \
    X(cuptiSubscribe_v2)

#define AS_CUPTI_POINTER(name) __typeof__(name) *name;

extern struct cupti_api {
    CUPTI_FUNCTIONS(AS_CUPTI_POINTER)
    OPTIONAL_CUPTI_FUNCTIONS(AS_CUPTI_POINTER)
    uint32_t version;
    int driver_version; /* 0 if it is not known */
} cupti;

/* Fills in `cupti`, or else says why not and what to do. Takes the loader's lock. */
bool cupti_load(char *why_not, size_t size);

/* Names the call, the error and the versions. Returns `text`. */
const char *cupti_describe_failure(char *text, size_t size, const char *call, CUptiResult result);

/* Whether the call succeeded. If not, the trace is told so, after any `consequence`. */
bool cupti_check(CUptiResult result, const char *call, enum report_kind kind,
                 const char *consequence);

struct loaded {
    const char *prefix;
    char path[1024];
};

/* The path of the first loaded library whose name begins with `prefix`, or NULL. */
const char *find_loaded(struct loaded *loaded, const char *prefix);
