/* Exports a run as DIRECTORY/TABLE/run=NAME/rank=N/PROCESS.parquet. */
#pragma once

#include "run/run.h"

/* Each process is read by itself and has files of its own, so any number of exports may fill one
 * tree at once. `run_name` is NULL for fleet_run_name()'s. */
bool export_parquet(struct run *run, char *const *inputs, const char *directory,
                    const char *run_name, GError **error);
