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
    AHEAD_PER_WORKER = 2, /* blocks; more would leave the cache before their turn */
    FEWEST_FOR_LOADERS = 12,
    PREFETCH_ROWS = 16,
};

/* A block's wanted rows. Those from number `base` up to `end`, in order of time, are in memory. */
struct source {
    struct run_block *block;
    guint number; /* in the plan */
    char *rows;
    struct interval *order; /* for each, its time and its offset in `rows` */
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
    int64_t first_until; /* that source stays the first for rows before this time */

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
    return source->rows + source->order[source->next - source->base].last;
}

static int64_t time_of(const struct cursor *cursor, enum table table, const void *row)
{
    if (table == TABLE_GPU && cursor->gpu_by_launch)
        return gpu_launch_time(row);
    return ((const struct event *)row)->start;
}

/* The order of two rows of one table that have the same time. */
static int compare_ties(const void *left, const void *right, enum table table)
{
    const struct event *a = left, *b = right;

    if (table != TABLE_RANGE)
        return compare_int64(a->start, b->start);
    if (a->duration != b->duration)
        return compare_int64(b->duration, a->duration);
    /* A scope's id is above those of the scopes around it. */
    return compare_int64(((const struct range_row *)left)->outer,
                         ((const struct range_row *)right)->outer);
}

static int compare_tied_places(const void *left, const void *right, void *data)
{
    const struct source *source = data;
    const struct interval *a = left, *b = right;

    return compare_ties(source->rows + a->last, source->rows + b->last, source->block->table);
}

static void order_ties(struct source *source)
{
    struct interval *order = source->order;

    for (size_t first = 0, end = 1; first < source->count; first = end++) {
        while (end < source->count && order[end].first == order[first].first)
            end++;
        if (end - first > 1)
            g_qsort_with_data(order + first, (int)(end - first), sizeof *order, compare_tied_places,
                              source);
    }
}

static void load(const struct cursor *cursor, struct source *source)
{
    enum table table = source->block->table;
    size_t size = source->row_size, count = 0;
    char *rows = g_malloc_n(source->block->rows, size);
    struct interval *order = g_new(struct interval, source->block->rows);
    struct block_reading reading;

    block_reading_begin(&reading, &cursor->plan, source->block, thread_decoder());
    while (!reading.is_done)
        for (size_t end = count + block_reading_next(&reading, rows + count * size); count < end;
             count++)
            order[count] = (struct interval){time_of(cursor, table, rows + count * size),
                                             (int64_t)(count * size)};
    intervals_sort(order, count);
    source->rows = g_realloc_n(rows, count, size);
    source->order = g_renew(struct interval, order, count);
    source->base = 0;
    source->end = source->count = count;
    order_ties(source);
}

