/* The frames that other commands show for a site, interned in a catalog of their own. Every format
 * has a table of frames or stacks, and that catalog's ids serve as its ids. */
#pragma once

#include "analysis/attribution/attribution.h"

struct stacks {
    struct catalog *catalog; /* frames are FRAME_PYTHON or FRAME_NAMED */

    /* For stacks.c alone. */
    const struct run *run;
    struct attribution *attribution;
    uint32_t *code_by_site; /* plus one */
};

struct stacks *stacks_new(const struct run *run, struct attribution *attribution);
void stacks_free(struct stacks *stacks);
typedef struct stacks Stacks;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stacks, stacks_free)

/* Ranges, operators and code, as in a flame graph. */
stack_id stacks_whole(struct stacks *stacks, const struct launch_place *place);

/* The code and the operators that it names, for formats that have the ranges already; 0 if there is
 * none. `kernel` is what was launched there, if anything, by its id in the run. Asking again is an
 * array lookup. */
stack_id stacks_code(struct stacks *stacks, site_id site, string_id kernel);

/* Adds a frame that has only a name. */
stack_id stacks_push(struct stacks *stacks, stack_id caller, const char *name);

/* Appends the innermost frame: "forward (model.py:42)". */
void stacks_describe(const struct stacks *stacks, stack_id stack, GString *out);
