#include "analysis/sweep/call_class.h"

#include <fnmatch.h>
#include <glib.h>

/* The first match wins. */
static const struct {
    enum call_class class;
    const char *glob;
} patterns[] = {
    {CALL_CLASS_GRAPH_LAUNCH, "cu*GraphLaunch"},
    {CALL_CLASS_OTHER, "cu*Graph*"},
    {CALL_CLASS_SYNCHRONISE, "cu*Synchronize"},
    {CALL_CLASS_ASYNC_COPY, "cu*Memcpy*Async"},
    {CALL_CLASS_ASYNC_COPY, "cu*Memset*Async"},
    {CALL_CLASS_BLOCKING_COPY, "cu*Memcpy*"},
    {CALL_CLASS_BLOCKING_COPY, "cu*Memset*"},
    {CALL_CLASS_OTHER, "cu*Async"},
    {CALL_CLASS_ALLOCATE, "cudaMalloc*"},
    {CALL_CLASS_ALLOCATE, "cuMemAlloc*"},
    {CALL_CLASS_ALLOCATE, "cu*HostAlloc"},
    {CALL_CLASS_ALLOCATE, "cu*HostRegister"},
    {CALL_CLASS_ALLOCATE, "cuMemCreate"},
    {CALL_CLASS_ALLOCATE, "cuMemMap"},
    {CALL_CLASS_ALLOCATE, "cuMemSetAccess"},
    {CALL_CLASS_FREE, "cudaFree*"},
    {CALL_CLASS_FREE, "cuMemFree*"},
    {CALL_CLASS_FREE, "cu*HostUnregister"},
    {CALL_CLASS_FREE, "cuMemRelease"},
    {CALL_CLASS_FREE, "cuMemUnmap"},
};

enum call_class call_class_of_name(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (!fnmatch(patterns[i].glob, name, 0))
            return patterns[i].class;
    return CALL_CLASS_OTHER;
}
