/* The other ways in which nsys names GPU work: by base name, mangled, and under its range. */
#pragma once

#include "run/run.h"

enum kernel_spelling {
    SPELLING_DEMANGLED,
    SPELLING_BASE,   /* without namespaces, template arguments or parameters */
    SPELLING_MANGLED /* as the trace has it */
};

struct kernel_naming;

/* `is_brief` has kernel_naming_join() shorten kernels' names for a terminal. */
struct kernel_naming *kernel_naming_new(struct run *run, enum kernel_spelling spelling,
                                        bool with_range, bool is_brief);

/* Warns if mangled names were wanted that the trace does not have. */
void kernel_naming_free(struct kernel_naming *naming);
typedef struct kernel_naming KernelNaming;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelNaming, kernel_naming_free)

/* From any thread, as names_gpu_work(). The text lasts as long as the naming. */
const char *kernel_naming_name(struct kernel_naming *naming, const struct gpu_row *work);

/* From any thread. The innermost range around a kernel's launch, or else around the thread that
 * waited for it. NULL if there is none, or none was asked for. */
const char *kernel_naming_range(const struct kernel_naming *naming, const struct gpu_row *work);

/* "range/name", or the name alone if `range` is NULL. Valid until the next call. */
const char *kernel_naming_join(struct kernel_naming *naming, const char *range, const char *name);
