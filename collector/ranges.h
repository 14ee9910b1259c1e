/* Pairs the two ends of ranges and steps, and knows what is open on each thread. A range is kept if
 * a window was open at any time during it. */
#pragma once

#include "lanes.h"
#include "windows.h"

struct ranges *ranges_new(struct tables *tables, struct facts *facts, struct lane_table *lanes,
                          struct windows *windows);
void ranges_free(struct ranges *ranges);

void ranges_push(struct ranges *ranges, struct lane_reader *lane, const struct range_record *record,
                 int64_t time);
void ranges_pop(struct ranges *ranges, struct lane_reader *lane, uint64_t domain, int64_t time);
void ranges_start(struct ranges *ranges, struct lane_reader *lane,
                  const struct range_record *record, int64_t time);
void ranges_end(struct ranges *ranges, struct lane_reader *lane, uint64_t id, int64_t time);
void ranges_mark(struct ranges *ranges, struct lane_reader *lane, const struct range_record *record,
                 int64_t time);
void ranges_step(struct ranges *ranges, struct lane_reader *lane, int64_t number, int64_t time);

/* Of the lane's innermost range, which is one of NCCL's calls. */
void ranges_set_collective(struct ranges *ranges, const struct lane_reader *lane,
                           collective_id collective, int64_t number);

/* The thread has ended with these still pushed. */
void ranges_abandon(struct ranges *ranges, struct lane_reader *lane, int64_t time);

scope_id ranges_scope(struct ranges *ranges, const struct lane_reader *lane);

/* Where the lane's thread is now, given its stack. */
site_id ranges_site(struct ranges *ranges, const struct lane_reader *lane,
                    const struct origin *origin);

void ranges_write_open(struct ranges *ranges, int64_t now);
void ranges_move(struct ranges *ranges, struct catalog_copier *copier);
