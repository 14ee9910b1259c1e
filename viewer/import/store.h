/* Writes a capture out as trace files, one for each process that did anything. */
#pragma once

#include "capture.h"

/* The files' names begin with `stem`, and their paths are added to `created`, even on failure.
 * `level` is zstd's. */
bool capture_store(struct capture *capture, const char *directory, const char *stem, int level,
                   GPtrArray *created, GError **error);
