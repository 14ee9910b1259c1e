/* What the page tells of an event when it is picked: its name, launch, shape and stack. */
#pragma once

#include "commands/html/page.h"
#include "commands/html/timeline.h"

struct details;

struct details *details_new(struct page *page);
void details_free(struct details *details);

/* The index in "events" of what describes a slice's longest event, apart from its times. */
int64_t details_add(struct details *details, const struct track *track, const struct slice *slice);

/* The keys "events", "places", "stacks", "frames" and "facts". */
void details_write(const struct details *details, struct json *json);
