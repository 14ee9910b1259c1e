/* Hands blocks to threads, earliest first. */
#include "base/progress.h"
#include "run/private.h"

struct worker {
    struct scan *scan;
    unsigned number;
    GThread *thread;
    int64_t holds; /* the first time of the block that it is on */
};

struct scan {
    struct plan plan;
    void (*visit)(const struct batch *batch, void *data);
    void *data;
    struct worker *workers;
    GMutex lock;
    guint next;
    struct progress progress;
};

static struct run_block *take_block(struct worker *worker, int64_t *settled)
{
    struct scan *scan = worker->scan;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&scan->lock);

    worker->holds = INT64_MAX;
    if (scan->next == scan->plan.blocks->len)
        return NULL;

    struct run_block *block = scan->plan.blocks->pdata[scan->next++];
    *settled = worker->holds = block->first;
    for (unsigned i = 0; i < scan->plan.run->workers; i++)
        *settled = MIN(*settled, scan->workers[i].holds);
    progress_update(&scan->progress, scan->next);
    return block;
}

static void *work(void *data)
{
    struct worker *worker = data;
    g_autofree int64_t *rows = g_new(int64_t, BLOCK_MAX_ROWS * SCHEMA_MAX_COLUMNS);
    struct batch batch = {.row = rows, .worker = worker->number};

    for (struct run_block *block; (block = take_block(worker, &batch.settled));) {
        batch.process = block->process;
        batch.table = block->table;
        batch.count = plan_read(&worker->scan->plan, block, rows);
        if (batch.count)
            worker->scan->visit(&batch, worker->scan->data);
    }
    return NULL;
}

void run_scan(struct run *run, const struct query *query,
              void (*visit)(const struct batch *batch, void *data), void *data)
{
    g_autofree struct worker *workers = g_new(struct worker, run->workers);
    struct scan scan = {plan_query(run, query), visit, data, .workers = workers};

    g_mutex_init(&scan.lock);
    scan.progress = progress_begin("Reading", scan.plan.blocks->len);
    for (unsigned i = 0; i < run->workers; i++)
        workers[i] = (struct worker){&scan, i, NULL, INT64_MAX};
    /* If a thread cannot start, the others do its share. */
    for (unsigned i = 1; i < MIN(run->workers, scan.plan.blocks->len); i++)
        workers[i].thread = g_thread_try_new("scan", work, &workers[i], NULL);
    work(&workers[0]);
    for (unsigned i = 1; i < run->workers; i++)
        if (workers[i].thread)
            g_thread_join(workers[i].thread);

    progress_end(&scan.progress);
    g_mutex_clear(&scan.lock);
    g_ptr_array_unref(scan.plan.blocks);
}
