/* Host samples. The program says when what a thread is doing changes, and a row covers the samples
 * in between, so a blocked thread costs next to nothing. */
#pragma once

#include "ranges.h"

struct samples *samples_new(struct tables *tables, const struct channel *channel,
                            struct lane_table *lanes, struct ranges *ranges,
                            const struct windows *windows, const struct process_info *process);
void samples_free(struct samples *samples);

/* `lane` is the sampler's. */
void samples_add(struct samples *samples, const struct lane_reader *lane,
                 const struct sample_record *record, int64_t time);

/* Call when a window has opened or closed. */
void samples_follow_window(struct samples *samples, int64_t time);

/* Writes all that is known up to `time`. Blocks cost more than the rows in them, so unless `now`,
 * this waits until there are some seconds' worth. */
void samples_write(struct samples *samples, int64_t time, bool now);

/* Only straight after they have been written. */
void samples_move(struct samples *samples, struct catalog_copier *copier);
