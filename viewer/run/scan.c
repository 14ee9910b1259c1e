/* Hands blocks to threads, earliest first. */
#include "base/progress.h"
#include "run/private.h"

enum {
    LEAD_PER_WORKER = 8, /* blocks that may be handed out past the oldest unfinished one */
    NO_BLOCK = INT_MAX,
};

struct worker {
    struct scan *scan;
    unsigned number;
    GThread *thread;
    guint holds; /* the number of the block that it is on */
};

struct scan {
    const struct plan *plan;
    void (*visit)(const struct batch *batch, void *data);
    void *data;
    struct worker *workers;
    unsigned worker_count;
    GMutex lock;
    GCond finished_block;
    guint next;
    struct progress progress;
};

static guint oldest_unfinished(const struct scan *scan)
{
    guint oldest = scan->next;

    for (unsigned i = 0; i < scan->worker_count; i++)
        oldest = MIN(oldest, scan->workers[i].holds);
    return oldest;
}

static struct run_block *take_block(struct worker *worker, int64_t *settled)
{
    struct scan *scan = worker->scan;
    const GPtrArray *blocks = scan->plan->blocks;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&scan->lock);

    worker->holds = NO_BLOCK;
    g_cond_broadcast(&scan->finished_block);
    while (scan->next - oldest_unfinished(scan) > LEAD_PER_WORKER * scan->worker_count)
        g_cond_wait(&scan->finished_block, &scan->lock);
    if (scan->next == blocks->len)
        return NULL;

    *settled = ((const struct run_block *)blocks->pdata[oldest_unfinished(scan)])->first;
    worker->holds = scan->next++;
    progress_update(&scan->progress, scan->next);
    return blocks->pdata[worker->holds];
}

static void visit_block(const struct scan *scan, struct block_reading *reading, struct batch *batch,
                        void *rows)
{
    batch->process = reading->block->process;
    batch->table = reading->block->table;
    batch->continues = false;
    while (!reading->is_done) {
        batch->count = block_reading_next(reading, rows);
        if (!batch->count)
            continue;
        scan->visit(batch, scan->data);
        batch->continues = true;
    }
}

static void *work(void *data)
{
    struct worker *worker = data;
    struct decoder *decoder = decoder_new(); /* not the thread's, since a visitor may read too */
    g_autofree int64_t *rows = g_new(int64_t, BATCH_ROWS * SCHEMA_MAX_COLUMNS);
    struct batch batch = {.row = rows, .worker = worker->number};
    struct block_reading reading;

    for (struct run_block *block; (block = take_block(worker, &batch.settled));) {
        block_reading_begin(&reading, worker->scan->plan, block, decoder);
        visit_block(worker->scan, &reading, &batch, rows);
    }
    decoder_free(decoder);
    return NULL;
}

void plan_scan(const struct plan *plan, void (*visit)(const struct batch *batch, void *data),
               void *data)
{
    unsigned count = shared_cores ?: plan->run->workers;
    g_autofree struct worker *workers = g_new(struct worker, count);
    struct scan scan = {plan, visit, data, .workers = workers, .worker_count = count};

    g_mutex_init(&scan.lock);
    g_cond_init(&scan.finished_block);
    scan.progress = progress_begin("Reading", shared_cores ? 0 : plan->blocks->len);
    for (unsigned i = 0; i < count; i++)
        workers[i] = (struct worker){&scan, i, NULL, NO_BLOCK};
    /* If a thread cannot start, the others do its share. */
    for (unsigned i = 1; i < MIN(count, plan->blocks->len); i++)
        workers[i].thread = g_thread_try_new("scan", work, &workers[i], NULL);
    work(&workers[0]);
    for (unsigned i = 1; i < count; i++)
        if (workers[i].thread)
            g_thread_join(workers[i].thread);

    progress_end(&scan.progress);
    g_cond_clear(&scan.finished_block);
    g_mutex_clear(&scan.lock);
}

void run_scan(struct run *run, const struct query *query,
              void (*visit)(const struct batch *batch, void *data), void *data)
{
    struct plan plan = plan_query(run, query);

    plan_scan(&plan, visit, data);
    g_ptr_array_unref(plan.blocks);
}
