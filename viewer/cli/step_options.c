#include "cli/step_options.h"

#include "options/options.h"

static char *pattern, *warmup_text;
static int64_t warmup = WARMUP_AUTOMATIC;

static const GOptionEntry entries[] = {
    {"step", 0, 0, G_OPTION_ARG_STRING, &pattern,
     "What one iteration is: an NVTX range, a CUDA call or py:FUNCTION", "PATTERN"},
    {"warmup", 0, 0, G_OPTION_ARG_STRING, &warmup_text,
     "Set the first N steps aside, instead of those that are notably slow", "N"},
    {0},
};
const struct option_set step_options = {.entries = entries};

bool step_options_check(GError **error)
{
    if (pattern && (!*pattern || g_str_equal(pattern, STEP_PYTHON_PREFIX)))
        usage_error(error, "--step needs a range, a CUDA call or py:FUNCTION");
    else if (warmup_text && !g_ascii_string_to_signed(warmup_text, 10, 0, INT64_MAX, &warmup, NULL))
        usage_error(error, "--warmup '%s' is not a number of steps", warmup_text);
    else
        return true;
    return false;
}

struct steps *given_steps(struct run *run, GError **error)
{
    struct steps *steps = steps_find(run, pattern, error);

    if (steps)
        steps_measure(steps, run, warmup);
    return steps;
}
