#include "collector.h"

#include "allocations.h"
#include "calls.h"
#include "facts.h"
#include "lanes.h"
#include "output.h"
#include "ranges.h"
#include "symbols.h"
#include "tick_clock.h"
#include "windows.h"
#include "work.h"

enum {
    COMPRESSION_LEVEL = 1,
    CATALOG_TABLE_BYTES = 64 << 20,
    CATALOG_SLACK_BYTES = 12 << 20, /* how much it may grow before what is dead is dropped */
};

#define CHECKPOINT_PERIOD (250 * MILLISECONDS)
#define IDLE_CHECKPOINT_PERIOD (5 * SECONDS)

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

static void copy_process_info(struct collector *collector, size_t channel_bytes)
{
    struct process_info *copy = &collector->process;
    struct options *options = &copy->options;

    *copy = collector->channel->process;
    copy->lane_capacity = MIN(copy->lane_capacity, CHANNEL_MAX_LANES);
    while (copy->lane_capacity && channel_size(copy->lane_capacity) > channel_bytes)
        copy->lane_capacity--;
    bound_process_info(copy);
    TERMINATE(copy->command);
    TERMINATE(options->output);
    TERMINATE(options->run_id);
    TERMINATE(options->debug_dirs);
    TERMINATE(options->step);
    TERMINATE(options->capture_range);
    collector->options = options;
}

static void begin_segment(struct collector *collector)
{
    writer_begin_segment(collector->writer, output_descriptor(collector->output),
                         collector->catalog);
    facts_restate(collector);
    lanes_restate(collector);
    symbols_restate(collector);
    allocations_restate(collector);
}

struct collector *collector_new(struct channel *channel, size_t channel_bytes, GError **error)
{
    struct collector *collector = g_new0(struct collector, 1);

    collector->channel = channel;
    copy_process_info(collector, channel_bytes);
    collector->clock = tick_clock_new(channel->ticks_are_tsc);
    collector->now = clock_ns(CLOCK_MONOTONIC);
    collector->catalog = catalog_new(CATALOG_TABLE_BYTES);
    collector->writer = writer_new(COMPRESSION_LEVEL);
    collector->lanes = lanes_new();
    collector->ranges = ranges_new();
    collector->work = work_new();
    collector->allocations = allocations_new();
    collector->facts = facts_new();
    collector->symbols = symbols_new(collector->options->debug_dirs);
    collector->output = output_open(collector, error);
    if (!collector->output) {
        collector_free(collector);
        return NULL;
    }
    begin_segment(collector);
    windows_begin(collector);
    return collector;
}

void collector_free(struct collector *collector)
{
    symbols_free(collector->symbols);
    output_close(collector->output);
    facts_free(collector->facts);
    windows_free(collector->windows);
    allocations_free(collector->allocations);
    work_free(collector->work);
    ranges_free(collector->ranges);
    lanes_free(collector->lanes);
    writer_free(collector->writer);
    catalog_free(collector->catalog);
    tick_clock_free(collector->clock);
    g_free(collector);
}

void collector_checkpoint(struct collector *collector, enum ending ending)
{
    struct checkpoint_row checkpoint = {.start = collector->now};
    bool is_final = ending == ENDING_EXIT || ending == ENDING_ABRUPT;

    if (is_final) {
        work_finish(collector);
        windows_explain_if_never_opened(collector);
    }
    lanes_write_polls(collector);
    windows_write(collector);
    facts_write_changes(collector);
    symbols_write_new(collector);
    /* What is in progress must come directly before its checkpoint, however much of it there is. */
    writer_flush(collector->writer);

    calls_write_open(collector);
    ranges_write_open(collector);
    work_describe_awaited(collector, &checkpoint);
    writer_add(collector->writer, TABLE_CHECKPOINT, &checkpoint);
    if (ending)
        writer_add(collector->writer, TABLE_END, &(struct end_row){collector->now, ending});
    writer_flush(collector->writer);

    collector->has_news = false;
    collector->last_checkpoint = collector->now;
}

/* Keeps only the definitions that something still refers to. A segment must begin next. */
static void compact_catalog(struct collector *collector)
{
    struct catalog *fresh = catalog_new(CATALOG_TABLE_BYTES);
    struct catalog_copier *copier = catalog_copier_new(collector->catalog, fresh);

    lanes_move(collector, copier);
    ranges_move(collector, copier);
    work_move(collector, copier);
    allocations_move(collector, copier);
    catalog_copier_free(copier);
    catalog_free(collector->catalog);
    collector->catalog = fresh;
    collector->live_catalog_bytes = catalog_bytes(fresh);
}

static void renew_segment_if_due(struct collector *collector)
{
    size_t slack = MAX(CATALOG_SLACK_BYTES, collector->live_catalog_bytes / 4);
    bool is_bloated = catalog_bytes(collector->catalog) > collector->live_catalog_bytes + slack;
    bool needs_file = output_needs_new_file(collector);

    if (!is_bloated && !needs_file && !writer_segment_is_full(collector->writer))
        return;
    collector_checkpoint(collector, needs_file ? ENDING_CONTINUED : 0);
    if (needs_file)
        output_next_file(collector);
    if (is_bloated)
        compact_catalog(collector);
    begin_segment(collector);
    collector_checkpoint(collector, 0);
    output_mark_restated(collector);
}

static bool checkpoint_is_due(struct collector *collector)
{
    int64_t age = collector->now - collector->last_checkpoint;

    return age >= IDLE_CHECKPOINT_PERIOD ||
           (age >= CHECKPOINT_PERIOD && (collector->has_news || lanes_have_stirred(collector) ||
                                         facts_have_changed(collector)));
}

enum pass_result collector_pass(struct collector *collector)
{
    work_note_calls_in_progress(collector);

    uint64_t ticks = tick_clock_mark(collector->clock, &collector->now);
    enum pass_result result = lanes_drain(collector, ticks);
    if (result != PASS_BEHIND) {
        collector->drained_until = collector->now;
        work_settle(collector);
    }

    bool window_changed = windows_poll(collector);
    symbols_write_new(collector);
    renew_segment_if_due(collector);
    if (window_changed || checkpoint_is_due(collector))
        collector_checkpoint(collector, collector->ending);
    /* A window that ends at the last checkpoint looks open, so one more must follow. */
    collector->has_news |= window_changed;
    return result;
}

const char *collector_failure(struct collector *collector)
{
    return output_failure(collector);
}
