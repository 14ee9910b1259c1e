/* The parts of the page's data. Each reads the run, and writes keys of the open object. */
#pragma once

#include "commands/html/page.h"
#include "commands/summary/summary.h"

/* "timeline" and "utilisation". */
void page_write_timeline(struct page *page, const struct summary *summary, int64_t max_slices);

/* "critical_path": [kind of track, process, stream or thread, start, duration] for each stretch. */
void page_write_critical_path(struct page *page);

/* "memory": the series. */
void page_write_memory(struct page *page);

/* "flames": each the SVG that `cutrace flame` draws. */
void page_write_flames(struct page *page);

/* "reports": the JSON of the summary's lists and of other reports, with their sheets by column. */
bool page_write_tables(struct page *page, const struct summary *summary, GError **error);
