/* What `report critical-path` and `whatif` both print. */
#pragma once

#include "analysis/path/totals.h"
#include "output/sheet.h"

extern const struct column path_columns[];

/* What was followed, and how sure its edges are: keys in JSON, and otherwise remarks. */
void path_write_coverage(struct document *document, struct run *run,
                         const struct graph_coverage *coverage);

/* "kernels 71.2%, host 28.0% and latency 0.8%", for g_free(). */
char *path_parts_text(const struct path_totals *totals);

/* An object with the time of each part, per step. */
void path_write_parts(struct json *json, const char *key, const struct path_totals *totals,
                      double step_count);

/* Finishes the totals. */
void path_write_rows(struct document *document, struct sheet_layout layout, const struct run *run,
                     struct attribution *attribution, struct path_totals *totals,
                     double step_count);
