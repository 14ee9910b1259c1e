/* --step and --warmup, for whatever counts per step. */
#pragma once

#include "analysis/steps/steps.h"
#include "cli/command.h"

extern const struct option_set step_options;

/* False with a usage error. */
bool step_options_check(GError **error);

/* The run's steps as those options define them, measured. They must have been checked. */
struct steps *given_steps(struct run *run, GError **error);
