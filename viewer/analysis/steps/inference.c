/* Steps with no marker: each process's loops are found, and one of them is cut into steps. */
#include "analysis/steps/loops.h"

const char *loop_kind_text(enum loop_kind kind)
{
    static const char *const texts[] = {
        [LOOP_TRAINING] = "optimiser updates",
        [LOOP_GENERATION] = "generated tokens",
        [LOOP_OTHER] = "iterations of a loop",
    };

    return texts[kind];
}

static void search_process(struct steps *steps, const struct repeats *repeats, guint rank)
{
    g_autoptr(GArray) loops = loops_find(repeats);

    if (rank >= loops->len)
        return;
    loop_add_steps(&g_array_index(loops, struct loop, rank), repeats, steps);
    if (steps->loops->len)
        return;

    for (guint i = 0; i < loops->len; i++) {
        struct loop_summary loop = loop_summarise(&g_array_index(loops, struct loop, i), repeats);
        g_array_append_val(steps->loops, loop);
    }
    steps->loop = &g_array_index(steps->loops, struct loop_summary, rank);
    g_free(steps->definition);
    steps->definition = g_strdup(loop_kind_text(steps->loop->kind));
}

void step_search_loops(struct steps *steps, struct run *run, guint rank)
{
    struct roles roles = roles_find(run);
    g_autofree uint8_t *call_kinds = repeats_classify_calls(run);

    for (guint i = 0; i < run->processes->len && steps->count < STEPS_MAX; i++) {
        if (run_process(run, i)->is_auxiliary)
            continue;

        struct repeats repeats = repeats_count(run, run_process(run, i), &roles, call_kinds);
        search_process(steps, &repeats, rank);
        repeats_clear(&repeats);
    }
    roles_clear(&roles);
}
