#include "work.h"

#include "calls.h"
#include "facts.h"
#include "tracefile/join.h"
#include "tracefile/wide_hash.h"
#include "windows.h"

enum {
    MAX_HELD = 1 << 15,
    NODES_PER_GENERATION = 1 << 18
};

#define CLOCK_TOLERANCE (60 * SECONDS)

struct work {
    struct join *join;
    uint64_t unrecorded_noted;

    GArray *held;                  /* struct gpu_row */
    guint held_earlier;            /* how many of them were there before this pass */
    GHashTable *calls_in_progress; /* their correlation ids, as this pass began */

    /* Capture sites by node id. A node's records can come after it is destroyed, so instead of
     * being removed, nodes age out once they have gone unused for a generation. */
    GHashTable *nodes, *older_nodes;
};

struct work *work_new(void)
{
    struct work *work = g_new0(struct work, 1);

    work->join = join_new();
    work->held = g_array_new(FALSE, FALSE, sizeof(struct gpu_row));
    work->calls_in_progress = g_hash_table_new(NULL, NULL);
    work->nodes = g_hash_table_new(wide_hash, NULL);
    work->older_nodes = g_hash_table_new(wide_hash, NULL);
    return work;
}

void work_free(struct work *work)
{
    join_free(work->join);
    g_array_unref(work->held);
    g_hash_table_unref(work->calls_in_progress);
    g_hash_table_unref(work->nodes);
    g_hash_table_unref(work->older_nodes);
    g_free(work);
}

void work_add_launch(struct collector *collector, const struct call_row *call, bool awaited)
{
    join_add_launch(collector->work->join, call, awaited);
    windows_saw_launch(collector, call->correlation, call->start);
}

static void remember_node(struct work *work, uint64_t node, site_id site)
{
    if (g_hash_table_size(work->nodes) >= NODES_PER_GENERATION) {
        g_hash_table_unref(work->older_nodes);
        work->older_nodes = work->nodes;
        work->nodes = g_hash_table_new(wide_hash, NULL);
    }
    g_hash_table_insert(work->nodes, GSIZE_TO_POINTER(node), GSIZE_TO_POINTER(site));
}

static site_id site_of_node(struct work *work, uint64_t node)
{
    void *site = NULL;

    if (node && !g_hash_table_lookup_extended(work->nodes, GSIZE_TO_POINTER(node), NULL, &site) &&
        (site = g_hash_table_lookup(work->older_nodes, GSIZE_TO_POINTER(node))))
        remember_node(work, node, (site_id)site);
    return (site_id)site;
}

void work_add_graph_node(struct collector *collector, struct lane_reader *lane,
                         const struct graph_node_record *record)
{
    remember_node(collector->work, record->node,
                  record->original ? site_of_node(collector->work, record->original)
                                   : site_of(collector, lane, &record->origin));
}

static shape_id shape_of(struct collector *collector, const struct gpu_record *record)
{
    struct shape_row shape = {0};

    if (record->kind == WORK_KERNEL) {
        for (int axis = 0; axis < 3; axis++) {
            shape.grid[axis] = record->kernel.grid[axis];
            shape.block[axis] = record->kernel.block[axis];
        }
        shape.dynamic_shared = record->kernel.dynamic_shared;
        shape.static_shared = record->kernel.static_shared;
        shape.registers = record->kernel.registers;
        shape.local_per_thread = record->kernel.local_per_thread;
    } else {
        shape.copy_kind = record->memory.copy_kind;
        shape.source_kind = record->memory.source_kind;
        shape.target_kind = record->memory.target_kind;
        shape.source_device = record->memory.source_device;
        shape.target_device = record->memory.target_device;
        shape.fill_value = record->memory.fill_value;
    }
    return catalog_intern(collector->catalog, TABLE_SHAPE, &shape);
}

/* Zeros mean that CUPTI lost the times; reversed or far-off ones are no better. */
static void set_times(struct collector *collector, struct gpu_row *row, uint64_t start,
                      uint64_t end, int64_t delivered)
{
    const uint64_t only_the_wall_clock = UINT64_C(1000000000) * SECONDS;
    uint64_t duration = end - start;
    bool is_timed = start && end >= start && end < TRACE_MAX_TIME;

    if (is_timed && start > only_the_wall_clock) {
        start -= facts_wall_offset(collector);
        facts_note(collector, NOTE_WARNING,
                   "CUPTI gave GPU times on the wall clock. They were converted, but are off by "
                   "any step that clock took during the run.");
    }
    if (is_timed && (int64_t)start > collector->process.start - CLOCK_TOLERANCE &&
        (int64_t)(start + duration) < delivered + CLOCK_TOLERANCE) {
        row->start = (int64_t)start;
        row->duration = (int64_t)duration;
    } else {
        row->start = delivered;
        row->flags |= GPU_UNTIMED;
    }
}

