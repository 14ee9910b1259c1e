/* Single trace events, a line each. */
#pragma once

#include "base/json.h"
#include "tracefile/schema.h"

/* Start with the stream and zeros. */
struct chrome_writer {
    FILE *stream;
    struct json *json; /* inside the open event, for the caller's own members */
    bool has_events, in_args;
};

struct chrome_event {
    const char *phase, *category, *name; /* metadata has no category, and no time */
    int64_t pid, thread, time;
};

void chrome_begin(struct chrome_writer *writer, const struct chrome_event *event);

/* Opens the event's "args". Members added after this are in them. */
struct json *chrome_args(struct chrome_writer *writer);
void chrome_end(struct chrome_writer *writer);

/* Nanoseconds, as microseconds with every digit. */
void chrome_time(struct chrome_writer *writer, const char *key, int64_t nanoseconds);

/* Text from a trace that should be a JSON array: as one if it is, else as a string, and not at all
 * if it is empty. */
void chrome_list(struct chrome_writer *writer, const char *key, const char *text);
