#include "cli/user_code.h"

static char **patterns;

static const GOptionEntry entries[] = {
    {"user-code", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &patterns,
     "Your code is what has this in its path; may be a glob, and repeated (default: all but "
     "installed packages and libraries)",
     "PATTERN"},
    {0}};

const struct option_set user_code_options = {.entries = entries};

struct attribution *selected_attribution(const struct run *run)
{
    return attribution_new(run, patterns);
}
