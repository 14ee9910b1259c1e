/* A comparison of two runs, as sheets. */
#pragma once

#include "cli/host_text.h"
#include "commands/diff/diff.h"
#include "output/sheet.h"

extern const struct column diff_columns[];

/* "Median step time rose by 12.0%, from 10.0 ms to 11.2 ms". For g_free(). */
char *diff_describe(const struct diff *diff, enum diff_measure measure);

/* The doubts, then each run's own warnings. For g_strfreev(). */
char **diff_warnings(const struct diff *diff, struct run *const runs[DIFF_SIDES]);

/* All but the warnings. */
void diff_write(struct document *document, const struct diff *diff,
                struct run *const runs[DIFF_SIDES], const struct host_share *cause);
