/* Keeps different texts different when a column is too narrow for them. */
#pragma once

#include <glib.h>

/* Returns a new text of at most `width` columns. */
typedef char *shortener(const char *text, size_t width);

/* For those of `texts` that shorten alike, a table from each to a label that is its own: it ends
 * with the words in which they differ, as in "device_kernel<Gemm> [fp8_plain]". */
GHashTable *labels_apart(const GPtrArray *texts, shortener *shorten, size_t width);
