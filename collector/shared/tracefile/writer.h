/* Writes one process's trace. Rows name definitions by their ids in the caller's catalog; the
 * writer puts those that are used into each segment. For one thread at a time.
 *
 * The first failure to write is kept, nothing is written after it, and the file stays readable up
 * to there. So callers need only look at writer_error() now and then. */
#pragma once

#include "catalog.h"

#define TRACE_SUFFIX ".cutrace"

struct writer;

/* Creates DIRECTORY/STEM.cutrace, or STEM.2.cutrace and so on if that exists, private to the user
 * and never through a symbolic link. Returns a descriptor and its path, or -1. */
int trace_create(const char *directory, const char *stem, char **path, GError **error);

/* `level` is zstd's. Call writer_begin_segment() before adding anything. */
struct writer *writer_new(int level);
void writer_free(struct writer *writer);

/* Flushes, then starts a segment at the end of `fd`, which the caller keeps. The caller goes on to
 * restate the process row and whatever else the segment needs to stand alone. */
void writer_begin_segment(struct writer *writer, int fd, const struct catalog *catalog);

/* What the segment holds so far would be in the next one too, so it does not count as filling it.
 */
void writer_mark_restated(struct writer *writer);

/* Whether it is time for a new segment. */
bool writer_segment_is_full(const struct writer *writer);

/* Whether the next segment should go in another file, well before readers would refuse this one. */
bool writer_file_is_full(const struct writer *writer);

/* Adds a row of any table but a definition's. Rows may come in any order, but the nearer it is to
 * time order, the smaller the file and the less memory its readers need. */
void writer_add(struct writer *writer, enum table table, const void *row);

/* Writes all that was added. An end row goes last. */
void writer_flush(struct writer *writer);

/* The definitions that the segment has used so far, under its own ids. */
const struct catalog *writer_definitions(const struct writer *writer);

uint64_t writer_bytes_written(const struct writer *writer);

/* An errno, or 0. */
int writer_error(const struct writer *writer);
