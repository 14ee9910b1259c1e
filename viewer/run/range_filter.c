#include "run/range_filter.h"

#include "base/intervals.h"
#include "run/pattern.h"
#include "run/range_replay.h"
#include "tracefile/range_name.h"
#include "tracefile/wide_hash.h"

enum {
    MAX_INSTANCES = 2 << 20
};

struct thread_matches {
    int64_t thread; /* first, since it is the key */
    GArray *intervals;
};

struct range_filter {
    const struct catalog *catalog;
    char *const *patterns;
    bool *by_name, *by_scope, *by_site;

    GMutex lock;
    GPtrArray *by_process; /* each a set of struct thread_matches */
    size_t instances;
    int any_match;
};

static bool matches(const struct range_filter *filter, const char *name)
{
    for (char *const *pattern = filter->patterns; *pattern; pattern++)
        if (pattern_matches_range(*pattern, name))
            return true;
    return false;
}

/* A row refers only to smaller ids of its own table, so one pass up each table is enough. */
static void match_definitions(struct range_filter *filter)
{
    const struct catalog *catalog = filter->catalog;
    int64_t names = (int64_t)catalog_size(catalog, TABLE_STRING);
    int64_t scopes = (int64_t)catalog_size(catalog, TABLE_SCOPE);
    int64_t sites = (int64_t)catalog_size(catalog, TABLE_SITE);

    filter->by_name = g_new0(bool, names);
    filter->by_scope = g_new0(bool, scopes);
    filter->by_site = g_new0(bool, sites);
    for (string_id id = 1; id < names; id++)
        filter->by_name[id] = matches(filter, catalog_text(catalog, id));
    for (scope_id id = 1; id < scopes; id++) {
        const struct scope_row *scope = catalog_scope(catalog, id);
        filter->by_scope[id] = filter->by_name[scope->name] || filter->by_scope[scope->outer];
        filter->any_match |= filter->by_scope[id];
    }
    for (site_id id = 1; id < sites; id++) {
        const struct site_row *site = catalog_site(catalog, id);
        filter->by_site[id] = filter->by_scope[site->scope] || filter->by_site[site->waiter];
    }
}

static void thread_matches_free(void *data)
{
    g_array_unref(((struct thread_matches *)data)->intervals);
    g_free(data);
}

/* A range that any thread may end, like a step, stands for what the whole process did. */
static bool is_process_wide(const struct range_row *range)
{
    return range->style == RANGE_STEP || range->style == RANGE_START_END;
}

static void remember(struct range_filter *filter, const struct process *process,
                     const struct range_row *range)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&filter->lock);
    GHashTable *threads = filter->by_process->pdata[process->index];
    int64_t thread = is_process_wide(range) ? PROCESS_WIDE : range->thread;
    struct thread_matches *found = g_hash_table_lookup(threads, &thread);
    struct interval interval = {range->start, range->start + MAX(range->duration, 1)};

    if (++filter->instances > MAX_INSTANCES)
        return;
    if (!found) {
        found = g_new(struct thread_matches, 1);
        *found = (struct thread_matches){thread, intervals_new()};
        g_hash_table_add(threads, found);
    }
    g_array_append_val(found->intervals, interval);
}

static void find_instances(const struct batch *batch, void *data)
{
    struct range_filter *filter = data;
    g_autoptr(GString) name = g_string_new(NULL);
    bool any_match = false;

    for (const struct range_row *range = batch->range; range < batch->range + batch->count;
         range++) {
        bool in_scopes = range->style == RANGE_PUSH_POP || range->style == RANGE_ANNOTATION ||
                         range->style == RANGE_OPERATOR;
        bool by_name = filter->by_name[range->name], by_counter = false;

        if (!by_name && (range->counters[0] || range->pattern)) {
            range_name_expand(filter->catalog, range, g_string_truncate(name, 0));
            by_counter = matches(filter, name->str);
        }
        if (by_counter || (by_name && !in_scopes && range->style != RANGE_MARK))
            remember(filter, batch->process, range);
        any_match |= by_name || by_counter;
    }
    if (any_match)
        g_atomic_int_set(&filter->any_match, true);
}

static void unite_matches(void *key, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *data)
{
    intervals_unite(((struct thread_matches *)key)->intervals);
}

struct range_filter *range_filter_new(struct run *run, char *const *patterns, GError **error)
{
    struct range_filter *filter = g_new0(struct range_filter, 1);

    filter->catalog = run->catalog;
    filter->patterns = patterns;
    g_mutex_init(&filter->lock);
    filter->by_process = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    for (guint i = 0; i < run->processes->len; i++)
        g_ptr_array_add(filter->by_process, g_hash_table_new_full(wide_hash_at, g_int64_equal,
                                                                  thread_matches_free, NULL));
    match_definitions(filter);
    run_scan(run, &(struct query){.context = RANGE_EVENTS}, find_instances, filter);
    if (filter->instances > MAX_INSTANCES) {
        g_set_error(error, RUN_ERROR, 0,
                    "--range picks more than %d single ranges in %s: write {n} for a counter, or "
                    "add --from and --to",
                    MAX_INSTANCES, run->name);
        range_filter_free(filter);
        return NULL;
    }
    for (guint i = 0; i < run->processes->len; i++)
        g_hash_table_foreach(filter->by_process->pdata[i], unite_matches, NULL);
    if (!filter->any_match)
        run_warn(run, "no range matches --range '%s'", patterns[0]);
    return filter;
}

void range_filter_free(struct range_filter *filter)
{
    if (!filter)
        return;
    g_free(filter->by_name);
    g_free(filter->by_scope);
    g_free(filter->by_site);
    g_ptr_array_unref(filter->by_process);
    g_mutex_clear(&filter->lock);
    g_free(filter);
}

static bool lies_in_match(GHashTable *threads, int64_t thread, int64_t start, int64_t end)
{
    const struct thread_matches *found = g_hash_table_lookup(threads, &thread);
    const struct interval *match = found ? intervals_find(found->intervals, start) : NULL;

    return match && end <= match->last;
}

static bool selects_range(const struct range_filter *filter, GHashTable *threads,
                          const struct range_row *range)
{
    int64_t end = range->start + range->duration;

    return filter->by_name[range->name] || filter->by_scope[range->outer] ||
           (filter->instances && (lies_in_match(threads, range->thread, range->start, end) ||
                                  lies_in_match(threads, PROCESS_WIDE, range->start, end)));
}

bool range_filter_selects(const struct range_filter *filter, const struct process *process,
                          enum table table, const void *row)
{
    GHashTable *threads = filter->by_process->pdata[process->index];
    struct host_place place;

    if (table == TABLE_RANGE)
        return selects_range(filter, threads, row);
    if (!event_host_place(table, row, &place))
        return false;
    if (filter->by_site[place.site] || !filter->instances)
        return filter->by_site[place.site];

    int64_t waiter = catalog_site(filter->catalog, place.site)->waiter_thread;
    return lies_in_match(threads, place.thread, place.time, place.time) ||
           lies_in_match(threads, PROCESS_WIDE, place.time, place.time) ||
           (waiter && lies_in_match(threads, waiter, place.time, place.time));
}
