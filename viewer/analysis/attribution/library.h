/* Tells the user's code from libraries', by its paths. */
#pragma once

#include "analysis/attribution/attribution.h"

/* The library that a frame of code belongs to, for g_free(); NULL if it is the user's.
 *
 * With `patterns`, the user's code is that whose source file or binary has one as a part of its
 * path, or matches one as a glob. Without, it is all that is not installed: see
 * docs/flame-graphs.md. `imported` says that Python's paths may have lost their sys.path prefix. */
char *library_of_frame(const struct shown_frame *frame, char *const *patterns, bool imported);

/* Whether torch.compile or torch.fx wrote a Python frame, to a cache or straight into exec(). */
bool is_generated_code(const struct shown_frame *frame);

/* `globs` ends with NULL. False if `text` is NULL. */
bool matches_any_glob(const char *const *globs, const char *text);

static inline const char *path_last_part(const char *path)
{
    const char *slash = __builtin_strrchr(path, '/');
    return slash ? slash + 1 : path;
}
