/* Hands processes to threads, for work that must take each one's events in order. */
#include "base/progress.h"
#include "run/private.h"

_Thread_local unsigned shared_cores;

struct process_queue {
    const struct run *run;
    void (*visit)(const struct process *process, void *data);
    void *data;
    unsigned threads;
    GMutex lock;
    guint next;
    struct progress progress;
};

static const struct process *take_process(struct process_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&queue->lock);

    if (queue->next == queue->run->processes->len)
        return NULL;
    progress_update(&queue->progress, queue->next);
    return run_process(queue->run, queue->next++);
}

static void *work(void *data)
{
    struct process_queue *queue = data;

    shared_cores = queue->threads > 1 ? queue->run->workers / queue->threads : 0;
    for (const struct process *process; (process = take_process(queue));)
        queue->visit(process, queue->data);
    shared_cores = 0;
    return NULL;
}

void run_each_process(struct run *run, void (*visit)(const struct process *process, void *data),
                      void *data)
{
    struct process_queue queue = {run, visit, data,
                                  .threads = CLAMP(run_main_process_count(run), 1, run->workers)};
    g_autofree GThread **others = g_new0(GThread *, queue.threads);

    g_mutex_init(&queue.lock);
    queue.progress = progress_begin("Reading", queue.threads > 1 ? run->processes->len : 0);
    /* If a thread cannot start, the others do its share. */
    for (unsigned i = 1; i < queue.threads; i++)
        others[i] = g_thread_try_new("process", work, &queue, NULL);
    work(&queue);
    for (unsigned i = 1; i < queue.threads; i++)
        if (others[i])
            g_thread_join(others[i]);
    progress_end(&queue.progress);
    g_mutex_clear(&queue.lock);
}
