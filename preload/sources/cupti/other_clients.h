/* Other users of CUPTI that arrive after us, such as torch.profiler and cupti-python. They get what
 * CUPTI would give them, we keep out of their way, and the user is told. */
#pragma once

#include "library.h"

/* Whether cuptiFinalize() may be called at any moment, unseen. Then only call CUPTI while the
 * program waits. Takes the loader's lock. */
bool other_clients_may_finalize(void);

/* A flush has returned `result`, which shows that cuptiFinalize() was called. */
void other_clients_note_shutdown(CUptiResult result);
