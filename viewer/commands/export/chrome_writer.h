/* Single trace events, a line each.
 *
 * Most events differ from an earlier one only in their times and ids. So YAJL encodes each kind
 * once, as a template with a blank for each such number, and an event only fills those in. */
#pragma once

#include "base/json.h"
#include "tracefile/schema.h"

struct chrome_event {
    const char *phase, *category, *name; /* literals, but for the name; metadata has no category */
    int64_t pid, thread, time;
};

/* With an event's phase, category, pid and thread, this must settle all but its blanks. */
struct chrome_kind {
    int64_t ids[7];
};
#define CHROME_KIND(...) (&(const struct chrome_kind){{__VA_ARGS__}})

struct chrome_writer *chrome_writer_new(FILE *stream);
void chrome_writer_free(struct chrome_writer *writer);

/* Returns where to put the event's fixed members, or NULL if its template has them already. `kind`
 * is NULL for an event that is like no other. */
struct json *chrome_begin(struct chrome_writer *writer, const struct chrome_event *event,
                          const struct chrome_kind *kind);

/* Opens the event's "args". Members added after this are in them. */
void chrome_args(struct chrome_writer *writer);
void chrome_end(struct chrome_writer *writer);

/* The blanks, of which an event has at most 8. A time goes from nanoseconds to microseconds. */
void chrome_int(struct chrome_writer *writer, const char *key, int64_t value);
void chrome_time(struct chrome_writer *writer, const char *key, int64_t nanoseconds);

/* Text from a trace that should be a JSON array: as one if it is, else as a string, and not at all
 * if it is empty. */
void chrome_list(struct json *json, const char *key, const char *text);
