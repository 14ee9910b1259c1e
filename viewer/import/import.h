/* Converts other profilers' traces to ours. Nothing else in the viewer knows their formats. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether the file's first bytes suggest a format that import_trace() reads. */
bool import_recognises(const char *path);

/* Writes a .cutrace file into `directory` for each process in the file at `path`, and adds their
 * paths to `created`, which owns them. What was wrong with the input but could be read past goes
 * into the traces as notes. On failure nothing is left behind, and the error names `path`. */
bool import_trace(const char *path, const char *directory, GPtrArray *created, GError **error);

/* The same, for files that will be kept: slower, and smaller. The text of each note is also added
 * to `warnings`, which owns it. */
bool import_trace_compactly(const char *path, const char *directory, GPtrArray *created,
                            GPtrArray *warnings, GError **error);
