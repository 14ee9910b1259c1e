/* Says what is missing from a run. Every output does, after it has read the events. */
#pragma once

#include "base/json.h"
#include "run/run.h"

/* As the keys "complete" and "warnings" of the open object or, without `json`, on stderr. */
void warnings_of_run(struct json *json, struct run *run);
void warnings_write(struct json *json, char *const *warnings, bool is_complete);
