#include "work.h"

#include "tracefile/join.h"
#include "tracefile/wide_hash.h"

enum {
    MAX_HELD = 1 << 15,
    NODES_PER_GENERATION = 1 << 18
};

#define CLOCK_TOLERANCE (60 * SECONDS)

/* CUPTI aligns the GPU's clock with the host's only roughly, so work can seem to start before its
 * launch: https://github.com/pytorch/kineto/issues/1380. This much, plus a drift, is no fault. */
#define HARMLESS_SKEW (1 * MILLISECONDS)
#define HARMLESS_DRIFT 1e-4

struct gpu_work {
    struct tables *tables;
    struct facts *facts;
    struct lane_table *lanes;
    struct windows *windows;
    const struct library_calls *library_calls;
    int64_t process_start;
    bool any_untimed;
    int64_t skew; /* the most by which work has seemed to precede its launch */
    bool is_skew_harmful;

    struct join *join;
    uint64_t unrecorded_noted;

    GArray *held;                  /* struct gpu_row */
    guint held_earlier;            /* how many of them were there before this pass */
    GHashTable *calls_in_progress; /* their correlation ids, as this pass began */

    /* Capture sites by node id. A node's records can come after it is destroyed, so instead of
     * being removed, nodes age out once they have gone unused for a generation. */
    GHashTable *nodes, *older_nodes;
};

struct gpu_work *work_new(struct tables *tables, struct facts *facts, struct lane_table *lanes,
                          struct windows *windows, const struct library_calls *library_calls,
                          int64_t process_start)
{
    struct gpu_work *work = g_new0(struct gpu_work, 1);

    work->tables = tables;
    work->facts = facts;
    work->lanes = lanes;
    work->windows = windows;
    work->library_calls = library_calls;
    work->process_start = process_start;
    work->join = join_new();
    work->held = g_array_new(FALSE, FALSE, sizeof(struct gpu_row));
    work->calls_in_progress = g_hash_table_new(NULL, NULL);
    work->nodes = g_hash_table_new(wide_hash, NULL);
    work->older_nodes = g_hash_table_new(wide_hash, NULL);
    return work;
}

void work_free(struct gpu_work *work)
{
    join_free(work->join);
    g_array_unref(work->held);
    g_hash_table_unref(work->calls_in_progress);
    g_hash_table_unref(work->nodes);
    g_hash_table_unref(work->older_nodes);
    g_free(work);
}

void work_add_launch(struct gpu_work *work, const struct call_row *call, bool awaited)
{
    join_add_launch(work->join, call, awaited);
    windows_saw_launch(work->windows, call->correlation, call->start);
}

static void remember_node(struct gpu_work *work, uint64_t node, site_id site)
{
    if (g_hash_table_size(work->nodes) >= NODES_PER_GENERATION) {
        g_hash_table_unref(work->older_nodes);
        work->older_nodes = work->nodes;
        work->nodes = g_hash_table_new(wide_hash, NULL);
    }
    g_hash_table_insert(work->nodes, GSIZE_TO_POINTER(node), GSIZE_TO_POINTER(site));
}

static site_id site_of_node(struct gpu_work *work, uint64_t node)
{
    void *site = NULL;

    if (node && !g_hash_table_lookup_extended(work->nodes, GSIZE_TO_POINTER(node), NULL, &site) &&
        (site = g_hash_table_lookup(work->older_nodes, GSIZE_TO_POINTER(node))))
        remember_node(work, node, (site_id)site);
    return (site_id)site;
}

void work_add_graph_node(struct gpu_work *work, const struct graph_node_record *record,
                         site_id site)
{
    /* A clone is also announced as created, by the call that cloned it, in no promised order. */
    if (record->original)
        remember_node(work, record->node, site_of_node(work, record->original));
    else if (!site_of_node(work, record->node))
        remember_node(work, record->node, site);
}

_Static_assert((int)WORK_MIGRATION_HTOD == COPY_UNIFIED_HTOD,
               "a copy's kind is stored as it comes");

