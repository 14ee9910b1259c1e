#include "commands/export/walk.h"

#include "base/stats.h"
#include "tracefile/live_allocations.h"
#include "tracefile/range_name.h"
#include "tracefile/wide_hash.h"

struct walk {
    struct run *run;
    struct cursor *cursor;
    struct item item;
    struct gpu_row work;
    GString *name;

    GHashTable *latest_calls; /* struct call_row, by thread; zeros if it has made none */
    bool met_thread, gave_launch;

    struct live_allocations *live;
    int64_t (*in_use)[2]; /* by device plus one, then by whether a framework allocated it */
    int64_t level;
};

struct walk *walk_open(struct run *run, const struct process *process, bool gpu_by_launch)
{
    struct walk *walk = g_new0(struct walk, 1);
    struct query query = {
        .events = CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS | POLL_EVENTS,
        .context = MEMORY_EVENTS,
        .context_from_origin = true,
        .process = process,
        .gpu_by_launch = gpu_by_launch,
    };

    walk->run = run;
    walk->cursor = cursor_open(run, &query);
    walk->name = g_string_new(NULL);
    walk->latest_calls = g_hash_table_new_full(wide_hash, NULL, NULL, g_free);
    walk->live = live_allocations_new(sizeof(struct memory_row));
    walk->in_use = g_malloc0_n(run->devices->len + 1, sizeof *walk->in_use);
    return walk;
}

void walk_close(struct walk *walk)
{
    cursor_close(walk->cursor);
    g_string_free(walk->name, TRUE);
    g_hash_table_unref(walk->latest_calls);
    live_allocations_free(walk->live);
    g_free(walk->in_use);
    g_free(walk);
}

static bool take_memory(struct walk *walk, const struct item *item)
{
    const struct memory_row *memory = item->memory;
    int64_t *level = &walk->in_use[memory->device + 1][!!(memory->flags & MEMORY_FRAMEWORK)];

    if (memory->refused_bytes || !live_allocations_apply(walk->live, memory))
        return false;
    if (memory->flags & MEMORY_HAS_TOTALS)
        *level = memory->total_allocated;
    else
        add_saturating(level, memory->bytes);
    /* What was allocated before the trace began may be released in it. */
    walk->level = *level = MAX(*level, 0);
    return run_selects(walk->run, item->process, item->table, memory);
}

static void take_gpu_work(struct walk *walk)
{
    struct gpu_row *work = &walk->work;

    *work = *walk->item.gpu;
    walk->item.gpu = work;

    const struct call_row *call =
        g_hash_table_lookup(walk->latest_calls, GSIZE_TO_POINTER(work->launch_thread));
    walk->gave_launch =
        work->launch_call && call && call->name && call->start == work->launch_start;
    /* A recorded call stands for the calls inside it too, and they have ids of their own. */
    if (walk->gave_launch && walk->item.process->row.source == SOURCE_RECORDED)
        work->correlation = call->correlation;
}

/* Every row of the host has its thread in the same column. */
static int64_t thread_of(const struct item *item)
{
    return item->call->thread;
}

static void follow_thread(struct walk *walk, const struct item *item)
{
    void *thread = GSIZE_TO_POINTER(thread_of(item));
    struct call_row *latest = g_hash_table_lookup(walk->latest_calls, thread);

    walk->met_thread = !latest;
    if (!latest)
        g_hash_table_insert(walk->latest_calls, thread, latest = g_new0(struct call_row, 1));
    if (item->table == TABLE_CALL)
        *latest = *item->call;
}

static bool take(struct walk *walk, const struct item *item)
{
    walk->item = *item;
    walk->met_thread = false;
    if (item->table == TABLE_MEMORY && !take_memory(walk, item))
        return false;
    if (item->table == TABLE_POLL && poll_is_wait(item->poll))
        return false;
    if (item->table == TABLE_GPU)
        take_gpu_work(walk);
    else
        follow_thread(walk, item);
    return true;
}

const struct item *walk_next(struct walk *walk)
{
    for (const struct item *item; (item = cursor_next(walk->cursor));)
        if (take(walk, item))
            return &walk->item;
    return NULL;
}

int64_t walk_bytes_in_use(const struct walk *walk)
{
    return walk->level;
}

bool walk_gave_launch(const struct walk *walk)
{
    return walk->gave_launch;
}

const char *walk_range_name(struct walk *walk, bool bare_operator)
{
    struct range_row range = *walk->item.range;

    if (bare_operator && range.flags & RANGE_IS_OPERATOR)
        range.pattern = 0;
    range_name_expand(walk->run->catalog, &range, g_string_truncate(walk->name, 0));
    return walk->name->str;
}

bool walk_met_thread(const struct walk *walk, int64_t *thread)
{
    if (walk->met_thread)
        *thread = thread_of(&walk->item);
    return walk->met_thread;
}
