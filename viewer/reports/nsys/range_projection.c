#include "reports/nsys/range_projection.h"

#include <string.h>

#include "run/range_replay.h"
#include "tracefile/heap.h"
#include "tracefile/wide_hash.h"

enum {
    KEY_PARTS = 3
};

struct work_end {
    int64_t range_count; /* opened before it was launched */
    int64_t time;
};

/* A thread's open start/end ranges, or its others. Each holds every launch that a newer one does.
 */
struct range_lane {
    int64_t key[KEY_PARTS];
    GQueue ranges, groups;
    int64_t work_count;
    GArray *ends; /* struct work_end: those that no later launch's work outlasts, so latest first */
};

struct range_group {
    int64_t key[KEY_PARTS];
    GQueue ranges;
    GList in_lane;
};

struct projector {
    struct run *run;
    const struct projection_observer *observer;
    GHashTable *lanes, *groups;
    GPtrArray *by_end; /* a heap of the open ranges */
    int64_t range_count;
};

static guint hash_key(const void *key)
{
    const int64_t *parts = key;

    return (wide_hash_at(parts) * 31 + wide_hash_at(parts + 1)) * 31 + wide_hash_at(parts + 2);
}

static gboolean keys_are_equal(const void *left, const void *right)
{
    return memcmp(left, right, KEY_PARTS * sizeof(int64_t)) == 0;
}

/* The entry that begins with `key`; a new one is otherwise zeros. */
static void *entry_at(GHashTable *table, const int64_t *key, size_t size)
{
    void *entry = g_hash_table_lookup(table, key);

    if (!entry)
        g_hash_table_add(table, entry = memcpy(g_malloc0(size), key, KEY_PARTS * sizeof *key));
    return entry;
}

static void lane_free(void *lane)
{
    g_array_unref(((struct range_lane *)lane)->ends);
    g_free(lane);
}

static struct range_lane *find_lane(const struct projector *projector,
                                    const struct process *process, int64_t thread,
                                    bool is_start_end)
{
    int64_t key[KEY_PARTS] = {(int64_t)process->index, thread, is_start_end};
    struct range_lane *lane = g_hash_table_lookup(projector->lanes, key);

    return lane && lane->ranges.length ? lane : NULL;
}

static int64_t end_of(const struct projected_range *range)
{
    return range->row.start + range->row.duration;
}

static bool ends_sooner(const void *left, const void *right)
{
    return end_of(left) < end_of(right);
}

static void join_group(struct projector *projector, struct projected_range *range)
{
    const struct range_row *row = &range->row;
    int64_t key[KEY_PARTS] = {(intptr_t)range->lane,
                              (intptr_t)names_range(projector->run->names, row),
                              (int64_t)((uint64_t)row->domain << 32 ^ (uint64_t)row->thread)};
    struct range_group *group = range->group = entry_at(projector->groups, key, sizeof *group);

    group->in_lane.data = group;
    if (!group->ranges.length)
        g_queue_push_tail_link(&range->lane->groups, &group->in_lane);
    g_queue_push_tail_link(&group->ranges, &range->in_group);
}

static void open_range(struct projector *projector, const struct item *item)
{
    const struct range_row *row = item->range;
    bool is_start_end = row->style == RANGE_START_END;
    int64_t key[KEY_PARTS] = {(int64_t)item->process->index,
                              row->style == RANGE_STEP ? PROCESS_WIDE : row->thread, is_start_end};
    struct range_lane *outer =
        is_start_end ? NULL : find_lane(projector, item->process, row->thread, false);
    struct range_lane *lane = entry_at(projector->lanes, key, sizeof *lane);
    struct projected_range *range = g_new(struct projected_range, 1);

    *range = (struct projected_range){
        .process = item->process,
        .row = *row,
        .number = ++projector->range_count,
        .extent.first = INT64_MAX,
        .lane = lane,
        .in_lane.data = range,
        .in_group.data = range,
        .work_before = lane->work_count,
        .is_selected = run_selects(projector->run, item->process, TABLE_RANGE, row),
    };
    if (outer) {
        struct projected_range *parent = outer->ranges.tail->data;
        range->level = parent->level + 1;
        parent->child_count++;
    }
    if (!lane->ends)
        lane->ends = g_array_new(FALSE, FALSE, sizeof(struct work_end));
    g_queue_push_tail_link(&lane->ranges, &range->in_lane);
    heap_push(projector->by_end, range, ends_sooner);
    if (range->is_selected && projector->observer->launched)
        join_group(projector, range);
}

