/* What the ways of finding steps share. */
#pragma once

#include "analysis/steps/steps.h"

/* With no steps yet. */
struct steps *steps_new(size_t process_count);

/* A step that runs until step_search_end(), the next step or the end of its process. */
#define STEP_OPEN (-1)

/* Ends the process's open step, and adds this one. A negative number means the next in turn.
 * False if there is no room for it. */
bool step_search_add(struct steps *steps, const struct item *item, struct step step);

/* Ends the process's open step, if it has one. */
void step_search_end(struct steps *steps, const struct process *process, int64_t time);

/* Whether a pattern, without its "py:", names this function or, as "Model.forward", method. */
bool step_function_matches(const char *pattern, const char *function);

/* Infers the calls of a Python function from the stacks of the CUDA calls made inside it. */
void step_search_stacks(struct steps *steps, struct run *run, const char *pattern);

struct range_total {
    string_id name;
    int64_t total_ns;
};

/* Reads the ranges, and returns a struct range_total for each name, longest first. */
GArray *step_names_census(struct run *run, bool *has_recorded_steps);

/* By string id, whether ranges of that name are most likely the steps; for g_free(). NULL if none
 * is. */
bool *step_names_guess(const struct run *run, const GArray *census, string_id *example_name);
