/* What things are called. A run has one of these, as run->names.
 *
 * Any thread may ask, and asking again is an array lookup. The texts last as long as the run, and
 * equal ones from one function have one address, so they serve as keys. They are whole and may hold
 * anything: signature.h shortens them, and output/ makes them safe. */
#pragma once

#include "tracefile/catalog.h"

/* The fields are for names.c and the inline functions below. */
struct names {
    const struct catalog *catalog;
    bool keep_counters;
    const char **by_id; /* demangled; NULL until asked for */
    GMutex lock;
    struct catalog *demangled, *expanded;
    GString *scratch;
};

/* The catalog must no longer change. */
struct names *names_new(const struct catalog *catalog, bool keep_counters);
void names_free(struct names *names);

/* The rare halves of the next two. */
const char *names_demangle_anew(struct names *names, string_id id);
const char *names_nameless_work(const struct names *names, int64_t kind, shape_id shape);

/* A kernel's or function's name, demangled in full if it was mangled. */
static inline const char *names_demangled(struct names *names, string_id id)
{
    const char *name = __atomic_load_n(&names->by_id[id], __ATOMIC_ACQUIRE);

    return G_LIKELY(name) ? name : names_demangle_anew(names, id);
}

/* A kernel's name, or as nsys has them, "[CUDA memcpy Host-to-Device]" and "[CUDA memset]". */
static inline const char *names_gpu_work(struct names *names, const struct gpu_row *work)
{
    return work->kind != GPU_MEMCPY && work->kind != GPU_MEMSET && work->name
               ? names_demangled(names, work->name)
               : names_nameless_work(names, work->kind, work->shape);
}

/* "step {n}", or with --keep-counters "step 12". */
const char *names_range(struct names *names, const struct range_row *range);

/* Whether some became CATALOG_OTHER for lack of room. */
bool names_overflowed(const struct names *names);

const char *copy_name(int64_t copy_kind);          /* "[CUDA memcpy Host-to-Device]" */
const char *copy_direction(int64_t copy_kind);     /* "HtoD" */
const char *memory_kind_name(int64_t memory_kind); /* "Pageable" */

enum {
    CUDA_RESULT_NOT_READY = 600
};

/* "cudaErrorInsufficientDriver" or, with CALL_DRIVER in the flags, "CUDA_ERROR_NO_DEVICE". NULL for
 * a code that is not known. */
const char *cuda_result_name(int64_t result, int64_t call_flags);
