#include "run/range_replay.h"

#include "tracefile/wide_hash.h"

struct open_ranges {
    int64_t thread; /* first, since it is the key */
    int64_t next_end;
    GPtrArray *instances;
};

struct range_replay {
    const struct run *run;
    size_t state_size;
    void (*closed)(struct range_instance *instance, void *data);
    void *data;
    GHashTable **threads; /* by process: a set of struct open_ranges */
    GPtrArray *around, *none;
};

struct range_replay *range_replay_new(const struct run *run, size_t state_size,
                                      void (*closed)(struct range_instance *instance, void *data),
                                      void *data)
{
    struct range_replay *replay = g_new(struct range_replay, 1);

    *replay = (struct range_replay){
        .run = run,
        .state_size = state_size,
        .closed = closed,
        .data = data,
        .threads = g_new(GHashTable *, run->processes->len),
        .around = g_ptr_array_new(),
        .none = g_ptr_array_new(),
    };
    for (guint i = 0; i < run->processes->len; i++)
        replay->threads[i] = g_hash_table_new_full(wide_hash_at, g_int64_equal, g_free, NULL);
    return replay;
}

static void close_ended(struct range_replay *replay, struct open_ranges *open, int64_t time)
{
    if (time < open->next_end)
        return;
    open->next_end = INT64_MAX;
    for (guint i = open->instances->len; i-- > 0;) {
        struct range_instance *instance = open->instances->pdata[i];
        int64_t end = instance->row.start + instance->row.duration;

        if (end > time) {
            open->next_end = MIN(open->next_end, end);
            continue;
        }
        if (replay->closed)
            replay->closed(instance, replay->data);
        g_free(g_ptr_array_remove_index(open->instances, i));
    }
}

void range_replay_free(struct range_replay *replay)
{
    if (!replay)
        return;
    for (guint i = 0; i < replay->run->processes->len; i++) {
        GHashTableIter threads;
        void *key;

        g_hash_table_iter_init(&threads, replay->threads[i]);
        while (g_hash_table_iter_next(&threads, &key, NULL)) {
            struct open_ranges *open = key;
            close_ended(replay, open, INT64_MAX);
            g_ptr_array_unref(open->instances);
        }
        g_hash_table_unref(replay->threads[i]);
    }
    g_free(replay->threads);
    g_ptr_array_unref(replay->around);
    g_ptr_array_unref(replay->none);
    g_free(replay);
}

struct range_instance *range_replay_add(struct range_replay *replay, const struct item *range)
{
    const struct range_row *row = range->range;
    GHashTable *threads = replay->threads[range->process->index];
    int64_t thread = row->style == RANGE_STEP ? PROCESS_WIDE : row->thread;
    struct open_ranges *open = g_hash_table_lookup(threads, &thread);

    if (!open) {
        open = g_new(struct open_ranges, 1);
        *open = (struct open_ranges){thread, INT64_MAX, g_ptr_array_new()};
        g_hash_table_add(threads, open);
    }
    close_ended(replay, open, row->start);

    struct range_instance *instance = g_malloc0(sizeof *instance + replay->state_size);
    instance->process = range->process;
    instance->row = *row;
    g_ptr_array_add(open->instances, instance);
    open->next_end = MIN(open->next_end, row->start + row->duration);
    return instance;
}

const GPtrArray *range_replay_on_thread(struct range_replay *replay, const struct process *process,
                                        int64_t thread, int64_t time)
{
    struct open_ranges *open = g_hash_table_lookup(replay->threads[process->index], &thread);

    if (!open)
        return replay->none;
    close_ended(replay, open, time);
    return open->instances;
}

static void gather(struct range_replay *replay, const struct process *process, int64_t thread,
                   int64_t time)
{
    const GPtrArray *open = range_replay_on_thread(replay, process, thread, time);

    for (guint i = 0; i < open->len; i++)
        g_ptr_array_add(replay->around, open->pdata[i]);
}

const GPtrArray *range_replay_around(struct range_replay *replay, const struct item *item)
{
    struct host_place place;

    g_ptr_array_set_size(replay->around, 0);
    if (!event_host_place(item->table, item->row, &place))
        return replay->around;

    int64_t waiter = catalog_site(replay->run->catalog, place.site)->waiter_thread;
    gather(replay, item->process, PROCESS_WIDE, place.time);
    if (waiter && waiter != place.thread)
        gather(replay, item->process, waiter, place.time);
    gather(replay, item->process, place.thread, place.time);
    return replay->around;
}
