/* Flushes CUPTI's buffers. One thread of ours does it all, so that a flush that never returns holds
 * up only that thread. */
#pragma once

#include <stdbool.h>

/* False if there is no thread to be had. */
bool flush_start_thread(void);

/* Collects the records that destroying a context would lose. */
void cupti_flush_before_teardown(void);

/* Collects all that is left, and stops for good, the first time that it is called. */
void cupti_flush_at_exit(void);

/* The same for a signal handler: it sends no note, but returns false if records were left behind.
 */
bool cupti_flush_and_stop(void);
