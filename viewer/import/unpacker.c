#include "unpacker.h"

#include <errno.h>
#include <zlib.h>

enum {
    CHUNKS = 8
};

struct unpacker {
    gzFile file;
    void (*filter)(char *text);
    GThread *thread;
    GAsyncQueue *empty, *full;
    struct unpacked_chunk *lent;
    struct unpacked_chunk chunks[CHUNKS];
};

static void fill(gzFile file, struct unpacked_chunk *chunk)
{
    int size = gzread(file, chunk->bytes, CHUNK_BYTES), status, byte = 0;

    while (size >= CHUNK_BYTES && size < CHUNK_BYTES + CHUNK_SLACK && byte != '}' &&
           (byte = gzgetc(file)) >= 0)
        chunk->bytes[size++] = byte;
    gzerror(file, &status);
    chunk->size = MAX(size, 0);
    chunk->bytes[chunk->size] = '\0';
    chunk->position = gzoffset(file);
    chunk->cut = status == Z_BUF_ERROR;
    chunk->failure = size >= 0           ? NULL
                     : status == Z_ERRNO ? g_strerror(errno)
                                         : "the gzip data is damaged";
}

/* Runs to the end of the file, or until it is handed the unpacker itself in place of a chunk. */
static void *unpack(void *data)
{
    struct unpacker *unpacker = data;

    for (bool more = true; more;) {
        struct unpacked_chunk *chunk = g_async_queue_pop(unpacker->empty);
        if (chunk == data)
            break;
        fill(unpacker->file, chunk);
        unpacker->filter((char *)chunk->bytes);
        more = chunk->size > 0;
        g_async_queue_push(unpacker->full, chunk);
    }
    return NULL;
}

struct unpacker *unpacker_open(const char *path, void (*filter)(char *text), GError **error)
{
    gzFile file = gzopen(path, "rbe");
    if (!file) {
        g_set_error_literal(error, G_FILE_ERROR, g_file_error_from_errno(errno), g_strerror(errno));
        return NULL;
    }
    gzbuffer(file, CHUNK_BYTES / 4);

    struct unpacker *unpacker = g_new0(struct unpacker, 1);
    unpacker->file = file;
    unpacker->filter = filter;
    unpacker->empty = g_async_queue_new();
    unpacker->full = g_async_queue_new();
    for (size_t i = 0; i < CHUNKS; i++)
        g_async_queue_push(unpacker->empty, &unpacker->chunks[i]);
    unpacker->thread = g_thread_new("unpack", unpack, unpacker);
    return unpacker;
}

void unpacker_close(struct unpacker *unpacker)
{
    g_async_queue_push_front(unpacker->empty, unpacker);
    g_thread_join(unpacker->thread);
    g_async_queue_unref(unpacker->empty);
    g_async_queue_unref(unpacker->full);
    gzclose(unpacker->file);
    g_free(unpacker);
}

const struct unpacked_chunk *unpacker_next(struct unpacker *unpacker)
{
    if (unpacker->lent)
        g_async_queue_push(unpacker->empty, unpacker->lent);
    unpacker->lent = g_async_queue_pop(unpacker->full);
    return unpacker->lent;
}
