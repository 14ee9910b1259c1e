#include "cli/input.h"

#include "cli/options.h"
#include "run/tail.h"

bool input_open(struct input *input, char *const *paths, struct tail *tail, GError **error)
{
    input->run = tail ? tail_open_run(tail, paths, given_selection(), error)
                      : run_open(paths, given_selection(), error);
    if (!input->run || !given_step())
        return input->run;
    input->steps = steps_find(input->run, given_step(), error);
    return input->steps;
}

void input_close(struct input *input)
{
    g_clear_pointer(&input->attribution, attribution_free);
    steps_free(input->steps);
    run_close(input->run);
    *input = (struct input){0};
}

struct attribution *input_attribution(struct input *input)
{
    if (!input->attribution)
        input->attribution = attribution_new(input->run, given_user_code());
    return input->attribution;
}

const struct steps *input_steps(struct input *input)
{
    if (!input->steps)
        input->steps = steps_find(input->run, NULL, NULL);
    return input->steps;
}

const struct steps *input_measured_steps(struct input *input)
{
    input_steps(input);
    if (!input->steps_are_measured)
        steps_measure(input->steps, input->run, given_warmup());
    input->steps_are_measured = true;
    return input->steps;
}
