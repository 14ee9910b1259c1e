/* A merge of sorted blocks. A block joins the heap when the merge reaches its first time.
 *
 * Very many can be open at once: a few for each of a thousand ranks, or every block that holds one
 * long range. Past a budget each keeps only its next rows, and is decoded again for the rest. */
#include <malloc.h>
#include <string.h>

#include "base/intervals.h"
#include "base/order.h"
#include "base/progress.h"
#include "run/private.h"
#include "tracefile/heap.h"

enum {
    RESIDENT_BUDGET = 96 << 20,
    BLOCKS_AHEAD = 12,
};

/* A block's wanted rows, in order. Those from number `base` up to `end` are in memory. */
struct source {
    struct run_block *block;
    guint number; /* in the plan */
    char *rows;
    size_t row_size;
    size_t base, next, end, count;
    int64_t time; /* of row `next` */
    bool loaded;
};

struct cursor {
    struct plan plan;
    bool gpu_by_launch;
    struct item item;
    struct progress progress;

    GPtrArray *heap; /* struct source; the first holds the current item */
    size_t resident;

    GPtrArray *loaders;    /* GThread; not a GThreadPool, whose threads cannot be joined */
    GAsyncQueue *requests; /* struct source, or the cursor itself to end a loader */
    GMutex lock;
    GCond loaded;
    GQueue ahead; /* struct source: requested, and not yet in the heap */
    guint requested;
    int64_t next_first; /* the first time of the first of those */
};

static const void *next_row(const struct source *source)
{
    return source->rows + (source->next - source->base) * source->row_size;
}

static int64_t time_of(const struct cursor *cursor, enum table table, const void *row)
{
    const struct gpu_row *work = row;

    if (table == TABLE_GPU && cursor->gpu_by_launch && work->launch_call)
        return work->launch_start;
    return ((const struct event *)row)->start;
}

/* The order of two rows of one table that have the same time. */
static int compare_ties(const void *left, const void *right, void *table)
{
    const struct event *a = left, *b = right;

    if (GPOINTER_TO_INT(table) != TABLE_RANGE)
        return compare_int64(a->start, b->start);
    if (a->duration != b->duration)
        return compare_int64(b->duration, a->duration);
    /* A scope's id is above those of the scopes around it. */
    return compare_int64(((const struct range_row *)left)->outer,
                         ((const struct range_row *)right)->outer);
}

static void sort_rows(const struct cursor *cursor, struct source *source)
{
    enum table table = source->block->table;
    size_t size = source->row_size, count = source->count;
    g_autofree struct interval *order = g_new(struct interval, count); /* a time and its row */
    bool in_order = true;

    for (size_t i = 0; i < count; i++) {
        order[i] = (struct interval){time_of(cursor, table, source->rows + i * size), (int64_t)i};
        in_order &= i == 0 || order[i - 1].first <= order[i].first;
    }
    if (!in_order) {
        g_autofree char *unsorted = source->rows;
        intervals_sort(order, count);
        source->rows = g_malloc_n(count, size);
        for (size_t i = 0; i < count; i++)
            memcpy(source->rows + i * size, unsorted + order[i].last * size, size);
    }
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && order[end].first == order[first].first)
            end++;
        if (end - first > 1)
            g_qsort_with_data(source->rows + first * size, (int)(end - first), size, compare_ties,
                              GINT_TO_POINTER(table));
    }
}

static void load(const struct cursor *cursor, struct source *source)
{
    source->rows = g_malloc_n(source->block->rows, source->row_size);
    source->base = 0;
    source->end = source->count = plan_read(&cursor->plan, source->block, source->rows);
    source->rows = g_realloc_n(source->rows, source->count, source->row_size);
    sort_rows(cursor, source);
}

static void load_ahead(struct cursor *cursor, struct source *source)
{
    load(cursor, source);
    g_mutex_lock(&cursor->lock);
    source->loaded = true;
    g_cond_signal(&cursor->loaded);
    g_mutex_unlock(&cursor->lock);
}

static void *serve_requests(void *data)
{
    struct cursor *cursor = data;

    for (void *request; (request = g_async_queue_pop(cursor->requests)) != cursor;)
        load_ahead(cursor, request);
    return NULL;
}

/* If none can start, blocks are loaded as they are requested. */
static void start_loaders(struct cursor *cursor, unsigned count)
{
    for (GThread *loader; cursor->loaders->len < count &&
                          (loader = g_thread_try_new("load", serve_requests, cursor, NULL));)
        g_ptr_array_add(cursor->loaders, loader);
}

static void end_loaders(struct cursor *cursor)
{
    for (guint i = 0; i < cursor->loaders->len; i++)
        g_async_queue_push_front(cursor->requests, cursor);
    for (guint i = 0; i < cursor->loaders->len; i++)
        g_thread_join(cursor->loaders->pdata[i]);
    g_ptr_array_unref(cursor->loaders);
    g_async_queue_unref(cursor->requests);
}

static void request_more(struct cursor *cursor)
{
    while (cursor->ahead.length < BLOCKS_AHEAD && cursor->requested < cursor->plan.blocks->len) {
        struct source *source = g_new0(struct source, 1);
        source->number = cursor->requested++;
        source->block = cursor->plan.blocks->pdata[source->number];
        source->row_size = row_size(source->block->table);
        g_queue_push_tail(&cursor->ahead, source);
        if (cursor->loaders->len)
            g_async_queue_push(cursor->requests, source);
        else
            load_ahead(cursor, source);
    }

    const struct source *first = g_queue_peek_head(&cursor->ahead);
    cursor->next_first = first ? first->block->first : INT64_MAX;
}

