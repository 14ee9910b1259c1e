#include "store.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/progress.h"
#include "replay.h"
#include "tracefile/live_allocations.h"
#include "tracefile/writer.h"

enum {
    /* So that what each segment restates cannot fill every one by itself. */
    MIN_SEGMENT_ITEMS = 1 << 16,
    PROGRESS_ITEMS = 1 << 14,
};

struct store {
    struct capture *capture;
    const struct destination *destination;
    struct capture_process *process;
    struct writer *writer;
    int fd;
    uint64_t segment_items;
    struct live_allocations *live;
    struct import_item item; /* the next to be written */
    bool has_item;
};

/* The same events give the same id, however the file was saved and whatever it is called. */
static string_id derive_id(struct catalog *catalog, const struct capture_process *process)
{
    const struct process_row *row = &process->row;
    const uint64_t identity[] = {row->source,         row->pid,   row->rank,
                                 row->wall_offset,    row->start, process->item_count,
                                 process->fingerprint};
    g_autofree char *digest =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)identity, sizeof identity);

    return catalog_string(catalog, digest, 32);
}

static void restate(struct store *store, struct memory_row row)
{
    row.start = store->item.event.start;
    row.flags = (row.flags & ~MEMORY_HAS_TOTALS) | MEMORY_RESTATED;
    row.total_allocated = row.total_reserved = 0;
    writer_add(store->writer, TABLE_MEMORY, &row);
}

static void begin_segment(struct store *store)
{
    const struct capture_process *process = store->process;
    const GArray *notes = store->capture->notes;
    GHashTableIter iter;
    void *key, *value;

    store->segment_items = 0;
    writer_begin_segment(store->writer, store->fd, store->capture->catalog);
    writer_add(store->writer, TABLE_PROCESS, &process->row);
    for (g_hash_table_iter_init(&iter, process->devices);
         g_hash_table_iter_next(&iter, &key, &value);)
        if (g_hash_table_contains(process->used_devices, key))
            writer_add(store->writer, TABLE_DEVICE, value);
    for (g_hash_table_iter_init(&iter, process->thread_names);
         g_hash_table_iter_next(&iter, &key, &value);)
        if (g_hash_table_contains(process->used_threads, key))
            writer_add(store->writer, TABLE_THREAD,
                       &(struct thread_row){GPOINTER_TO_INT(key), GPOINTER_TO_INT(value)});
    for (guint i = 0; i < notes->len; i++)
        writer_add(store->writer, TABLE_NOTE, &g_array_index(notes, struct note_row, i));

    struct live_walk walk = live_walk_begin(store->live);
    for (const struct memory_row *row; (row = live_walk_next(&walk));)
        restate(store, *row);
}

static void warn(const struct store *store, const struct note_row *note)
{
    if (store->destination->warnings)
        g_ptr_array_add(store->destination->warnings,
                        g_strdup(catalog_text(store->capture->catalog, note->text)));
}

static void add_note(struct store *store, enum note_kind kind, const char *text)
{
    struct note_row note = {.kind = kind,
                            .text = catalog_string(store->capture->catalog, text, -1)};
    writer_add(store->writer, TABLE_NOTE, &note);
    warn(store, &note);
}

static void note_missing_work(struct store *store, struct launch_counts launches)
{
    if (launches.all && !store->process->gpu_count) {
        add_note(store, NOTE_NO_GPU_TIMES,
                 "the imported trace has kernel launches but no GPU work; profile again with CUDA "
                 "activity on and hardware counters off");
    } else if (launches.without_work && !store->capture->is_our_export) {
        g_autofree char *text = g_strdup_printf(
            "the imported trace has no GPU work for %" PRIu64 " of its %" PRIu64 " launches; its "
            "profiler may have stopped before they ran, or run out of buffers",
            launches.without_work, launches.all);

        /* A few are normal at the edges of a profile. */
        add_note(store, launches.without_work > launches.all / 100 ? NOTE_LOSS : NOTE_WARNING,
                 text);
    }
}

