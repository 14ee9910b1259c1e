/* Turns CUPTI's records into GPU rows, joined to their launches and to where they were captured. */
#pragma once

#include "lanes.h"

struct work *work_new(void);
void work_free(struct work *work);

void work_add_launch(struct collector *collector, const struct call_row *call, bool awaited);
void work_add(struct collector *collector, struct lane_reader *lane,
              const struct gpu_record *record, int64_t delivered);
void work_add_graph_node(struct collector *collector, struct lane_reader *lane,
                         const struct graph_node_record *record);

/* Work can be reported before the call that launched it returns, so what has no launch is held.
 * Call the first before a pass, and the second once that pass has caught up. */
void work_note_calls_in_progress(struct collector *collector);
void work_settle(struct collector *collector);

void work_describe_awaited(struct collector *collector, struct checkpoint_row *checkpoint);

/* No more records will come: writes what is held, and counts the launches that got none. */
void work_finish(struct collector *collector);

void work_move(struct collector *collector, struct catalog_copier *copier);
