/* A site's stack, for the reports that show one. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "output/sheet.h"

/* For a cell: its frames from the outermost, parted by ";", for g_free(). NULL if it has none, and
 * on the terminal, where it would not fit. */
char *stack_text(const struct document *document, struct attribution *attribution, site_id site);

/* On the terminal only, and if it has any: its innermost frames under a heading, a line each,
 * collapsed as in a flame graph. */
void stack_print(struct document *document, struct attribution *attribution, site_id site,
                 const char *heading);
