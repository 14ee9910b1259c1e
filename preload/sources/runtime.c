#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

#include "loader_error.h"
#include "stack/modules.h"

enum {
    MAX_RUNTIMES = 16,
    KNOWN_CALLERS = 4096
};

static const struct {
    const char *version; /* of its symbols, and its soname */
    const char *stem;    /* in the file name of a renamed copy too */
    const char *probe;   /* a function that every copy has and we do not wrap */
} libraries[MAJORS] = {
    [CUDA_12] = {"libcudart.so.12", "libcudart", "cudaRuntimeGetVersion"},
    [CUDA_13] = {"libcudart.so.13", "libcudart", "cudaRuntimeGetVersion"},
    [CUBLAS_12] = {"libcublas.so.12", "libcublas", "cublasCreate_v2"},
    [CUBLAS_13] = {"libcublas.so.13", "libcublas", "cublasCreate_v2"},
    [CUBLASLT_12] = {"libcublasLt.so.12", "libcublas", "cublasLtCreate"},
    [CUBLASLT_13] = {"libcublasLt.so.13", "libcublas", "cublasLtCreate"},
};

static struct runtime runtimes[MAJORS][MAX_RUNTIMES];
_Atomic(struct runtime *) sole_runtimes[MAJORS];

/* Each entry is a caller's page, times MAX_RUNTIMES, plus the index of its runtime. */
static _Atomic uintptr_t known_callers[MAJORS][KNOWN_CALLERS];
static _Atomic uint64_t known_as_of; /* a value of dlclose_activity */

void *library_at(const void *address)
{
    struct link_map *map;
    Dl_info info;

    if (!address || !dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP))
        return NULL;
    return dlopen(*map->l_name ? map->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

static void *runtime_seen_from(void *scope, enum major major)
{
    return library_at(dlvsym(scope, libraries[major].probe, libraries[major].version));
}

static void *any_loaded_runtime(enum major major)
{
    void *library = dlopen(libraries[major].version, RTLD_LAZY | RTLD_NOLOAD);
    return library ? library : runtimes[major][0].handle;
}

/* The loader's order: the global scope, then the caller's dependencies. After a tail call the
 * caller is not the one that was linked to us, and then any copy will have to do. */
static void *ask_loader(enum major major, const void *caller)
{
    void *loader_error = loader_error_save();
    void *library = runtime_seen_from(RTLD_DEFAULT, major);
    void *calling_library = library ? NULL : library_at(caller);

    if (calling_library) {
        library = runtime_seen_from(calling_library, major);
        dlclose(calling_library);
    }
    if (!library)
        library = any_loaded_runtime(major);
    loader_error_restore(loader_error);
    return library;
}

static struct runtime *add_runtime(enum major major, void *library)
{
    for (size_t i = 0; i < MAX_RUNTIMES; i++) {
        struct runtime *runtime = &runtimes[major][i];
        void *expected = NULL;

        if (atomic_compare_exchange_strong(&runtime->handle, &expected, library)) {
            /* Whichever of two new copies is added last must not leave the first as the only one.
             */
            sole_runtimes[major] = i == 0 ? runtime : NULL;
            if (runtimes[major][1].handle)
                sole_runtimes[major] = NULL;
            return runtime;
        }
        if (expected == library)
            return runtime;
    }
    return &runtimes[major][0];
}

static void forget_callers_if_any_were_unloaded(void)
{
    if (known_as_of == dlclose_activity)
        return;
    for (enum major major = 0; major < MAJORS; major++)
        for (size_t i = 0; i < KNOWN_CALLERS; i++)
            atomic_store_explicit(&known_callers[major][i], 0, memory_order_relaxed);
}

HOT struct runtime *runtime_search(enum major major, const void *caller)
{
    uintptr_t page = (uintptr_t)caller >> 12;
    _Atomic uintptr_t *entry = &known_callers[major][page % KNOWN_CALLERS];
    bool is_current =
        known_as_of == dlclose_activity; /* first: it is set once entries are cleared */
    uintptr_t known = *entry;

    if (is_current && known / MAX_RUNTIMES == page)
        return &runtimes[major][known % MAX_RUNTIMES];

    int saved_errno = errno;
    forget_callers_if_any_were_unloaded();
    void *library = ask_loader(major, caller);
    struct runtime *runtime = library ? add_runtime(major, library) : NULL;
    if (runtime)
        *entry = page * MAX_RUNTIMES + (runtime - runtimes[major]);
    known_as_of = dlclose_activity;
    errno = saved_errno;
    return runtime;
}

/* Another preload's wrapper, if it comes after us. */
static void *next_interposer(enum major major, const char *name)
{
    void *address = dlsym(RTLD_NEXT, name);
    Dl_info info;

    return address && dladdr(address, &info) && !strstr(info.dli_fname, libraries[major].stem)
               ? address
               : NULL;
}

static enum major major_of(const struct runtime *runtime)
{
    return ((uintptr_t)runtime - (uintptr_t)runtimes) / sizeof *runtimes;
}

void *runtime_resolve(struct runtime *runtime, unsigned function, const char *name)
{
    int saved_errno = errno;
    void *loader_error = loader_error_save();
    void *address = next_interposer(major_of(runtime), name);

    if (!address)
        address = dlvsym(runtime->handle, name, libraries[major_of(runtime)].version);
    loader_error_restore(loader_error);
    runtime->functions[function] = address;
    errno = saved_errno;
    return address;
}
