/* An output file that appears whole or not at all, even if the command is interrupted. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

struct outfile {
    FILE *stream;
    char *path; /* as given */

    /* The file behind `stream`, for a library such as SQLite that wants to open it by name. NULL
     * for stdout, a pipe or a device, which are written directly. */
    char *temporary;

    char *target; /* for outfile.c alone */
};

/* NULL, "-" and "/dev/stdout" mean stdout. Open it before the slow work, to fail early. */
struct outfile *outfile_open(const char *path, GError **error);

/* Checks every write, closes the stream and puts the file in place. */
bool outfile_commit(struct outfile *file, GError **error);

/* Discards the file unless it was committed. */
void outfile_free(struct outfile *file);
typedef struct outfile Outfile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outfile, outfile_free)