static void unload(struct source *source)
{
    g_clear_pointer(&source->rows, g_free);
    g_clear_pointer(&source->order, g_free);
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
    guint ahead = MAX(AHEAD_PER_WORKER * cursor->loaders->len, 1);

    while (cursor->ahead.length < ahead && cursor->requested < cursor->plan.blocks->len) {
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

    int order = compare_ties(next_row(a), next_row(b), a->block->table);
    return order ? order < 0 : a->number < b->number;
}

static size_t bytes_per_row(const struct source *source)
{
    return source->row_size + sizeof *source->order;
}

static size_t resident_bytes(const struct source *source)
{
    return (source->end - source->base) * bytes_per_row(source);
}

static void keep_next_rows(struct source *source, size_t count)
{
    struct interval *order =
        g_memdup2(source->order + (source->next - source->base), count * sizeof *order);
    char *rows = g_malloc_n(count, source->row_size);

    for (size_t i = 0, at = 0; i < count; i++, at += source->row_size) {
        memcpy(rows + at, source->rows + order[i].last, source->row_size);
        order[i].last = (int64_t)at;
    }
    unload(source);
    source->rows = rows;
    source->order = order;
    source->base = source->next;
    source->end = source->next + count;
}

static void keep_within_budget(struct cursor *cursor)
{
    if (cursor->resident <= RESIDENT_BUDGET)
        return;

    size_t share = RESIDENT_BUDGET / 2 / cursor->heap->len;
    for (guint i = 0; i < cursor->heap->len; i++) {
        struct source *source = cursor->heap->pdata[i];
        if (resident_bytes(source) <= share)
            continue;

        cursor->resident -= resident_bytes(source);
        keep_next_rows(source, CLAMP(share / bytes_per_row(source), 1, source->end - source->next));
        cursor->resident += resident_bytes(source);
    }
}

static void source_free(void *data)
{
    unload(data);
    g_free(data);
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
    source->time = source->order->first;
    heap_push(cursor->heap, source, precedes);
    cursor->resident += resident_bytes(source);
    keep_within_budget(cursor);
}

/* The first source has given all the rows that it has in memory. */
static void reload_first(struct cursor *cursor)
{
    struct source *source = cursor->heap->pdata[0];

    cursor->resident -= resident_bytes(source);
    unload(source);
    if (source->next < source->count)
        load(cursor, source);
    if (source->next >= source->count) {
        source_free(heap_pop(cursor->heap, precedes));
        return;
    }
    source->time = source->order[source->next].first;
    cursor->resident += resident_bytes(source);
    keep_within_budget(cursor);
    heap_sift_first(cursor->heap, precedes);
}

static bool needs_next_block(const struct cursor *cursor)
{
    const struct source *first = cursor->heap->len ? cursor->heap->pdata[0] : NULL;

    return (!first || cursor->next_first <= first->time) && cursor->ahead.length;
}

/* Finds the source that has the next item, after the first has moved on. */
__attribute__((noinline)) static const struct item *change_source(struct cursor *cursor)
{
    GPtrArray *heap = cursor->heap;
    const struct source *source = heap->len ? heap->pdata[0] : NULL;

    if (source && source->next == source->end)
        reload_first(cursor);
    else if (source)
        heap_sift_first(heap, precedes);
    while (needs_next_block(cursor))
        admit_next_block(cursor);
    if (!heap->len) {
        progress_end(&cursor->progress);
        return NULL;
    }

    cursor->first_until = cursor->next_first;
    for (guint child = 1; child < MIN(heap->len, 3); child++)
        cursor->first_until = MIN(cursor->first_until, ((struct source *)heap->pdata[child])->time);
    source = heap->pdata[0];
    cursor->item = (struct item){source->block->process, source->block->table, source->time,
                                 .row = next_row(source)};
    return &cursor->item;
}

/* Another core decoded it. */
static inline void prefetch_row(const char *row)
{
    for (size_t at = 0; at < sizeof(struct gpu_row); at += 64)
        __builtin_prefetch(row + at);
}

const struct item *cursor_next(struct cursor *cursor)
{
    struct source *source = cursor->heap->len ? cursor->heap->pdata[0] : NULL;

    if (!source || ++source->next == source->end)
        return change_source(cursor);

    const struct interval *place = &source->order[source->next - source->base];
    if (source->next + PREFETCH_ROWS < source->end)
        prefetch_row(source->rows + place[PREFETCH_ROWS].last);
    source->time = place->first;
    if (source->time >= cursor->first_until)
        return change_source(cursor);
    cursor->item.time = source->time;
    cursor->item.row = next_row(source);
    return &cursor->item;
}

struct cursor *cursor_open(struct run *run, const struct query *query)
{
    struct cursor *cursor = g_new0(struct cursor, 1);
    unsigned cores = shared_cores ?: run->workers;

    /* Blocks come and go by the megabyte. Handing each back to the kernel doubles the cost. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);

    cursor->plan = plan_query(run, query);
    cursor->gpu_by_launch = query->gpu_by_launch;
    cursor->progress = progress_begin("Reading", shared_cores ? 0 : cursor->plan.blocks->len);
    cursor->heap = g_ptr_array_new_with_free_func(source_free);
    g_mutex_init(&cursor->lock);
    g_cond_init(&cursor->loaded);
    cursor->loaders = g_ptr_array_new();
    cursor->requests = g_async_queue_new();
    if (cores > 1 && cursor->plan.blocks->len > FEWEST_FOR_LOADERS)
        start_loaders(cursor, cores);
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
