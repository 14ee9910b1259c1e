/* Makes deep stacks readable. For flame.c. */
#pragma once

#include "analysis/attribution/attribution.h"

/* Appends to `kept` pointers to the frames worth showing. Of each stretch of frames in one library
 * that is the first with a telling name, as a rule the function that was called from outside. */
void collapse_library_frames(const struct shown_frame *frames, size_t depth, GPtrArray *kept);
