/* Says what is missing from a run. Every output does, after it has read the events. */
#pragma once

#include "base/json.h"
#include "run/run.h"

/* On stderr, a line each. */
void warnings_print(struct run *run);

/* The keys "complete" and "warnings" of the open object. */
void warnings_write_json(struct json *json, struct run *run);
