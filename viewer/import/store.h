/* Writes a capture out as trace files, one for each process that did anything. */
#pragma once

#include "capture.h"

struct destination {
    const char *directory;
    int level;           /* zstd's */
    GPtrArray *created;  /* gets the path of each file, even on failure */
    GPtrArray *warnings; /* unless NULL, gets a copy of each note's text */
};

/* The files' names begin with `stem`. */
bool capture_store(struct capture *capture, const struct destination *destination, const char *stem,
                   GError **error);
