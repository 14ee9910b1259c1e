#include "commands/hang/hang.h"

#include <inttypes.h>

#include "commands/hang/hang_progress.h"

/* A live process that began or ended a call this recently is not stuck. */
#define JUST_NOW_NS 1000000000

static bool tells_more(const struct thread_activity *thread, const struct thread_activity *other)
{
    if (!other || thread->state != other->state)
        return !other || thread->state < other->state;
    return thread->state == THREAD_IN_CALL ? thread->for_ns > other->for_ns
                                           : thread->for_ns < other->for_ns;
}

/* A rank's helpers inherit its rank. The one that made the most recent call stands for it. */
static void choose_members(struct hang *hang, const struct run *run)
{
    struct hang_process *of_rank = NULL;

    for (guint i = 0; i < hang->threads->len; i++) {
        const struct thread_activity *thread =
            &g_array_index(hang->threads, struct thread_activity, i);
        struct hang_process *own = &hang->by_process[thread->process->index];
        own->thread = tells_more(thread, own->thread) ? thread : own->thread;
    }
    for (guint i = 0; i < run->processes->len; i++) {
        struct hang_process *own = &hang->by_process[i];
        int64_t rank = run_process(run, i)->row.rank;

        if (rank < 0) {
            own->is_member =
                !hang->present.present_count && own->thread && !run_process(run, i)->is_auxiliary;
            continue;
        }
        if (i && run_process(run, i - 1)->row.rank == rank) {
            if (!own->thread ||
                (of_rank->thread && of_rank->thread->call.start > own->thread->call.start))
                continue;
            of_rank->is_member = false;
        }
        own->is_member = true;
        of_rank = own;
    }
}

static void group_free(void *data)
{
    struct hang_group *group = data;

    g_ptr_array_unref(group->threads);
    g_free(group);
}

/* The rarest place first. Between equals, suspect a rank that is not waiting in a call. */
static int odd_first(const void *left, const void *right)
{
    const struct hang_group *a = *(struct hang_group *const *)left;
    const struct hang_group *b = *(struct hang_group *const *)right;
    int a_state = hang_group_thread(a, 0)->state, b_state = hang_group_thread(b, 0)->state;

    if (a->is_main != b->is_main)
        return a->is_main ? -1 : 1;
    if (!a->is_main && a_state != b_state)
        return a_state - b_state;
    if (a->threads->len != b->threads->len)
        return a->threads->len < b->threads->len ? -1 : 1;
    return b_state - a_state;
}

/* Threads that run are caught at any line, so only a blocked one's stack sets it apart. */
static stack_id blocked_stack(const struct run *run, const struct thread_activity *thread)
{
    return thread->sample.state > SAMPLE_GIL
               ? catalog_site(run->catalog, thread->sample.site)->stack
               : 0;
}

static void group_threads(struct hang *hang, const struct run *run)
{
    g_autoptr(GHashTable) by_place = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < hang->threads->len; i++) {
        struct thread_activity *thread = &g_array_index(hang->threads, struct thread_activity, i);
        const struct hang_process *own = &hang->by_process[thread->process->index];
        const struct site_row *site = catalog_site(run->catalog, thread->call.site);
        bool is_main = own->is_member && own->thread == thread;
        g_autofree char *place = g_strdup_printf(
            "%d %s %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, is_main,
            process_state_name(run, thread->process), thread->state, thread->call.name, site->stack,
            thread->range ? thread->range->name : 0, blocked_stack(run, thread));
        struct hang_group *group = g_hash_table_lookup(by_place, place);

        if (!group) {
            group = g_new(struct hang_group, 1);
            *group = (struct hang_group){is_main, g_ptr_array_new(), INT64_MAX, 0};
            g_ptr_array_add(hang->groups, group);
            g_hash_table_insert(by_place, g_steal_pointer(&place), group);
        }
        g_ptr_array_add(group->threads, thread);
        group->shortest_ns = MIN(group->shortest_ns, thread->for_ns);
        group->longest_ns = MAX(group->longest_ns, thread->for_ns);
    }
    g_ptr_array_sort(hang->groups, odd_first);
}

/* The count that more than half of the members share, or -1. */
static int64_t usual_nccl_count(const struct hang *hang, size_t process_count)
{
    int64_t candidate = -1, lead = 0;

    for (const struct hang_process *own = hang->by_process; own < hang->by_process + process_count;
         own++) {
        if (!own->is_member)
            continue;
        candidate = lead ? candidate : own->nccl_count;
        lead += own->nccl_count == candidate ? 1 : -1;
    }
    lead = 0;
    for (size_t i = 0; i < process_count; i++)
        if (hang->by_process[i].is_member)
            lead += hang->by_process[i].nccl_count == candidate ? 1 : -1;
    /* Ranks in different groups make different calls; communicators tell who is behind. */
    return hang->nccl_source && lead > 0 && !hang->calls->knows_progress ? candidate : -1;
}

