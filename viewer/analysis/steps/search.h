/* What the ways of finding steps share. */
#pragma once

#include "analysis/steps/steps.h"

/* With no steps yet. */
struct steps *steps_new(size_t process_count);

/* A step that runs until step_search_end(), the next step or the end of its process. */
#define STEP_OPEN (-1)

/* Ends the process's open step, and adds this one. A negative number means the next in turn.
 * False if there is no room for it. */
bool step_search_add(struct steps *steps, const struct process *process, struct step step);

/* Ends the process's open step, if it has one. */
void step_search_end(struct steps *steps, const struct process *process, int64_t time);

/* Whether a pattern, without its "py:", names this function or, as "Model.forward", method. */
bool step_function_matches(const char *pattern, const char *function);

/* Infers the calls of a Python function from the stacks of the CUDA calls made inside it. */
void step_search_stacks(struct steps *steps, struct run *run, const char *pattern);

/* Takes the iterations of each process's loop with this rank by GPU time, from 0. */
void step_search_loops(struct steps *steps, struct run *run, guint rank);

/* What the host gave the GPU between two steps. */
struct interlude {
    int64_t launches, bytes;
};

/* Whether it is work of its own, such as evaluation or a checkpoint, and no mere line of log. */
static inline bool interlude_is_pause(struct interlude interlude, struct interlude usual)
{
    return interlude.launches - usual.launches > MAX(usual.launches, 16) ||
           interlude.bytes - usual.bytes > MAX(usual.bytes, 64 << 10);
}

/* Sets what follows from the judged steps and the interlude before each. */
void steady_state_find(struct process_steps *own, const struct interlude *interludes);

struct range_total {
    string_id name;
    int64_t total_ns;
};

/* Reads the ranges, and returns a struct range_total for each name, longest first. */
GArray *step_range_totals(struct run *run, bool *has_recorded_steps);

/* By string id, whether ranges of that name are most likely the steps; for g_free(). NULL if none
 * is. */
bool *step_names_guess(const struct run *run, const GArray *range_totals, string_id *example_name);

/* For a range's name, folded or not. PHASE_NONE unless it marks a step of vLLM or SGLang. */
enum step_phase step_phase_of_name(const char *name);
