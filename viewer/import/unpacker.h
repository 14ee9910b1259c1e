/* Reads a file, gzipped or plain, on a thread of its own and a few chunks ahead of its caller. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CHUNK_BYTES = 256 << 10,
    CHUNK_SLACK = 4 << 10,
};

/* A chunk ends with a closing brace if one is near, so that the filter sees whole members. */
struct unpacked_chunk {
    size_t size;         /* 0 at the end */
    uint64_t position;   /* how much of the file, as stored, has been read */
    bool cut;            /* at the end: the gzip stream stops short */
    const char *failure; /* at the end: why the rest cannot be read, or NULL */
    unsigned char bytes[CHUNK_BYTES + CHUNK_SLACK + 1]; /* and a NUL */
};

struct unpacker;

/* Each chunk goes through `filter` first, on the other thread. */
struct unpacker *unpacker_open(const char *path, void (*filter)(char *text), GError **error);
void unpacker_close(struct unpacker *unpacker);

/* The chunk is valid until the next call. Do not call again after the end. */
const struct unpacked_chunk *unpacker_next(struct unpacker *unpacker);