static void write_events(struct store *store)
{
    struct catalog *catalog = store->capture->catalog;
    struct replay *replay = replay_new(catalog, &store->process->row);
    struct progress progress = progress_begin("Converting", store->process->item_count);
    uint64_t done = 0;

    store->live = live_allocations_new(sizeof(struct memory_row));
    begin_segment(store);
    for (guint i = 0; i < store->process->windows->len; i++)
        writer_add(store->writer, TABLE_WINDOW,
                   &g_array_index(store->process->windows, struct window_row, i));
    while (store->has_item && store->item.process == store->process->index &&
           !writer_error(store->writer)) {
        enum table table = replay_item(replay, &store->item);

        if (++store->segment_items > MIN_SEGMENT_ITEMS + live_allocations_count(store->live) &&
            writer_segment_is_full(store->writer))
            begin_segment(store);
        if (table == TABLE_CALL)
            capture_fill_operands(store->process, &store->item.call);
        if (table != TABLE_NONE)
            writer_add(store->writer, table, &store->item.event);
        if (table == TABLE_MEMORY)
            live_allocations_apply(store->live, &store->item.memory);
        if (++done % PROGRESS_ITEMS == 0)
            progress_update(&progress, done);
        store->has_item = sorter_next(store->capture->sorter, &store->item);
    }
    progress_end(&progress);
    live_allocations_free(store->live);
    note_missing_work(store, replay_launch_counts(replay));
    replay_free(replay);

    if (catalog_overflowed(catalog))
        add_note(store, NOTE_WARNING,
                 "the imported trace has too many distinct names or too deep a nesting; some were "
                 "merged, and the totals are still exact");
    writer_add(store->writer, TABLE_END, &(struct end_row){store->process->end, ENDING_EXIT});
    writer_flush(store->writer);
}

static bool write_process(struct store *store, const char *stem, GError **error)
{
    struct capture_process *process = store->capture->processes->pdata[store->item.process];
    g_autofree char *name = store->capture->processes->len > 1
                                ? g_strdup_printf("%s.%" PRId64, stem, process->row.pid)
                                : g_strdup(stem);
    char *path;

    store->fd = trace_create(store->destination->directory, name, &path, error);
    if (store->fd < 0)
        return false;
    g_ptr_array_add(store->destination->created, path);

    process->row.id = derive_id(store->capture->catalog, process);
    store->process = process;
    store->writer = writer_new(store->destination->level);
    write_events(store);

    int failure = writer_error(store->writer);
    writer_free(store->writer);
    if (close(store->fd) && !failure)
        failure = errno;
    if (failure)
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(failure), "cannot write %s: %s",
                    path, g_strerror(failure));
    return !failure;
}

static void note_bad_times(struct capture *capture)
{
    if (capture->unusable_count)
        capture_note(capture, NOTE_LOSS,
                     "events left out of the imported trace because their times are missing or "
                     "out of range: %" PRIu64,
                     capture->unusable_count);
    if (capture->reversed_count)
        capture_note(capture, NOTE_WARNING,
                     "events in the imported trace that end before they start, and count as "
                     "taking no time: %" PRIu64,
                     capture->reversed_count);
}

bool capture_store(struct capture *capture, const struct destination *destination, const char *stem,
                   GError **error)
{
    struct store store = {.capture = capture, .destination = destination};

    note_bad_times(capture);
    for (guint i = 0; i < capture->notes->len; i++)
        warn(&store, &g_array_index(capture->notes, struct note_row, i));
    sorter_finish(capture->sorter);
    store.has_item = sorter_next(capture->sorter, &store.item);
    while (store.has_item)
        if (!write_process(&store, stem, error))
            return false;

    int failure = sorter_error(capture->sorter);
    if (failure)
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(failure),
                    "cannot sort its events in %s: %s; set TMPDIR to a directory with more room",
                    g_get_tmp_dir(), g_strerror(failure));
    return !failure;
}
