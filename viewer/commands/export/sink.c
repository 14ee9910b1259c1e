#include "commands/export/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <zlib.h>

enum {
    BUFFER_BYTES = 128 << 10
};

static ssize_t pass_on(void *cookie, const char *bytes, size_t size)
{
    struct sink *sink = cookie;

    if (!sink->failure && size && !gzfwrite(bytes, 1, size, sink->gzip))
        sink->failure = errno ? errno : EIO;
    return (ssize_t)size;
}

struct sink *sink_open(struct outfile *file, bool gzipped)
{
    struct sink *sink = g_new0(struct sink, 1);

    /* Level 3 is the best of zlib's fast ones, and "T" writes the bytes as they are. */
    sink->gzip = gzdopen(fcntl(fileno(file->stream), F_DUPFD_CLOEXEC, 0), gzipped ? "w3" : "wT");
    if (sink->gzip)
        gzbuffer(sink->gzip, BUFFER_BYTES);
    else
        sink->failure = errno;
    sink->stream = fopencookie(sink, "w", (cookie_io_functions_t){.write = pass_on});
    return sink;
}

bool sink_close(struct sink *sink, GError **error)
{
    fclose(sink->stream);

    int failure = sink->failure;
    if (sink->gzip && gzclose(sink->gzip) != Z_OK && !failure)
        failure = errno ? errno : EIO;
    if (failure)
        g_set_error_literal(error, G_FILE_ERROR, g_file_error_from_errno(failure),
                            g_strerror(failure));
    g_free(sink);
    return !failure;
}

bool sink_name_is_gzip(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && g_ascii_strcasecmp(extension, ".gz") == 0;
}
