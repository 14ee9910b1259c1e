#include "collector.h"

#include "options/record_socket.h"
#include "output.h"

enum {
    COMPRESSION_LEVEL = 1,
    CATALOG_LIVE_BYTES = 20 << 20, /* how much of it is kept when what is dead is dropped */
    CATALOG_SLACK_BYTES = 8 << 20, /* how much it may grow before that */
    IDLE_BYTES_PER_SECOND = 2048,
};

#define CHECKPOINT_PERIOD (250 * MILLISECONDS)
#define IDLE_CHECKPOINT_PERIOD (5 * SECONDS)

struct collector {
    struct channel *channel;
    struct parts parts;
    struct output *output;
    size_t catalog_limit;
    int64_t last_checkpoint, idle_period;
    enum ending ending; /* set once the program has run its exit handlers */
};

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

/* Bounds the numbers that are added to others, and makes a true bool of the byte that is read. */
static void bound_process_info(struct process_info *copy)
{
    struct options *options = &copy->options;
    int64_t *times[] = {&copy->run_wall_start, &options->delay_ns, &options->duration_ns,
                        &options->keep_last.ns};

    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        *times[i] = CLAMP(*times[i], 0, TRACE_MAX_TIME);
    copy->start = CLAMP(copy->start, 0, TRACE_MAX_TIME);
    options->paused = *(const unsigned char *)&options->paused;
}

static void copy_process_info(struct process_info *copy, const struct channel *channel,
                              size_t channel_bytes)
{
    struct options *options = &copy->options;

    *copy = channel->process;
    copy->lane_capacity = MIN(copy->lane_capacity, CHANNEL_MAX_LANES);
    while (copy->lane_capacity && channel_size(copy->lane_capacity) > channel_bytes)
        copy->lane_capacity--;
    bound_process_info(copy);
    TERMINATE(copy->command);
    TERMINATE(options->cupti);
    TERMINATE(options->output);
    TERMINATE(options->run_id);
    TERMINATE(options->debug_dirs);
    TERMINATE(options->step);
    TERMINATE(options->capture_range);
}

static void begin_segment(struct collector *collector)
{
    struct parts *parts = &collector->parts;

    g_strlcpy(collector->channel->path, output_path(collector->output),
              sizeof collector->channel->path);
    writer_begin_segment(parts->tables.writer, output_descriptor(collector->output),
                         parts->tables.catalog);
    facts_restate(parts->facts);
    lanes_restate(parts->lanes);
    symbols_restate(parts->symbols);
    memory_restate(parts->memory, parts->drained_until);
}

static void make_parts(struct collector *collector)
{
    struct channel *channel = collector->channel;
    struct parts *parts = &collector->parts;
    const struct process_info *process = &parts->process;
    struct tables *tables = &parts->tables;

    tables->catalog = catalog_new(SIZE_MAX);
    parts->facts = facts_new(tables, channel, process);
    parts->symbols = symbols_new(tables, parts->facts, process->options.debug_dirs);
    parts->lanes = lanes_new(tables, parts->facts, channel, process);
    parts->memory = memory_new(tables, parts->facts);
    begin_segment(collector); /* the windows write their first row at once */
    parts->windows = windows_new(tables, parts->facts, channel, process, parts->now);
    parts->ranges = ranges_new(tables, parts->facts, parts->lanes, parts->windows);
    parts->autograd = autograd_new(tables, parts->ranges);
    parts->library_calls = library_calls_new(tables, parts->facts, parts->ranges);
    parts->work = work_new(tables, parts->facts, parts->lanes, parts->windows, parts->library_calls,
                           process->start);
    parts->samples =
        samples_new(tables, channel, parts->lanes, parts->ranges, parts->windows, process);
    parts->clock = tick_clock_new(channel->ticks_are_raw);
    parts->calls = (struct call_reader){tables, parts->lanes, parts->ranges, parts->clock};
}

