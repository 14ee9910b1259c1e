/* --user-code, for the commands that name the user's own lines. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "cli/command.h"

extern const struct option_set user_code_options;

/* An attribution for the run, with the patterns given. Free it before the run. */
struct attribution *selected_attribution(const struct run *run);
