#include "analysis/sweep/call_class.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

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
    {CALL_CLASS_ALLOCATE, "cuda*Malloc*"},
    {CALL_CLASS_ALLOCATE, "cu*MemAlloc*"},
    {CALL_CLASS_ALLOCATE, "cu*HostAlloc"},
    {CALL_CLASS_ALLOCATE, "cu*HostRegister"},
    {CALL_CLASS_ALLOCATE, "cu*MemCreate"},
    {CALL_CLASS_ALLOCATE, "cu*MemMap"},
    {CALL_CLASS_ALLOCATE, "cu*MemSetAccess"},
    {CALL_CLASS_FREE, "cudaFree*"},
    {CALL_CLASS_FREE, "cudaHostFree"},
    {CALL_CLASS_FREE, "cuMemFree*"},
    {CALL_CLASS_FREE, "cu*HostUnregister"},
    {CALL_CLASS_FREE, "cu*MemRelease"},
    {CALL_CLASS_FREE, "cu*MemUnmap"},
};

enum call_class call_class_of_name(const char *name)
{
    g_autofree char *as_cuda =
        g_str_has_prefix(name, "hip") ? g_strconcat("cuda", name + strlen("hip"), NULL) : NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (!fnmatch(patterns[i].glob, as_cuda ?: name, 0))
            return patterns[i].class;
    return CALL_CLASS_OTHER;
}

/* CUPTI reports these as overhead, but a program pays them with no profiler too. */
bool overhead_is_profilers(const char *name)
{
    static const char *const cudas[] = {"*Loading*", "*Compil*", "*JIT*", "*Command Buffer Full*"};

    for (size_t i = 0; i < G_N_ELEMENTS(cudas); i++)
        if (!fnmatch(cudas[i], name, FNM_CASEFOLD))
            return false;
    return true;
}
