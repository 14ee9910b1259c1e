/* What the recorder needs of the CUPTI source, which the driver starts from cuInit(). */
#pragma once

#include "activity.h"
#include "flush.h"

struct thread;

/* Says in the trace why there will be no GPU times, if there will be none. For an entered thread
 * whose launch or copy has returned `result`. */
void cupti_explain_absence(struct thread *thread, int result);
