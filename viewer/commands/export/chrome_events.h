/* The traceEvents of PyTorch's schema. */
#pragma once

#include "commands/export/export.h"
#include "commands/export/stacks.h"

/* Writes the elements of the array, a line each. An event's "sf" is an id in `stacks`. */
void chrome_write_events(const struct export_job *job, struct stacks *stacks);

/* A GPU's number in the file, which is also its pid there. A file of several processes cannot use
 * their own numbers, which may each mean another GPU. */
static inline int64_t chrome_device_number(const struct export_job *job, int64_t device)
{
    return job->end - job->first > 1
               ? device
               : process_device_number(run_process(job->run, job->first), device);
}
