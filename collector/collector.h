/* The collector: drains one process's lanes into its trace. All of it runs on one thread, apart
 * from the symbolizer.
 *
 * Records flow from the merge, through decode.c, to the parts, and from those into the tables. A
 * part is given what it uses when it is made, and knows nothing of the collector. It has, where it
 * needs them:
 *
 *   PART_restate()  writes again what a new segment needs in order to stand alone
 *   PART_move()     carries its ids over to a new catalog, which is how memory stays bounded */
#pragma once

#include "merge.h"

struct collector;

/* `channel_bytes` is the size of the mapping. NULL, with an error for the user, if there can be no
 * trace. */
struct collector *collector_new(struct channel *channel, size_t channel_bytes, GError **error);
void collector_free(struct collector *collector);

/* Drains what has been sent, and does whatever is due. */
enum pass_result collector_pass(struct collector *collector);

bool collector_awaits_symbols(const struct collector *collector);

/* Writes everything known, and what is in progress, so that the file is whole. Passes may follow,
 * for what destructors do. Returns what the trace lacks and what to do, for g_free(); or NULL. */
char *collector_finish(struct collector *collector, enum ending ending);

/* Why the trace cannot be written any further, or NULL. */
const char *collector_failure(struct collector *collector);

/* Any thread may call this. */
void collector_mark_program_ended(struct collector *collector);
