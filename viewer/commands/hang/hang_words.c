#include "commands/hang/hang_words.h"

#include "base/intervals.h"
#include "base/units.h"
#include "cli/host_text.h"

enum {
    PROCESSES_NAMED = 4
};

const char *hang_line_of(const struct hang_writer *writer, const struct call_row *call)
{
    struct launch_place place = launch_place_of_call(writer->run, call);
    const struct user_line *line = attribution_launch_line(writer->attribution, &place);

    return line ? line->text : NULL;
}

/* "rank 2", "ranks 0-1, 3", or labels where there are no ranks. */
static char *name_processes(const GPtrArray *processes)
{
    const struct process *first = processes->pdata[0];
    g_autoptr(GArray) ranks = intervals_new();
    g_autoptr(GString) labels = g_string_new(NULL);
    bool all_ranked = true;

    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        int64_t rank = MIN(process->row.rank, INT64_MAX - 1);

        all_ranked &= rank >= 0;
        g_array_append_val(ranks, ((struct interval){rank, rank + 1}));
        if (i < PROCESSES_NAMED)
            g_string_append_printf(labels, "%s%s", i ? ", " : "", process->label);
    }
    if (processes->len == 1)
        return g_strdup(first->label);
    if (processes->len > PROCESSES_NAMED)
        g_string_append_printf(labels, " and %u more", processes->len - PROCESSES_NAMED);
    if (!all_ranked)
        return g_strdup(labels->str);

    intervals_unite(ranks);
    g_autofree char *numbers = ranks_format(ranks);
    return g_strconcat("ranks ", numbers, NULL);
}

char *hang_name_group(const struct hang_group *group)
{
    g_autoptr(GPtrArray) processes = g_ptr_array_new();

    for (guint i = 0; i < group->threads->len; i++)
        if (!i || hang_group_thread(group, i)->process != hang_group_thread(group, i - 1)->process)
            g_ptr_array_add(processes, (void *)hang_group_thread(group, i)->process);
    return name_processes(processes);
}

char *hang_describe_place(const struct hang_writer *writer, const struct hang_group *group)
{
    const struct thread_activity *thread = hang_group_thread(group, 0);
    const char *call = run_text(writer->run, thread->call.name),
               *line = hang_line_of(writer, &thread->call);
    struct human shortest = human_duration(group->shortest_ns),
                 longest = human_duration(group->longest_ns);
    g_autofree char *time = g_str_equal(shortest.text, longest.text)
                                ? g_strdup(longest.text)
                                : g_strconcat(shortest.text, " to ", longest.text, NULL);
    g_autofree char *range = thread_range_name(writer->run, thread);
    g_autofree char *sampled =
        host_text_of_sample(writer->run, writer->attribution, &thread->sample);
    GString *text = g_string_new(NULL);

    if (thread->process->state == PROCESS_EXITED && thread->state != THREAD_IN_CALL)
        g_string_printf(text, "exited, after %s", call);
    else if (thread->state == THREAD_IN_CALL)
        g_string_printf(text, "in %s for %s", call, time);
    else if (thread->state == THREAD_POLLING)
        g_string_printf(text, "polling with %s for %s, after %s",
                        run_text(writer->run, thread->poll), time, call);
    else
        g_string_printf(text, "outside CUDA for %s, after %s", time, call);
    if (line)
        g_string_append_printf(text, " at %s", line);
    if (range)
        g_string_append_printf(text, ", inside '%s'", range);
    if (sampled)
        g_string_append_printf(text, "; last seen %s", sampled);
    if (thread->process->state == PROCESS_ABRUPT)
        g_string_append(text, ", until killed");
    return g_string_free(text, FALSE);
}

/* "collective 41 of the communicator of ranks 0-3, rank 2 called ..., and ranks 0-1, 3 ..." */
static void describe_dispute(const struct dispute *dispute, GString *text)
{
    g_autofree char *members = name_processes(dispute->communicator->members);

    g_string_append_printf(text, "%s %s of the communicator of %s",
                           dispute->is_pair ? "their transfer" : "collective",
                           human_count(dispute->number).text, members);
    for (guint i = 0; i < MIN(dispute->sides->len, PROCESSES_NAMED); i++) {
        const struct dispute_side *side = dispute_side(dispute, i);
        g_autofree char *who = name_processes(side->processes);

        g_string_append_printf(text, ", %s%s ", i + 1 == dispute->sides->len ? "and " : "", who);
        if (side->kind)
            g_string_append_printf(text, "called %s with %s bytes", side->kind,
                                   human_count(side->bytes).text);
        else
            g_string_append(text, "made no call");
    }
    g_string_append(text, dispute->sides->len > PROCESSES_NAMED ? ", and so on." : ".");
}

