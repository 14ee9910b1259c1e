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

struct loop_search {
    struct run *run;
    struct steps *steps;
    guint rank;
    struct roles roles;
    const uint8_t *call_kinds;
    size_t limit; /* of one process's steps */

    GMutex lock;   /* for the steps' loops, and: */
    size_t listed; /* the process whose loops those are */
};

/* Those of the first process that has any are kept. */
static void list_loops(struct loop_search *search, const GArray *loops,
                       const struct repeats *repeats)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&search->lock);
    GArray *summaries = search->steps->loops;

    if (search->listed <= repeats->process->index)
        return;
    search->listed = repeats->process->index;
    g_array_set_size(summaries, loops->len);
    for (guint i = 0; i < loops->len; i++)
        g_array_index(summaries, struct loop_summary, i) =
            loop_summarise(&g_array_index(loops, struct loop, i), repeats);
}

static void search_process(const struct process *process, void *data)
{
    struct loop_search *search = data;
    struct process_steps *own = &search->steps->by_process[process->index];

    if (process->is_auxiliary)
        return;

    struct repeats repeats =
        repeats_count(search->run, process, &search->roles, search->call_kinds);
    g_autoptr(GArray) loops = loops_find(&repeats);

    if (search->rank < loops->len) {
        g_array_unref(own->steps);
        own->steps =
            loop_cut(&g_array_index(loops, struct loop, search->rank), &repeats, search->limit);
        list_loops(search, loops, &repeats);
    }
    repeats_clear(&repeats);
}

/* The processes are searched side by side, each with an equal share of STEPS_MAX. But that room
 * goes to the first ones, so one that filled its share is searched again. */
static void search_processes(struct loop_search *search)
{
    struct steps *steps = search->steps;
    size_t share = search->limit = STEPS_MAX / MAX(run_main_process_count(search->run), 1);

    run_each_process(search->run, search_process, search);
    for (size_t i = 0; i < steps->process_count; i++) {
        struct process_steps *own = &steps->by_process[i];

        search->limit = STEPS_MAX - steps->count;
        if (own->steps->len == share && search->limit > share)
            search_process(run_process(search->run, i), search);
        steps->count += g_array_set_size(own->steps, MIN(own->steps->len, search->limit))->len;
    }
}

void step_search_loops(struct steps *steps, struct run *run, guint rank)
{
    g_autofree uint8_t *call_kinds = repeats_classify_calls(run);
    struct loop_search search = {run, steps, rank, roles_find(run), call_kinds, .listed = SIZE_MAX};

    g_mutex_init(&search.lock);
    search_processes(&search);
    g_mutex_clear(&search.lock);
    roles_clear(&search.roles);
    if (!steps->loops->len)
        return;
    steps->loop = &g_array_index(steps->loops, struct loop_summary, rank);
    g_free(steps->definition);
    steps->definition = g_strdup(loop_kind_text(steps->loop->kind));
}
