/* Finds and opens a libcupti that this driver can run. It is never linked: an older copy that is
 * loaded first breaks a later `import torch`. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#include "cupti_search/cupti_search.h"

#define AS_CUPTI_POINTER(name) __typeof__(name) *name;

extern struct cupti_api {
    CUPTI_FUNCTIONS(AS_CUPTI_POINTER)
    AS_CUPTI_POINTER(cuptiGetDeviceId) /* may be NULL */
    uint32_t version;
    int driver_version; /* 0 if it is not known */
} cupti;

/* Fills in `cupti`, or else says why not and what to do. Takes the loader's lock. */
bool cupti_load(char *why_not, size_t size);

const char *cupti_error_name(CUptiResult result);
