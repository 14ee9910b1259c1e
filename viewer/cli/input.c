#include "cli/input.h"

#include "cli/options.h"
#include "run/tail.h"

static void note_startup(struct input *input)
{
    if (steps_slowest(input->steps))
        input->startup_ns = MAX(steps_steady_extent(input->steps).first - input->run->start, 0);
}

static bool keep_steady_state(struct input *input, GError **error)
{
    const struct steps *steps = input_measured_steps(input);

    if (!steps_slowest(steps)) {
        g_set_error(error, RUN_ERROR, 0,
                    "--steady finds no steps after warm-up in %s: see 'cutrace report steps'",
                    input->run->name);
        return false;
    }
    run_narrow(input->run, steps_steady_periods(steps), steps_steady_extent(steps));
    return true;
}

static bool apply_step_options(struct input *input, GError **error)
{
    if (given_step() && !(input->steps = steps_find(input->run, given_step(), error)))
        return false;
    return !given_steady() || keep_steady_state(input, error);
}

bool input_open(struct input *input, char *const *paths, struct tail *tail, GError **error)
{
    input->run = tail ? tail_open_run(tail, paths, given_selection(), error)
                      : run_open(paths, given_selection(), error);
    return input->run && apply_step_options(input, error);
}

bool input_open_process(struct input *input, const struct run *whole, const struct process *process,
                        GError **error)
{
    input->run = run_open_process(whole, process, given_selection(), error);
    return input->run && (process->is_auxiliary || apply_step_options(input, error));
}

void input_close(struct input *input)
{
    g_clear_pointer(&input->attribution, attribution_free);
    g_clear_pointer(&input->steady_periods, g_ptr_array_unref);
    g_clear_pointer(&input->memory, g_ptr_array_unref);
    g_free(input->breakdown);
    host_samples_free(input->samples);
    steps_free(input->steps);
    run_close(input->run);
    *input = (struct input){0};
}

const struct process_samples *input_samples(struct input *input, size_t process)
{
    if (!input->samples)
        input->samples = host_samples_read(input->run);
    return &input->samples->by_process[process];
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
    if (!input->steps_are_measured) {
        input_steps(input);
        steps_measure(input->steps, input->run, given_warmup());
        note_startup(input);
    }
    input->steps_are_measured = true;
    return input->steps;
}

const GPtrArray *input_memory(struct input *input)
{
    enum {
        SERIES_SLICES = 400
    };

    if (!input->memory)
        input->memory = memory_usage_by_allocator(input->run, input_steps(input), SERIES_SLICES);
    return input->memory;
}

const struct breakdown *input_breakdown(struct input *input)
{
    if (!input->breakdown)
        input->breakdown = break_down(input->run);
    return input->breakdown;
}

int64_t input_startup_ns(struct input *input)
{
    input_measured_steps(input);
    return input->startup_ns;
}

/* Whether the user has already said which stretch matters, when recording or now. */
static bool stretch_was_chosen(const struct run *run)
{
    const struct selection *selection = given_selection();
    const struct process *first = run_process(run, 0);

    return selection->from || selection->to || selection->ranges || first->windows->len ||
           source_is_framework(first->row.source);
}

/* One step shows no steady state, and a filter may select only work outside the steps. */
static bool has_steady_state(const struct steps *steps)
{
    for (size_t i = 0; i < steps->process_count; i++)
        if (steps->by_process[i].steady.count > 1 && steps->by_process[i].steady_gpu_count)
            return true;
    return false;
}

const GPtrArray *input_judged_periods(struct input *input)
{
    bool was_asked_for = given_steady() || given_warmup() != WARMUP_AUTOMATIC;

    if (given_whole_run() || (stretch_was_chosen(input->run) && !was_asked_for))
        return NULL;
    if (!input->steady_periods && has_steady_state(input_measured_steps(input)))
        input->steady_periods = steps_steady_periods(input->steps);
    return input->steady_periods;
}

const struct steps *input_path_steps(struct input *input)
{
    const struct selection *selection = given_selection();

    if (given_whole_run() || selection->kernels || selection->streams || selection->devices ||
        selection->ranges)
        return NULL;
    return input_measured_steps(input);
}
