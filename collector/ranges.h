/* Pairs the two ends of ranges and steps, and knows what is open on each thread. A range is kept if
 * a window was open at any time during it. */
#pragma once

#include "lanes.h"

struct ranges *ranges_new(void);
void ranges_free(struct ranges *ranges);
GArray *ranges_new_stack(void);

void ranges_push(struct collector *collector, struct lane_reader *lane,
                 const struct range_record *record, int64_t time);
void ranges_pop(struct collector *collector, struct lane_reader *lane, uint64_t domain,
                int64_t time);
void ranges_start(struct collector *collector, struct lane_reader *lane,
                  const struct range_record *record, int64_t time);
void ranges_end(struct collector *collector, struct lane_reader *lane, uint64_t id, int64_t time);
void ranges_mark(struct collector *collector, struct lane_reader *lane,
                 const struct range_record *record, int64_t time);
void ranges_step(struct collector *collector, struct lane_reader *lane, int64_t number,
                 int64_t time);

/* The thread has ended with these still pushed. */
void ranges_abandon(struct collector *collector, struct lane_reader *lane, int64_t time);

scope_id ranges_scope(const struct lane_reader *lane);

/* Fills in the scope and the forward operator of a site whose stack is set. */
void ranges_locate(struct collector *collector, const struct lane_reader *lane,
                   struct site_row *site);

void ranges_write_open(struct collector *collector);
void ranges_move(struct collector *collector, struct catalog_copier *copier);
