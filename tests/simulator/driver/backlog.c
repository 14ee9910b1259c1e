/* A collective's end is not known until every rank has submitted it, and its caller must not wait
 * for that. So it, and whatever is submitted after it, is queued here. A thread waits for the peers
 * and then gives each command the times that it would have had. */
#include "driver.h"

static GQueue commands; /* the one being carried out is still at the head */
static uint64_t added, finished;
static GCond changed;

/* Fixes the collective's start, and lengthens it by the wait for the last rank. */
static void meet_peers(struct command *command)
{
    struct work *work = &command->work;
    work->start = stream_next_start(command->stream, command->submitted);

    g_mutex_unlock(&machine_lock);
    uint64_t last_start = work->timing.wait_for_peers(work->timing.data, work->start);
    g_mutex_lock(&machine_lock);
    work->duration =
        last_start == NEVER ? NEVER : time_after(last_start - work->start, work->duration);
}

static void carry_out(struct command *command)
{
    if (command->work.timing.wait_for_peers)
        meet_peers(command);
    command->run(command);
    if (!command->work.operation.kind)
        return;
    g_mutex_unlock(&machine_lock);
    report_operation(&command->work.operation);
    g_mutex_lock(&machine_lock);
}

static gpointer work_through_backlog(gpointer unused G_GNUC_UNUSED)
{
    LOCK_MACHINE();
    for (;;) {
        while (!commands.length)
            g_cond_wait(&changed, &machine_lock);
        carry_out(g_queue_peek_head(&commands));
        g_free(g_queue_pop_head(&commands));
        finished++;
        g_cond_broadcast(&changed);
    }
    return NULL;
}

uint64_t backlog_issue(struct command *command)
{
    command->submitted = sim_now();
    if (!commands.length && !command->work.timing.wait_for_peers) {
        command->run(command);
        return 0;
    }
    if (!added)
        g_thread_unref(g_thread_new("simulated GPU", work_through_backlog, NULL));
    g_queue_push_tail(&commands, g_memdup2(command, sizeof *command));
    g_cond_broadcast(&changed);
    return ++added;
}

size_t backlog_length(void)
{
    return commands.length;
}

bool backlog_has_passed(uint64_t ticket)
{
    return finished >= ticket;
}

void backlog_wait_for(uint64_t ticket)
{
    while (finished < ticket)
        g_cond_wait(&changed, &machine_lock);
}

void backlog_finish(void)
{
    LOCK_MACHINE();
    backlog_wait_for(added);
}
