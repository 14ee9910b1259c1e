/* Perfetto's TracePacket messages: tracks, and events on them with interned names. Perfetto sorts
 * events by time, so they may come in any order; at one time, their order is kept. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct packets;

struct packets *packets_new(FILE *stream);
void packets_free(struct packets *packets);

enum perfetto_track_kind {
    TRACK_PLAIN,
    TRACK_PROCESS,
    TRACK_THREAD,
    TRACK_BYTES /* a counter */
};

struct perfetto_track {
    enum perfetto_track_kind kind;
    uint64_t parent;
    const char *name; /* a thread's may be empty */
    int64_t pid, thread;
};

/* Returns the new track's id. */
uint64_t packets_track(struct packets *packets, const struct perfetto_track *track);

/* TrackEvent.Type */
enum track_event {
    SLICE_BEGIN = 1,
    SLICE_END,
    TRACK_INSTANT,
    TRACK_COUNTER
};

/* The functions below add to the event that this begins, and packets_send() writes it. */
void packets_event(struct packets *packets, enum track_event type, uint64_t track, int64_t time);
void packets_send(struct packets *packets);

void packets_name(struct packets *packets, const char *category, const char *name);
void packets_value(struct packets *packets, int64_t value); /* of a counter */
void packets_flow(struct packets *packets, uint64_t id, bool ends_here);
void packets_number(struct packets *packets, const char *key, int64_t value);
void packets_text(struct packets *packets, const char *key, const char *text); /* unless empty */

/* A stack's text is costly to make, so try with NULL first: that fails only if `id` is not known.
 */
bool packets_stack(struct packets *packets, int64_t id, const char *text);
