/* Keeps a file of metrics for node_exporter's textfile collector. docs/fleets.md lists them. */
#pragma once

#include "cli/driver.h"

/* Opens the job's run and writes the file. If the run is live, and unless `once`, it goes on until
 * the run ends or a signal comes, and then removes the file, which would be served for ever. */
bool prometheus_follow(struct job *job, const char *path, bool once, int64_t interval_ns,
                       int64_t period_ns, GError **error);