static void describe_finding(const struct hang_writer *writer, GString *text)
{
    const struct hang *hang = writer->hang;
    const struct hang_group *first = hang->groups->len ? hang->groups->pdata[0] : NULL;
    const struct hang_group *second = hang->groups->len > 1 ? hang->groups->pdata[1] : NULL;
    g_autofree char *odd = hang->odd->len ? name_processes(hang->odd) : NULL;
    g_autofree char *place = first ? hang_describe_place(writer, first) : NULL;
    const char *intro = hang->odd->len > 1 ? "The odd ones out are" : "The odd one out is";

    if (hang->finding == HANG_MISMATCH)
        g_string_append(text, "The ranks' NCCL calls do not match.");
    else if (hang->finding == HANG_ALL_EXITED)
        g_string_append(text, "Nothing is stuck: every process has exited.");
    else if (hang->finding == HANG_STILL_ACTIVE)
        g_string_append(text, "The job does not look stuck: every process has just made a call.");
    else if (hang->finding == HANG_ODD_PLACE)
        g_string_append_printf(text, "%s %s: %s.", intro, odd, place);
    else if (hang->finding == HANG_ODD_COUNT)
        g_string_append_printf(text, "%s %s, by the number of NCCL calls.", intro, odd);
    else if (!first || !first->is_main)
        g_string_append(text, "No CUDA call was recorded, so there is nothing to go by.");
    else if (second && second->is_main)
        g_string_append(text, "No process stands out: they are in several places.");
    else
        g_string_append_printf(text, "%s: %s.",
                               first->threads->len > 1
                                   ? "All are in one place"
                                   : hang_group_thread(first, 0)->process->label,
                               place);
}

/* For one whose place is not what made it odd. */
static void describe_place_of(const struct hang_writer *writer, const struct process *process,
                              GString *text)
{
    const struct hang *hang = writer->hang;

    for (guint i = 0; i < hang->groups->len; i++) {
        const struct hang_group *group = hang->groups->pdata[i];
        if (!g_ptr_array_find(group->threads, hang->by_process[process->index].thread, NULL))
            continue;

        g_autofree char *place = hang_describe_place(writer, group);
        g_string_append_printf(text, " Where %s is: %s.", process->label, place);
    }
}

char *hang_verdict(const struct hang_writer *writer)
{
    const struct hang *hang = writer->hang;
    const struct dispute *dispute =
        hang->finding == HANG_MISMATCH ? &hang->calls->mismatch : &hang->calls->absence;
    GString *text = g_string_new(NULL);

    describe_finding(writer, text);
    if (dispute->sides && hang->finding != HANG_ALL_EXITED && hang->finding != HANG_STILL_ACTIVE) {
        g_string_append(text, " For ");
        describe_dispute(dispute, text);
    }
    if (hang->finding == HANG_ODD_COUNT && hang->calls->awaited->len)
        describe_place_of(writer, hang->odd->pdata[0], text);
    if (hang->odd->len == 1 && hang->usual_nccl_count >= 0) {
        const struct process *odd = hang->odd->pdata[0];
        int64_t count = hang->by_process[odd->index].nccl_count;
        if (count != hang->usual_nccl_count)
            g_string_append_printf(text, " It has made %s NCCL calls, and most ranks %s.",
                                   human_count(count).text,
                                   human_count(hang->usual_nccl_count).text);
    }
    if (hang->present.missing->len) {
        g_autofree char *missing = ranks_format(hang->present.missing);
        g_string_append_printf(
            text,
            " These ranks have no trace here, and may be the cause: %s. They "
            "made no CUDA call, were not recorded or selected, or wrote elsewhere.",
            missing);
    }
    return g_string_free(text, FALSE);
}
