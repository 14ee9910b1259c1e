/* CUPTI's activity buffers: handing them out, and passing their records to the collector. */
#pragma once

#include <stdatomic.h>

#include "library.h"

/* Call before any context exists, and once. */
CUptiResult records_register(void);

/* Counts the records that CUPTI has dropped since the last time. */
void records_count_dropped(void);

/* Goes up whenever CUPTI returns a buffer. */
extern _Atomic uint64_t records_progress;
