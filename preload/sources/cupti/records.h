/* CUPTI's activity buffers: handing them out, and passing their records to the collector. */
#pragma once

#include <stdatomic.h>

#include "library.h"

/* Call before any context exists, and once. */
CUptiResult records_register(void);

/* Counts the records that CUPTI has dropped since the last time. */
void records_count_dropped(void);

/* How many buffers CUPTI has been given, and how many it has handed back and we have read. */
extern _Atomic uint64_t records_buffers_lent, records_buffers_returned;
