/* A run laid out in tracks for drawing, in a bounded number of slices however long it is.
 *
 * While there is room, each event is a slice. Past that, neighbours shorter than a `grain` share
 * one, and the grain doubles as often as it must. A stretch from the middle of the run is spared.
 * Every event is in exactly one slice, so counts and totals stay exact. */
#pragma once

#include "run/events.h"

enum {
    TIMELINE_MIN_SLICES = 1000,
    TIMELINE_MAX_ROWS = 64, /* in one track; events that overlap in the last are merged */
};

/* A thread's tracks are shown in this order. */
enum track_kind {
    TRACK_STREAM,
    TRACK_STEPS,
    TRACK_RANGES,
    TRACK_SPANS, /* start/end ranges, which need not nest */
    TRACK_MARKS,
    TRACK_SAMPLES,
    TRACK_PYTHON,
    TRACK_OPERATORS,
    TRACK_CALLS,
    TRACK_OVERHEAD,
    TRACK_KINDS
};

struct slice {
    int64_t start, end;
    int64_t count, total_ns;
    bool spared;
    union { /* the longest of its events, in the member that suits the track */
        struct event event;
        struct call_row call;
        struct gpu_row gpu;
        struct range_row range;
        struct sample_row sample;
    } longest;
};

struct track {
    enum track_kind kind;
    const struct process *process; /* NULL in the one that takes what has no room for a track */
    int64_t device;                /* of a stream */
    int64_t number;                /* the stream's or thread's */
    GPtrArray *rows;               /* each a GArray of struct slice, in order and apart */
};

struct timeline {
    GPtrArray *tracks; /* all streams, then all threads, each by process */
    int64_t event_count, slice_count;
    int64_t grain_ns;       /* 0 if nothing was merged for lack of room */
    struct interval spared; /* events that start in here were not; empty if there are none */
};

/* `expected` is the number of calls, GPU rows and annotations in the first turn, for finding the
 * middle, and `share` is the part of the run's that those are. */
struct timeline *timeline_new(int64_t max_slices, int64_t expected, double share);
void timeline_free(struct timeline *timeline);

/* Takes calls, GPU rows, ranges and samples from a cursor, in the order of their starts. */
void timeline_add(struct timeline *timeline, const struct item *item);

/* Lets the events of other processes follow, from the start of the run again. The stretch that was
 * spared in the first turn is spared for them too. */
void timeline_next_turn(struct timeline *timeline);

/* Puts the tracks in order, after the last event. */
void timeline_finish(struct timeline *timeline);