struct collector *collector_new(struct channel *channel, size_t channel_bytes, GError **error)
{
    struct collector *collector = g_new0(struct collector, 1);
    struct parts *parts = &collector->parts;

    collector->channel = channel;
    collector->catalog_limit = CATALOG_SLACK_BYTES;
    copy_process_info(&parts->process, channel, channel_bytes);
    parts->now = clock_ns(CLOCK_MONOTONIC);
    parts->tables.writer = writer_new(COMPRESSION_LEVEL);
    collector->output = output_open(&parts->process, parts->tables.writer, parts->now, error);
    if (!collector->output) {
        writer_free(parts->tables.writer);
        g_free(collector);
        return NULL;
    }
    make_parts(collector);
    return collector;
}

void collector_free(struct collector *collector)
{
    struct parts *parts = &collector->parts;

    samples_free(parts->samples);
    work_free(parts->work);
    library_calls_free(parts->library_calls);
    autograd_free(parts->autograd);
    ranges_free(parts->ranges);
    memory_free(parts->memory);
    windows_free(parts->windows);
    lanes_free(parts->lanes);
    symbols_free(parts->symbols);
    facts_free(parts->facts);
    tick_clock_free(parts->clock);
    output_close(collector->output);
    writer_free(parts->tables.writer);
    catalog_free(parts->tables.catalog);
    g_free(collector);
}

/* What is in progress must come directly before its checkpoint, however much of it there is. */
static void write_in_progress(struct parts *parts, enum ending ending)
{
    struct checkpoint_row checkpoint = {.start = parts->now};

    calls_write_open(&parts->calls, parts->now);
    ranges_write_open(parts->ranges, parts->now);
    work_describe_awaited(parts->work, &checkpoint);
    tables_add(&parts->tables, TABLE_CHECKPOINT, &checkpoint);
    if (ending)
        tables_add(&parts->tables, TABLE_END, &(struct end_row){parts->now, ending});
    writer_flush(parts->tables.writer);
}

static void write_checkpoint(struct collector *collector, enum ending ending)
{
    struct parts *parts = &collector->parts;

    if (ending == ENDING_EXIT || ending == ENDING_ABRUPT) {
        work_finish(parts->work, ending);
        windows_explain_if_never_opened(parts->windows);
    }
    lanes_write_polls(parts->lanes, parts->now);
    samples_write(parts->samples, parts->drained_until, ending);
    windows_write(parts->windows, parts->drained_until);
    facts_write_changes(parts->facts);
    symbols_write_new(parts->symbols);
    writer_flush(parts->tables.writer);

    uint64_t before = writer_bytes_written(parts->tables.writer);
    write_in_progress(parts, ending);

    int64_t bytes = (int64_t)(writer_bytes_written(parts->tables.writer) - before);
    collector->idle_period = MAX(IDLE_CHECKPOINT_PERIOD, bytes / IDLE_BYTES_PER_SECOND * SECONDS);
    collector->last_checkpoint = parts->now;
    parts->tables.has_changed = false;
    output_check_not_deleted(collector->output);
}

/* Keeps only the definitions that something still refers to, as far as there is room: those that
 * later events need come first. False if some did not fit. A segment must begin next. */
static bool compact_catalog(struct collector *collector)
{
    struct parts *parts = &collector->parts;
    struct catalog *fresh = catalog_new(SIZE_MAX);
    struct catalog_copier *copier = catalog_copier_new(parts->tables.catalog, fresh);

    catalog_copier_set_limit(copier, CATALOG_LIVE_BYTES);
    lanes_move(parts->lanes, copier);
    ranges_move(parts->ranges, copier);
    memory_move(parts->memory, copier);
    samples_move(parts->samples, copier);
    work_move(parts->work, copier);

    bool all_fitted = !catalog_copier_refused(copier);
    autograd_move(parts->autograd, copier);
    library_calls_move(parts->library_calls, copier);
    work_move_launches(parts->work, copier);
    catalog_copier_free(copier);
    catalog_free(parts->tables.catalog);
    parts->tables.catalog = fresh;
    memset(&parts->tables.ids, 0, sizeof parts->tables.ids);
    collector->catalog_limit = catalog_bytes(fresh) + CATALOG_SLACK_BYTES;
    return all_fitted;
}

