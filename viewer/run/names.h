/* What things are called. A run has one of these, as run->names.
 *
 * Any thread may ask, and asking again is an array lookup. The texts last as long as the run, and
 * equal ones from one function have one address, so they serve as keys. They are whole and may hold
 * anything: signature.h shortens them, and output/ makes them safe. */
#pragma once

#include "tracefile/catalog.h"

struct names;

/* The catalog must no longer change. */
struct names *names_new(const struct catalog *catalog, bool keep_counters);
void names_free(struct names *names);

/* A kernel's or function's name, demangled in full if it was mangled. */
const char *names_demangled(struct names *names, string_id id);

/* A kernel's name, or as nsys has them, "[CUDA memcpy Host-to-Device]" and "[CUDA memset]". */
const char *names_gpu_work(struct names *names, const struct gpu_row *work);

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
