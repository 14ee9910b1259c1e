/* The summary: one screen, or every row as JSON or CSV. */
#pragma once

#include "commands/summary/summary.h"
#include "output/sheet.h"

/* What ran, for how long, and how busy the GPUs were. In JSON, also the totals. */
void summary_write_overview(struct document *document, struct run *run,
                            const struct summary *summary);

/* The kernels, copies, calls and ranges. */
void summary_write_lists(struct document *document, const struct summary *summary);

/* The columns that --sort may name. */
extern const struct column summary_sort_columns[];