static void renew_segment_if_due(struct collector *collector)
{
    struct parts *parts = &collector->parts;
    bool is_bloated = catalog_bytes(parts->tables.catalog) >= collector->catalog_limit;
    bool needs_file = output_needs_new_file(collector->output, parts->now);

    if (!is_bloated && !needs_file && !writer_segment_is_full(parts->tables.writer))
        return;
    samples_write(parts->samples, parts->drained_until, true);
    write_checkpoint(collector, needs_file ? ENDING_CONTINUED : 0);
    if (needs_file)
        output_next_file(collector->output, parts->now);

    bool lost_names = is_bloated && !compact_catalog(collector);
    begin_segment(collector);
    if (lost_names)
        facts_note_too_many_names(parts->facts);
    write_checkpoint(collector, collector->ending);
    writer_mark_restated(parts->tables.writer);
    output_mark_restated(collector->output);
}

static bool checkpoint_is_due(struct collector *collector)
{
    struct parts *parts = &collector->parts;
    int64_t age = parts->now - collector->last_checkpoint;

    return age >= collector->idle_period ||
           (age >= CHECKPOINT_PERIOD &&
            (parts->tables.has_changed || lanes_have_been_active(parts->lanes) ||
             facts_have_changed(parts->facts)));
}

enum pass_result collector_pass(struct collector *collector)
{
    struct parts *parts = &collector->parts;

    work_note_calls_in_progress(parts->work);

    uint64_t ticks = tick_clock_mark(parts->clock, &parts->now);
    lanes_notice_new(parts->lanes);

    enum pass_result result = merge_lanes(parts, ticks, collector->catalog_limit);
    if (result != PASS_BEHIND) {
        parts->drained_until = parts->now;
        collector->channel->awaited_launches = work_settle(parts->work);
    }

    enum window_change change = windows_poll(parts->windows, parts->now);
    if (change == WINDOW_OPENED)
        memory_reveal(parts->memory, parts->now);
    samples_follow_window(parts->samples, parts->now);
    symbols_write_new(parts->symbols);
    renew_segment_if_due(collector);
    if (change || checkpoint_is_due(collector))
        write_checkpoint(collector, collector->ending);
    /* A window that ends at the last checkpoint looks open, so one more must follow. */
    parts->tables.has_changed |= change != WINDOW_UNCHANGED;
    return result;
}

bool collector_awaits_symbols(const struct collector *collector)
{
    return !symbols_are_idle(collector->parts.symbols);
}

char *collector_finish(struct collector *collector, enum ending ending)
{
    write_checkpoint(collector, collector->ending = ending);
    output_check_written(collector->output);

    g_autofree char *moved = output_find_if_moved(collector->output);
    if (moved)
        return g_strdup_printf("the trace was moved to %s while it was written", moved);

    /* `cutrace record` says this only if it is so of every process. */
    if (!windows_were_open_since(collector->parts.windows, 0) && !g_getenv(RECORD_SOCKET_VARIABLE))
        return g_strdup("the trace is empty, because no recording window opened");

    char *missing = facts_describe_missing(collector->parts.facts);
    if (!missing && work_lost_times(collector->parts.work))
        return g_strdup(
            "the trace lacks the times of some GPU work, as when it is still running at "
            "exit; synchronise first to time it");
    return missing;
}

const char *collector_failure(struct collector *collector)
{
    return output_failure(collector->output);
}

void collector_mark_program_ended(struct collector *collector)
{
    output_mark_program_ended(collector->output);
}
