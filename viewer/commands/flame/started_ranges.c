#include "commands/flame/started_ranges.h"

#include "base/intervals.h"
#include "base/order.h"
#include "base/stats.h"

enum {
    MAX_INSTANCES = 2 << 20
};

struct started_name {
    const char *name;
    int64_t total_ns;
    GHashTable *by_process; /* arrays of struct interval */
};

struct started_ranges {
    GPtrArray *names; /* struct started_name */

    /* While reading. */
    const struct run *run;
    GMutex lock;
    GHashTable *by_name;
    size_t instances;
};

static void name_free(void *data)
{
    g_hash_table_unref(((struct started_name *)data)->by_process);
    g_free(data);
}

static void add_instance(struct started_ranges *started, const struct process *process,
                         const struct range_row *range)
{
    const char *text = run_text(started->run, range->name);
    struct started_name *name = g_hash_table_lookup(started->by_name, text);

    if (!name) {
        name = g_new(struct started_name, 1);
        *name = (struct started_name){
            text, 0, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref)};
        g_hash_table_insert(started->by_name, (char *)text, name);
        g_ptr_array_add(started->names, name);
    }

    GArray *intervals = g_hash_table_lookup(name->by_process, process);
    if (!intervals)
        g_hash_table_insert(name->by_process, (void *)process, intervals = intervals_new());
    g_array_append_vals(intervals, &(struct interval){range->start, range->start + range->duration},
                        1);
    add_saturating(&name->total_ns, range->duration);
}

static void add_batch(const struct batch *batch, void *data)
{
    struct started_ranges *started = data;

    for (const struct range_row *range = batch->range; range < batch->range + batch->count;
         range++) {
        if (range->style != RANGE_START_END)
            continue;
        g_mutex_lock(&started->lock);
        if (started->instances++ < MAX_INSTANCES)
            add_instance(started, batch->process, range);
        g_mutex_unlock(&started->lock);
    }
}

static int longest_first(const void *left, const void *right)
{
    const struct started_name *a = *(struct started_name *const *)left,
                              *b = *(struct started_name *const *)right;

    return compare_int64(b->total_ns, a->total_ns) ?: g_strcmp0(a->name, b->name);
}

static void unite(G_GNUC_UNUSED void *process, void *intervals, G_GNUC_UNUSED void *data)
{
    intervals_unite(intervals);
}

struct started_ranges *started_ranges_new(struct run *run)
{
    struct started_ranges *started = g_new(struct started_ranges, 1);
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    GPtrArray *names = g_ptr_array_new_with_free_func(name_free);

    *started = (struct started_ranges){names, run, .by_name = by_name};
    g_mutex_init(&started->lock);
    run_scan(run, &(struct query){.context = RANGE_EVENTS}, add_batch, started);
    g_mutex_clear(&started->lock);

    if (names->len > STARTED_NAMES || started->instances > MAX_INSTANCES)
        run_warn(run, "there are too many start/end ranges to follow across threads, so some hold "
                      "only what their own thread did");
    g_ptr_array_sort(names, longest_first);
    g_ptr_array_set_size(names, (int)MIN(names->len, STARTED_NAMES));
    for (guint i = 0; i < names->len; i++)
        g_hash_table_foreach(((struct started_name *)names->pdata[i])->by_process, unite, NULL);
    if (!names->len)
        g_clear_pointer(&started, started_ranges_free);
    return started;
}

void started_ranges_free(struct started_ranges *started)
{
    if (!started)
        return;
    g_ptr_array_unref(started->names);
    g_free(started);
}

uint32_t started_ranges_around(const struct started_ranges *started, const struct process *process,
                               enum table table, const void *row)
{
    struct host_place place;
    uint32_t open = 0;

    if (!event_host_place(table, row, &place))
        return 0;
    for (guint i = 0; i < started->names->len; i++) {
        const struct started_name *name = started->names->pdata[i];
        const GArray *intervals = g_hash_table_lookup(name->by_process, process);

        if (intervals && intervals_find(intervals, place.time))
            open |= UINT32_C(1) << i;
    }
    return open;
}

const char *started_ranges_name(const struct started_ranges *started, unsigned bit)
{
    return ((const struct started_name *)started->names->pdata[bit])->name;
}
