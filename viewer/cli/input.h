/* A run as the shared options select it, with what is worked out from it only once. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/host/samples.h"
#include "analysis/memory/usage.h"
#include "analysis/steps/steps.h"
#include "analysis/sweep/breakdown.h"

struct input {
    struct run *run;
    struct breakdown *breakdown; /* NULL until asked for, or set by whoever swept the whole run */

    /* For input.c alone. */
    struct attribution *attribution;
    struct steps *steps;
    struct host_samples *samples;
    bool steps_are_measured;
    int64_t startup_ns;
    GPtrArray *steady_periods;
    GPtrArray *memory;
};

/* `tail` is NULL, but for the end of a live run. A --step that matches nothing fails here. */
bool input_open(struct input *input, char *const *paths, struct tail *tail, GError **error);
void input_close(struct input *input);

/* The same for one process of an open run, by itself: see run_open_process(). */
bool input_open_process(struct input *input, const struct run *whole, const struct process *process,
                        GError **error);

/* The input owns what these return. None of them fails. */
struct attribution *input_attribution(struct input *input);    /* by --user-code */
const struct steps *input_steps(struct input *input);          /* by --step; there may be none */
const struct steps *input_measured_steps(struct input *input); /* and timed, by --warmup */
const GPtrArray *input_memory(struct input *input);            /* struct memory_usage */
const struct breakdown *input_breakdown(struct input *input);

const struct process_samples *input_samples(struct input *input, size_t process);

/* The time before the first step after warm-up; 0 if there is none. */
int64_t input_startup_ns(struct input *input);

/* The steps whose critical path advice goes by; NULL if the filters or --whole-run rule that out.
 */
const struct steps *input_path_steps(struct input *input);

/* What verdicts are about: steps_steady_periods(), or NULL for all that the filters select. */
const GPtrArray *input_judged_periods(struct input *input);
