/* A bar on stderr, if that is a terminal and the command has taken a second. One thread at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *title;
    uint64_t total;
    int64_t next_draw;
    bool drawn;
};

struct progress progress_begin(const char *title, uint64_t total);

/* Reads the clock, so call it per block and not per row. */
void progress_update(struct progress *progress, uint64_t done);

/* Erases the bar. May be called twice. */
void progress_end(struct progress *progress);

/* No more bars: for when rows are about to stream to the same terminal. */
void progress_silence(void);
