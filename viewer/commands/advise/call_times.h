/* How long each CUDA call usually takes in a run. */
#pragma once

#include "run/events.h"

struct call_times;

struct call_times *call_times_new(const struct run *run);
void call_times_free(struct call_times *times);

/* Takes a scan's batches of calls, on any of its workers. */
void call_times_add(struct call_times *times, const struct batch *batch);

/* Once the scan is over. `name` is a text of the run. 0 if there was no such call. */
double call_times_median(const struct call_times *times, const char *name);
