/* The trace's files. A new one begins after hours of recording, when the writer says so. Under
 * --keep-last each holds about an eighth of what is kept, and the oldest are deleted. */
#pragma once

#include "channel/channel.h"
#include "tracefile/writer.h"

/* Makes the run's directory if need be, and the first file. */
struct output *output_open(const struct process_info *process, const struct writer *writer,
                           int64_t now, GError **error);
void output_close(struct output *output);

int output_descriptor(const struct output *output);
const char *output_path(const struct output *output);

bool output_needs_new_file(const struct output *output, int64_t now);
void output_next_file(struct output *output, int64_t now);

/* What has been written to this file so far would be in the next one too. */
void output_mark_restated(struct output *output);

/* Any thread may call this. */
void output_mark_program_ended(struct output *output);

/* These two leave what they find for output_failure(). */
void output_check_not_deleted(struct output *output);
void output_check_written(struct output *output);

/* Where the file is now, for g_free(), if it is no longer where it was made. */
char *output_find_if_moved(const struct output *output);

/* Why no more can be written, and what to do; or NULL. */
const char *output_failure(struct output *output);
