/* Reads a file, gzipped or plain, on a thread of its own and a few chunks ahead of its caller. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    CHUNK_BYTES = 256 << 10
};

struct chunk {
    size_t size;         /* 0 at the end */
    bool cut;            /* at the end: the gzip stream stops short */
    const char *failure; /* at the end: why the rest cannot be read, or NULL */
    unsigned char bytes[CHUNK_BYTES];
};

struct unpacker;

struct unpacker *unpacker_open(const char *path, GError **error);
void unpacker_close(struct unpacker *unpacker);

/* The chunk is valid until the next call. Do not call again after the end. */
const struct chunk *unpacker_next(struct unpacker *unpacker);
