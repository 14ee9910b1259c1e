/* What a CUDA call does, as far as its name tells. Runtime, driver and HIP calls class alike. */
#pragma once

#include <stdbool.h>

enum call_class {
    CALL_CLASS_OTHER,
    CALL_CLASS_GRAPH_LAUNCH,
    CALL_CLASS_SYNCHRONISE,
    CALL_CLASS_BLOCKING_COPY, /* or memset */
    CALL_CLASS_ASYNC_COPY,    /* or memset */
    CALL_CLASS_ALLOCATE,      /* from the driver, not from a pool */
    CALL_CLASS_FREE,
};

enum call_class call_class_of_name(const char *name);

/* For the name of a RANGE_OVERHEAD: "Buffer Flush" is, and "Lazy Function Loading" is not. */
bool overhead_is_profilers(const char *name);
