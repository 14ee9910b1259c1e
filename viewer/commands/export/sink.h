/* A stream into an output file, gzipped or plain, that remembers why it first failed. */
#pragma once

#include "base/outfile.h"

struct sink {
    FILE *stream;
    int failure; /* an errno; once it is set, there is no use in writing more */
    void *gzip;  /* for sink.c alone */
};

struct sink *sink_open(struct outfile *file, bool gzipped);

/* Frees it. The error gives only the cause. */
bool sink_close(struct sink *sink, GError **error);

bool sink_name_is_gzip(const char *path);
