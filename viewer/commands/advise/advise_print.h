/* The verdict and the findings, for `advise` and for the summary. */
#pragma once

#include "commands/advise/advise.h"
#include "output/sheet.h"

/* Lines for the terminal, or the key "verdict". CSV has no place for it. */
void advice_write_verdict(struct document *document, const struct advice *advice);

/* Every finding in full, up to --limit: paragraphs, a sheet for CSV, or the key "findings". */
void advice_write_findings(struct document *document, const struct advice *advice, bool with_minor);

/* The first three that are not minor: two lines each, or the key "findings". Nothing for CSV. */
void advice_write_top_findings(struct document *document, const struct advice *advice);
