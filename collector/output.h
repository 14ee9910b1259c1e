/* The trace's files. A new one begins after hours of recording, when the writer says so. Under
 * --keep-last each holds about an eighth of what is kept, and the oldest are deleted. */
#pragma once

#include "collector.h"

/* Makes the run's directory if need be, and the first file. */
struct output *output_open(struct collector *collector, GError **error);
void output_close(struct output *output);

int output_descriptor(const struct output *output);

bool output_needs_new_file(const struct collector *collector);
void output_next_file(struct collector *collector);

/* What has been written to this file so far would be in the next one too. */
void output_mark_restated(struct collector *collector);

/* Any thread may call this. */
void output_mark_program_ended(struct output *output);

/* Why no more can be written, and what to do; or NULL. */
const char *output_failure(struct collector *collector);