static bool first_group_is_odd(const struct hang *hang)
{
    const struct hang_group *first = hang->groups->len ? hang->groups->pdata[0] : NULL;
    bool is_outnumbered = false, others_wait = true;
    guint main_count = 1;

    for (; main_count < hang->groups->len; main_count++) {
        const struct hang_group *other = hang->groups->pdata[main_count];
        if (!other->is_main)
            break;
        is_outnumbered |= other->threads->len > first->threads->len;
        others_wait &= hang_group_thread(other, 0)->state != THREAD_AFTER_CALL;
    }
    return main_count > 1 &&
           (is_outnumbered ||
            (others_wait && hang_group_thread(first, 0)->state == THREAD_AFTER_CALL));
}

/* Where the sides are of one size, none is more to blame. */
static enum hang_finding blame_mismatch(struct hang *hang)
{
    const struct dispute *mismatch = &hang->calls->mismatch;
    guint most = dispute_side(mismatch, mismatch->sides->len - 1)->processes->len;

    for (guint i = 0; dispute_side(mismatch, i)->processes->len < most; i++)
        g_ptr_array_extend(hang->odd, dispute_side(mismatch, i)->processes, NULL, NULL);
    return HANG_MISMATCH;
}

static enum hang_finding blame_awaited(struct hang *hang)
{
    const struct hang_group *first = first_group_is_odd(hang) ? hang->groups->pdata[0] : NULL;
    bool is_first_group = first && first->threads->len == hang->calls->awaited->len;

    g_ptr_array_extend(hang->odd, hang->calls->awaited, NULL, NULL);
    for (guint i = 0; is_first_group && i < first->threads->len; i++)
        is_first_group = hang_group_thread(first, i)->process == hang->odd->pdata[i];
    return is_first_group ? HANG_ODD_PLACE : HANG_ODD_COUNT;
}

static enum hang_finding judge(struct hang *hang, const struct run *run)
{
    bool all_exited = true, all_active = hang->threads->len;

    for (guint i = 0; i < run->processes->len; i++) {
        const struct hang_process *own = &hang->by_process[i];
        if (run_process(run, i)->is_auxiliary)
            continue;
        all_exited &=
            run_process(run, i)->state == PROCESS_EXITED && !run_process(run, i)->open_calls->len;
        all_active &= !own->is_member || (own->thread && own->thread->for_ns < JUST_NOW_NS &&
                                          process_is_alive(run, run_process(run, i)));
    }
    if (hang->calls->mismatch.sides)
        return blame_mismatch(hang);
    if (all_exited)
        return HANG_ALL_EXITED;
    if (all_active)
        return HANG_STILL_ACTIVE;
    if (hang->calls->awaited->len)
        return blame_awaited(hang);

    if (first_group_is_odd(hang)) {
        const struct hang_group *first = hang->groups->pdata[0];
        for (guint i = 0; i < first->threads->len; i++)
            g_ptr_array_add(hang->odd, (void *)hang_group_thread(first, i)->process);
        return HANG_ODD_PLACE;
    }
    for (guint i = 0; i < run->processes->len && hang->usual_nccl_count >= 0; i++)
        if (hang->by_process[i].is_member &&
            hang->by_process[i].nccl_count != hang->usual_nccl_count)
            g_ptr_array_add(hang->odd, (void *)run_process(run, i));
    return hang->odd->len ? HANG_ODD_COUNT : HANG_NO_ODD_ONE;
}

static void warn_of_missing_data(struct hang *hang, struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);

        if (!process_is_recording(process))
            run_warn(run, "recording was off at the end, so threads may have gone on from where "
                          "they are shown; 'cutrace start' resumes a paused run");
        /* Each process's record then begins at another of its calls. */
        if (hang->nccl_source && !hang->calls->knows_progress &&
            (process->windows->len || process->lost_its_start || process->dropped_count)) {
            run_warn(run, "only part of the run was recorded, so NCCL counts may differ by chance");
            hang->usual_nccl_count = -1;
        }
    }
}

struct hang *hang_examine(struct run *run)
{
    struct hang *hang = g_malloc0(sizeof *hang + run->processes->len * sizeof *hang->by_process);

    hang->odd = g_ptr_array_new();
    hang->groups = g_ptr_array_new_with_free_func(group_free);
    hang->present = ranks_present(run);
    hang_count_progress(hang, run);
    hang->calls = calls_compare(run);
    hang->threads = threads_activity(run, false);
    choose_members(hang, run);
    group_threads(hang, run);
    hang->usual_nccl_count = usual_nccl_count(hang, run->processes->len);
    warn_of_missing_data(hang, run);
    hang->finding = judge(hang, run);
    return hang;
}

void hang_free(struct hang *hang)
{
    if (!hang)
        return;
    call_comparison_free(hang->calls);
    g_ptr_array_unref(hang->odd);
    g_ptr_array_unref(hang->groups);
    g_array_unref(hang->threads);
    g_array_unref(hang->present.missing);
    g_free(hang);
}