static shape_id kernel_shape(struct tables *tables, const struct gpu_record *record)
{
    const uint32_t *grid = record->kernel.grid, *block = record->kernel.block;
    struct id_key key = {KEY_KERNEL_SHAPE, ID_KEY_WORDS, {0}};

    _Static_assert(sizeof key.words == sizeof record->kernel, "the key is all of the shape");
    memcpy(key.words, &record->kernel, sizeof key.words);

    shape_id id = id_cache_find(&tables->ids, key);
    if (id >= 0)
        return id;
    return tables_intern_as(tables, key, TABLE_SHAPE,
                            &(struct shape_row){
                                .grid = {grid[0], grid[1], grid[2]},
                                .block = {block[0], block[1], block[2]},
                                .dynamic_shared = record->kernel.dynamic_shared,
                                .static_shared = record->kernel.static_shared,
                                .registers = record->kernel.registers,
                                .local_per_thread = record->kernel.local_per_thread,
                            });
}

static shape_id memory_shape(struct tables *tables, const struct gpu_record *record)
{
    return tables_intern(tables, TABLE_SHAPE,
                         &(struct shape_row){
                             .copy_kind = record->memory.copy_kind,
                             .source_kind = record->memory.source_kind,
                             .target_kind = record->memory.target_kind,
                             .source_device = record->memory.source_device,
                             .target_device = record->memory.target_device,
                             .fill_value = record->memory.fill_value,
                             .migration_cause = record->memory.migration_cause,
                         });
}

/* Zeros mean that CUPTI lost the times; reversed or far-off ones are no better. */
static void set_times(struct gpu_work *work, struct gpu_row *row, uint64_t start, uint64_t end,
                      int64_t delivered)
{
    const uint64_t only_the_wall_clock = UINT64_C(1000000000) * SECONDS;
    uint64_t duration = end - start;
    bool is_timed = start && end >= start && end < TRACE_MAX_TIME;

    if (is_timed && start > only_the_wall_clock) {
        start -= facts_wall_offset(work->facts);
        facts_note(work->facts, NOTE_WARNING,
                   "CUPTI gave GPU times on the wall clock. They were converted, but are off by "
                   "any step that clock took during the run.");
    }
    if (is_timed && (int64_t)start > work->process_start - CLOCK_TOLERANCE &&
        (int64_t)(start + duration) < delivered + CLOCK_TOLERANCE) {
        row->start = (int64_t)start;
        row->duration = (int64_t)duration;
    } else {
        row->start = delivered;
        row->flags |= GPU_UNTIMED;
    }
}

static void write_row(struct gpu_work *work, struct gpu_row *row)
{
    library_calls_describe(work->library_calls, row);
    work->any_untimed |= row->flags & GPU_UNTIMED;
    tables_add(work->tables, TABLE_GPU, row);
}

bool work_lost_times(const struct gpu_work *work)
{
    return work->any_untimed;
}

static void note_skew(struct gpu_work *work, const struct gpu_row *row)
{
    int64_t skew = row->launch_start - row->start, age = row->launch_start - work->process_start;

    work->skew = MAX(work->skew, skew);
    if (work->is_skew_harmful || skew <= HARMLESS_SKEW + (int64_t)(HARMLESS_DRIFT * (double)age))
        return;
    work->is_skew_harmful = true;
    facts_note(work->facts, NOTE_WARNING,
               "Some GPU work appears to start over 1 ms before its launch, since CUPTI misaligned "
               "the GPU's clock. Durations are not affected, but the causes of idle time may be.");
}

static void report_skew(struct gpu_work *work)
{
    g_autofree char *text = g_strdup_printf(
        "The GPU's clock ran up to %.1f µs behind the host's. Durations are not affected.",
        (double)work->skew / 1000);

    if (work->skew)
        facts_note(work->facts, NOTE_INFO, text);
    work->skew = 0;
}

static bool write_if_matched(struct gpu_work *work, struct gpu_row *row)
{
    if (!join_match(work->join, row))
        return false;
    if (row->flags & GPU_UNTIMED)
        row->start = row->launch_start + row->launch_duration;
    else if (G_UNLIKELY(row->start < row->launch_start))
        note_skew(work, row);
    if (G_UNLIKELY(!row->site) && join_forgot_site(work->join, row))
        facts_note_too_many_names(work->facts);
    write_row(work, row);
    return true;
}

static void write_unmatched(struct gpu_work *work, struct gpu_row *row)
{
    if (windows_may_have_launched(work->windows, row->correlation))
        write_row(work, row);
}