static inline bool precedes(const void *left, const void *right)
{
    const struct source *a = left, *b = right;
    static const int turn[TABLES_END] = {
        [TABLE_RANGE] = 0, [TABLE_CALL] = 1,   [TABLE_MEMORY] = 2, [TABLE_GPU] = 3,
        [TABLE_POLL] = 4,  [TABLE_SAMPLE] = 5, [TABLE_LOAD] = 6};

    if (a->time != b->time)
        return a->time < b->time;
    if (a->block->table != b->block->table)
        return turn[a->block->table] < turn[b->block->table];

    int order = compare_ties(next_row(a), next_row(b), GINT_TO_POINTER(a->block->table));
    return order ? order < 0 : a->number < b->number;
}

static size_t resident_bytes(const struct source *source)
{
    return (source->end - source->base) * source->row_size;
}

static void keep_within_budget(struct cursor *cursor)
{
    if (cursor->resident <= RESIDENT_BUDGET)
        return;

    size_t share = RESIDENT_BUDGET / 2 / cursor->heap->len;
    for (guint i = 0; i < cursor->heap->len; i++) {
        struct source *source = cursor->heap->pdata[i];
        size_t kept = CLAMP(share / source->row_size, 1, source->end - source->next);
        if (resident_bytes(source) <= share)
            continue;

        char *rows = g_memdup2(next_row(source), kept * source->row_size);
        cursor->resident -= resident_bytes(source) - kept * source->row_size;
        g_free(source->rows);
        source->rows = rows;
        source->base = source->next;
        source->end = source->next + kept;
    }
}

static void source_free(void *data)
{
    struct source *source = data;

    g_free(source->rows);
    g_free(source);
}

static void admit_next_block(struct cursor *cursor)
{
    struct source *source = g_queue_pop_head(&cursor->ahead);

    request_more(cursor);
    g_mutex_lock(&cursor->lock);
    while (!source->loaded)
        g_cond_wait(&cursor->loaded, &cursor->lock);
    g_mutex_unlock(&cursor->lock);

    progress_update(&cursor->progress, source->number);
    if (!source->count) {
        source_free(source);
        return;
    }
    source->time = time_of(cursor, source->block->table, next_row(source));
    heap_push(cursor->heap, source, precedes);
    cursor->resident += resident_bytes(source);
    keep_within_budget(cursor);
}

/* Moves the first source past the row that was last given out. */
static void advance(struct cursor *cursor)
{
    struct source *source = cursor->heap->pdata[0];

    if (++source->next == source->end) {
        cursor->resident -= resident_bytes(source);
        g_clear_pointer(&source->rows, g_free);
        if (source->next < source->count)
            load(cursor, source);
        if (source->next >= source->count) {
            source_free(heap_pop(cursor->heap, precedes));
            return;
        }
        cursor->resident += resident_bytes(source);
        keep_within_budget(cursor);
    }
    source->time = time_of(cursor, source->block->table, next_row(source));
    heap_sift_first(cursor->heap, precedes);
}

static bool needs_next_block(const struct cursor *cursor)
{
    const struct source *first = cursor->heap->len ? cursor->heap->pdata[0] : NULL;

    return cursor->ahead.length && (!first || cursor->next_first <= first->time);
}

const struct item *cursor_next(struct cursor *cursor)
{
    if (cursor->heap->len)
        advance(cursor);
    while (needs_next_block(cursor))
        admit_next_block(cursor);
    if (!cursor->heap->len) {
        progress_end(&cursor->progress);
        return NULL;
    }

    const struct source *source = cursor->heap->pdata[0];
    cursor->item = (struct item){source->block->process, source->block->table, source->time,
                                 .row = next_row(source)};
    return &cursor->item;
}

struct cursor *cursor_open(struct run *run, const struct query *query)
{
    struct cursor *cursor = g_new0(struct cursor, 1);

    /* Blocks come and go by the megabyte. Handing each back to the kernel doubles the cost. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);

    cursor->plan = plan_query(run, query);
    cursor->gpu_by_launch = query->gpu_by_launch;
    cursor->progress = progress_begin("Reading", cursor->plan.blocks->len);
    cursor->heap = g_ptr_array_new_with_free_func(source_free);
    g_mutex_init(&cursor->lock);
    g_cond_init(&cursor->loaded);
    cursor->loaders = g_ptr_array_new();
    cursor->requests = g_async_queue_new();
    if (run->workers > 1 && cursor->plan.blocks->len > BLOCKS_AHEAD)
        start_loaders(cursor, run->workers);
    request_more(cursor);
    return cursor;
}

void cursor_close(struct cursor *cursor)
{
    if (!cursor)
        return;
    end_loaders(cursor);
    progress_end(&cursor->progress);
    g_queue_clear_full(&cursor->ahead, source_free);
    g_ptr_array_unref(cursor->heap);
    g_ptr_array_unref(cursor->plan.blocks);
    g_cond_clear(&cursor->loaded);
    g_mutex_clear(&cursor->lock);
    g_free(cursor);
}
