/* Flame graphs, written out. Write errors are left in the stream. */
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "commands/flame/flame.h"

/* A line for each stack: its frames, joined by ";", a space, and its weight. */
void flame_write_folded(FILE *stream, const struct flame *flame);

/* The heavy branches, indented, for a terminal. */
void flame_write_tree(FILE *stream, const struct flame *flame);

/* A picture that stands alone, with zoom and search where scripts run. A comparison is red where
 * the second run took more, and blue where it took less. `subject` names the run or runs, and
 * `warnings` ends with NULL. */
void flame_write_svg(FILE *stream, const struct flame *flame, const char *subject,
                     char *const *warnings);

/* An object with "measure" ("GPU time"), "is_time", "is_comparison", "omitted" and two arrays:
 *   "labels": [text, whole name or "", place or ""]
 *   "nodes":  [depth, label, style, total, self, count, inferred], depth first; a comparison's
 *             also have before and after. The styles are flame_style()'s.
 * The lightest nodes are left out, and counted in "omitted", so that at most `max_nodes` remain. */
void flame_write_json(struct json *json, const char *key, const struct flame *flame,
                      size_t max_nodes);

/* "GPU time", "CUDA calls". */
const char *flame_measure(const struct flame *flame);

/* A weight, as a duration or a count. */
struct human flame_amount(const struct flame *flame, int64_t weight);

/* What colours a node: "range", "operator", "python", "native", "library", "note", "call", "kernel"
 * or "copy". In a comparison, "same", or "more1" to "more4", or "less1" to "less4". */
const char *flame_style(const struct flame *flame, const struct flame_node *node);

/* A label's text in at most `width` columns, safe for a terminal; for g_free(). */
char *flame_label_fit(const struct flame_label *label, size_t width);