static void finish_range(struct projector *projector, struct projected_range *range)
{
    struct range_lane *lane = range->lane;
    const struct work_end *ends = (const struct work_end *)lane->ends->data;

    range->work_count = lane->work_count - range->work_before;
    for (guint i = lane->ends->len; i-- > 0 && ends[i].range_count >= range->number;)
        range->extent.last = ends[i].time;
    if (range->is_selected && projector->observer->closed)
        projector->observer->closed(range, projector->observer->data);

    g_queue_unlink(&lane->ranges, &range->in_lane);
    if (range->group)
        g_queue_unlink(&range->group->ranges, &range->in_group);
    if (range->group && !range->group->ranges.length) {
        g_queue_unlink(&lane->groups, &range->group->in_lane);
        g_hash_table_remove(projector->groups, range->group);
    }
    g_free(range);
}

static void close_until(struct projector *projector, int64_t time)
{
    while (projector->by_end->len && end_of(projector->by_end->pdata[0]) <= time)
        finish_range(projector, heap_pop(projector->by_end, ends_sooner));
}

static void widen_extents(struct range_lane *lane, const struct gpu_row *work, int64_t range_count)
{
    struct work_end end = {range_count, work->start + work->duration};
    const struct work_end *ends = (const struct work_end *)lane->ends->data;
    guint kept = lane->ends->len;

    lane->work_count++;
    for (GList *link = lane->ranges.tail; link; link = link->prev) {
        struct projected_range *range = link->data;
        if (range->extent.first <= work->start)
            break;
        range->extent.first = work->start;
    }
    while (kept && ends[kept - 1].time <= end.time)
        kept--;
    g_array_set_size(lane->ends, kept);
    if (!kept || ends[kept - 1].range_count != range_count)
        g_array_append_val(lane->ends, end);
}

static void charge_thread(struct projector *projector, const struct item *item, int64_t thread)
{
    const struct projection_observer *observer = projector->observer;

    for (int is_start_end = 0; is_start_end <= 1; is_start_end++) {
        struct range_lane *lane = find_lane(projector, item->process, thread, is_start_end);

        if (lane && observer->closed && gpu_is_timed(item->gpu))
            widen_extents(lane, item->gpu, projector->range_count);
        for (GList *link = lane ? lane->groups.head : NULL; link; link = link->next)
            observer->launched(item->gpu, &((struct range_group *)link->data)->ranges,
                               observer->data);
    }
}

static void charge(struct projector *projector, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    int64_t waiter = catalog_site(projector->run->catalog, work->site)->waiter_thread;

    charge_thread(projector, item, PROCESS_WIDE);
    if (waiter && waiter != work->launch_thread)
        charge_thread(projector, item, waiter);
    charge_thread(projector, item, work->launch_thread);
}

int64_t project_ranges(struct run *run, const struct projection_observer *observer)
{
    struct query query = {.events = GPU_EVENTS, .context = RANGE_EVENTS, .gpu_by_launch = true};
    g_autoptr(Cursor) cursor = cursor_open(run, &query);
    g_autoptr(GHashTable) lanes = g_hash_table_new_full(hash_key, keys_are_equal, lane_free, NULL);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(hash_key, keys_are_equal, g_free, NULL);
    g_autoptr(GPtrArray) by_end = g_ptr_array_new();
    struct projector projector = {run, observer, lanes, groups, by_end, 0};
    int64_t unlaunched_count = 0;

    for (const struct item *item; (item = cursor_next(cursor));) {
        close_until(&projector, item->time);
        if (item->table == TABLE_RANGE) {
            if (range_is_annotation(item->range) && !item->range->end_thread)
                open_range(&projector, item);
        } else if (item->gpu->launch_call) {
            charge(&projector, item);
        } else {
            unlaunched_count++;
        }
    }
    close_until(&projector, INT64_MAX);
    return unlaunched_count;
}
