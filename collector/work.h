/* Turns CUPTI's records into GPU rows, joined to their launches and to where they were captured. */
#pragma once

#include "lanes.h"
#include "library_calls.h"
#include "windows.h"

struct gpu_work *work_new(struct tables *tables, struct facts *facts, struct lane_table *lanes,
                          struct windows *windows, const struct library_calls *library_calls,
                          int64_t process_start);
void work_free(struct gpu_work *work);

void work_add_launch(struct gpu_work *work, const struct call_row *call, bool awaited);
void work_add(struct gpu_work *work, struct lane_reader *lane, const struct gpu_record *record,
              int64_t delivered);

/* `site` is where it was made, unless it is a clone. */
void work_add_graph_node(struct gpu_work *work, const struct graph_node_record *record,
                         site_id site);

/* Work can be reported before the call that launched it returns, so what has no launch is held.
 * Call the first before a pass, and the second once that pass has caught up: it returns how many
 * launches still await their records. */
void work_note_calls_in_progress(struct gpu_work *work);
uint64_t work_settle(struct gpu_work *work);

void work_describe_awaited(struct gpu_work *work, struct checkpoint_row *checkpoint);

/* No more records will come: writes what is held, and counts the launches that got none. */
void work_finish(struct gpu_work *work, enum ending ending);

bool work_lost_times(const struct gpu_work *work);

void work_move(struct gpu_work *work, struct catalog_copier *copier);

/* Call last. Most launches will never be asked about again, so what does not fit is no loss yet. */
void work_move_launches(struct gpu_work *work, struct catalog_copier *copier);