static bool write_if_matched(struct collector *collector, struct gpu_row *row)
{
    if (!join_match(collector->work->join, row))
        return false;
    if (row->flags & GPU_UNTIMED)
        row->start = row->launch_start + row->launch_duration;
    else if (G_UNLIKELY(row->start < row->launch_start))
        facts_note(collector, NOTE_WARNING,
                   "Some GPU work appears to start before its launch, since CUPTI aligns the GPU's "
                   "clock only roughly. Durations are not affected.");
    collector_write(collector, TABLE_GPU, row);
    return true;
}

static void write_unmatched(struct collector *collector, const struct gpu_row *row)
{
    if (windows_may_have_launched(collector, row->correlation))
        collector_write(collector, TABLE_GPU, row);
}

void work_add(struct collector *collector, struct lane_reader *lane,
              const struct gpu_record *record, int64_t delivered)
{
    struct work *work = collector->work;
    bool is_kernel = record->kind == WORK_KERNEL;
    struct gpu_row row = {
        .device = record->device,
        .stream = record->stream,
        .context = record->context,
        .kind = is_kernel                   ? GPU_KERNEL
                : record->kind == WORK_COPY ? GPU_MEMCPY
                                            : GPU_MEMSET,
        .name = lane_text(collector, lane, record->name),
        .shape = shape_of(collector, record),
        .bytes = is_kernel ? 0 : (int64_t)(record->memory.bytes & INT64_MAX),
        .correlation = record->correlation,
        .graph = record->graph,
        .graph_node = (int64_t)record->graph_node,
        .capture_site = site_of_node(work, record->graph_node),
    };

    set_times(collector, &row, record->start, record->end, delivered);
    if (write_if_matched(collector, &row))
        return;
    if (work->held->len < MAX_HELD)
        g_array_append_val(work->held, row);
    else
        write_unmatched(collector, &row);
}

void work_note_calls_in_progress(struct collector *collector)
{
    struct work *work = collector->work;
    GPtrArray *lanes = lanes_all(collector);
    struct call_record call;

    work->held_earlier = work->held->len;
    g_hash_table_remove_all(work->calls_in_progress);
    for (guint i = 0; work->held_earlier && i < lanes->len; i++)
        if (lane_open_call(lanes->pdata[i], &call))
            g_hash_table_add(work->calls_in_progress, GUINT_TO_POINTER(call.correlation));
}

void work_settle(struct collector *collector)
{
    struct work *work = collector->work;
    struct gpu_row *rows = (struct gpu_row *)work->held->data;
    guint kept = 0;

    for (guint i = 0; i < work->held->len; i++) {
        if (write_if_matched(collector, &rows[i]))
            continue;
        if (i >= work->held_earlier ||
            g_hash_table_contains(work->calls_in_progress, GUINT_TO_POINTER(rows[i].correlation)))
            rows[kept++] = rows[i];
        else
            write_unmatched(collector, &rows[i]);
    }
    g_array_set_size(work->held, kept);
    work->held_earlier = 0;
    collector->channel->awaited_launches = join_awaited_count(work->join);
}

void work_describe_awaited(struct collector *collector, struct checkpoint_row *checkpoint)
{
    struct call_row oldest;

    checkpoint->awaited_launches = (int64_t)join_awaited_count(collector->work->join);
    if (!join_oldest_awaited(collector->work->join, &oldest))
        return;
    checkpoint->awaited_start = oldest.start;
    checkpoint->awaited_thread = oldest.thread;
    checkpoint->awaited_call = oldest.name;
    checkpoint->awaited_kernel = oldest.kernel;
    checkpoint->awaited_site = oldest.site;
}

void work_finish(struct collector *collector)
{
    struct work *work = collector->work;

    g_hash_table_remove_all(work->calls_in_progress);
    work->held_earlier = work->held->len;
    work_settle(collector);

    uint64_t unrecorded = join_awaited_count(work->join);
    if (unrecorded <= work->unrecorded_noted)
        return;
    facts_count(collector, NOTE_UNRECORDED_LAUNCHES, unrecorded - work->unrecorded_noted,
                collector->channel->exiting
                    ? "CUPTI dropped them, they were launched as the program exited, or another "
                      "profiler in it, such as torch.profiler, took their records"
                    : "they were still inside CUPTI when the program ended");
    work->unrecorded_noted = unrecorded;
}

static void move_nodes(GHashTable *nodes, struct catalog_copier *copier)
{
    GHashTableIter each;
    void *site;

    g_hash_table_iter_init(&each, nodes);
    while (g_hash_table_iter_next(&each, NULL, &site))
        g_hash_table_iter_replace(
            &each, GSIZE_TO_POINTER(catalog_copy(copier, TABLE_SITE, (site_id)site)));
}

void work_move(struct collector *collector, struct catalog_copier *copier)
{
    struct work *work = collector->work;

    join_move(work->join, copier);
    for (guint i = 0; i < work->held->len; i++)
        catalog_copy_references(copier, TABLE_GPU, &g_array_index(work->held, struct gpu_row, i));
    move_nodes(work->nodes, copier);
    move_nodes(work->older_nodes, copier);
}
