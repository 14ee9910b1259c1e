/* Shortens a stack to what its author would recognise: their own lines, the layers, the operators
 * and the way into each library. */
#pragma once

#include "analysis/attribution/attribution.h"

/* What a frame of code should have as its `prominence`. */
enum prominence prominence_of_frame(const struct shown_frame *frame);

/* Fills `kept` with pointers to the frames that stay, in order. */
void collapse_library_frames(const struct shown_frame *all, size_t depth, GPtrArray *kept);

/* attribution_frames(), collapsed: pointers to struct shown_frame, for g_ptr_array_unref(). They
 * are valid as long as those frames. */
GPtrArray *collapsed_frames(struct attribution *attribution, const struct launch_place *place);