void work_add(struct gpu_work *work, struct lane_reader *lane, const struct gpu_record *record,
              int64_t delivered)
{
    bool is_kernel = record->kind == WORK_KERNEL;
    struct gpu_row row = {
        .device = record->device,
        .stream = record->stream,
        .context = record->context,
        .kind = is_kernel                   ? GPU_KERNEL
                : record->kind == WORK_COPY ? GPU_MEMCPY
                                            : GPU_MEMSET,
        .name = lane_text(work->lanes, lane, record->name),
        .shape =
            is_kernel ? kernel_shape(work->tables, record) : memory_shape(work->tables, record),
        .bytes = is_kernel ? 0 : (int64_t)(record->memory.bytes & INT64_MAX),
        .correlation = record->correlation,
        .graph = record->graph,
        .graph_node = (int64_t)record->graph_node,
        .capture_site = record->graph_node ? site_of_node(work, record->graph_node) : 0,
    };

    set_times(work, &row, record->start, record->end, delivered);
    if (record->kind == WORK_COPY && copy_is_migration(record->memory.copy_kind)) {
        if (windows_were_open_at(work->windows, row.start)) /* it has no launch to tell */
            write_row(work, &row);
        return;
    }
    if (write_if_matched(work, &row))
        return;
    if (work->held->len < MAX_HELD)
        g_array_append_val(work->held, row);
    else
        write_unmatched(work, &row);
}

void work_note_calls_in_progress(struct gpu_work *work)
{
    GPtrArray *lanes = lanes_all(work->lanes);
    struct call_record call;

    work->held_earlier = work->held->len;
    g_hash_table_remove_all(work->calls_in_progress);
    for (guint i = 0; work->held_earlier && i < lanes->len; i++)
        if (lane_open_call(lanes->pdata[i], &call))
            g_hash_table_add(work->calls_in_progress, GUINT_TO_POINTER(call.correlation));
}

uint64_t work_settle(struct gpu_work *work)
{
    struct gpu_row *rows = (struct gpu_row *)work->held->data;
    guint kept = 0;

    for (guint i = 0; i < work->held->len; i++) {
        if (write_if_matched(work, &rows[i]))
            continue;
        if (i >= work->held_earlier ||
            g_hash_table_contains(work->calls_in_progress, GUINT_TO_POINTER(rows[i].correlation)))
            rows[kept++] = rows[i];
        else
            write_unmatched(work, &rows[i]);
    }
    g_array_set_size(work->held, kept);
    work->held_earlier = 0;
    return join_awaited_count(work->join);
}

void work_describe_awaited(struct gpu_work *work, struct checkpoint_row *checkpoint)
{
    struct call_row oldest;

    checkpoint->awaited_launches = (int64_t)join_awaited_count(work->join);
    if (!join_oldest_awaited(work->join, &oldest))
        return;
    checkpoint->awaited_start = oldest.start;
    checkpoint->awaited_thread = oldest.thread;
    checkpoint->awaited_call = oldest.name;
    checkpoint->awaited_kernel = oldest.kernel;
    checkpoint->awaited_site = oldest.site;
}

void work_finish(struct gpu_work *work, enum ending ending)
{
    g_hash_table_remove_all(work->calls_in_progress);
    work->held_earlier = work->held->len;

    uint64_t unrecorded = work_settle(work);
    report_skew(work);
    if (unrecorded <= work->unrecorded_noted)
        return;
    facts_count(work->facts, NOTE_UNRECORDED_LAUNCHES, unrecorded - work->unrecorded_noted,
                ending == ENDING_EXIT
                    ? "CUPTI dropped them, they were launched as the program exited, or another "
                      "profiler in it, such as torch.profiler, took their records; --cupti off "
                      "leaves CUPTI to it"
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

void work_move(struct gpu_work *work, struct catalog_copier *copier)
{
    for (guint i = 0; i < work->held->len; i++)
        catalog_copy_references(copier, TABLE_GPU, &g_array_index(work->held, struct gpu_row, i));
    move_nodes(work->nodes, copier);
    move_nodes(work->older_nodes, copier);
}

void work_move_launches(struct gpu_work *work, struct catalog_copier *copier)
{
    join_move(work->join, copier);
}
