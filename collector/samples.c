#include "samples.h"

#include "load.h"

#define WRITE_PERIOD (2 * SECONDS)
#define RESOLUTION (MILLISECONDS / 20) /* about what a round takes; a duration then fits a byte */

enum {
    MAX_WAITING_ROWS = 8192
};

struct open_sample {
    struct sample_row row;
    uint32_t first_round;
};

struct samples {
    struct tables *tables;
    const struct channel *channel;
    struct lane_table *lanes;
    struct ranges *ranges;
    const struct windows *windows;
    struct load *load;

    GHashTable *open; /* struct open_sample, by thread */
    GArray *waiting;  /* struct sample_row */
    bool in_window;
    int64_t written_at;
};

struct samples *samples_new(struct tables *tables, const struct channel *channel,
                            struct lane_table *lanes, struct ranges *ranges,
                            const struct windows *windows, const struct process_info *process)
{
    struct samples *samples = g_new(struct samples, 1);

    *samples = (struct samples){tables,
                                channel,
                                lanes,
                                ranges,
                                windows,
                                load_new(channel, process->pid),
                                g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                g_array_new(FALSE, FALSE, sizeof(struct sample_row)),
                                .in_window = windows_are_open(windows)};
    return samples;
}

void samples_free(struct samples *samples)
{
    load_free(samples->load);
    g_hash_table_unref(samples->open);
    g_array_unref(samples->waiting);
    g_free(samples);
}

static void write_waiting_rows(struct samples *samples)
{
    for (guint i = 0; i < samples->waiting->len; i++)
        writer_add(samples->tables->writer, TABLE_SAMPLE,
                   &g_array_index(samples->waiting, struct sample_row, i));
    g_array_set_size(samples->waiting, 0);
}

/* Ends the row at `time`, and leaves one like it open from there. */
static void cut_row(struct samples *samples, struct open_sample *open, int64_t time, uint32_t round,
                    int64_t runnable_ns)
{
    struct sample_row row = open->row;

    row.duration = MAX(time - time % RESOLUTION - row.start, 0);
    row.count = MAX((int32_t)(round - open->first_round), 0);
    row.runnable = CLAMP(runnable_ns, 0, row.duration) / RESOLUTION * RESOLUTION;
    open->row.start += row.duration;
    open->first_round += row.count;
    if (!row.duration || !samples->in_window)
        return;
    g_array_append_val(samples->waiting, row);
    if (samples->waiting->len == MAX_WAITING_ROWS)
        write_waiting_rows(samples);
}

static void cut_rows(struct samples *samples, int64_t time)
{
    GHashTableIter each;
    void *open;

    for (g_hash_table_iter_init(&each, samples->open); g_hash_table_iter_next(&each, NULL, &open);)
        cut_row(samples, open, time, samples->channel->sampling_rounds, 0);
}

static site_id site_of(struct samples *samples, int32_t thread, stack_id stack)
{
    const struct lane_reader *own = lane_of_thread(samples->lanes, thread);
    struct site_row site = {.scope = own ? ranges_scope(samples->ranges, own) : 0, .stack = stack};

    return tables_intern(samples->tables, TABLE_SITE, &site);
}

void samples_add(struct samples *samples, const struct lane_reader *lane,
                 const struct sample_record *record, int64_t time)
{
    void *key = GINT_TO_POINTER(record->thread);
    struct open_sample *open = g_hash_table_lookup(samples->open, key);

    if (open)
        cut_row(samples, open, time, record->round, record->runnable_ns);
    if (record->state == SAMPLED_NOTHING || record->state >= SAMPLED_STATES) {
        g_hash_table_remove(samples->open, key);
        return;
    }
    if (!open) {
        if (g_hash_table_size(samples->open) == CHANNEL_MAX_LANES)
            return;
        g_hash_table_insert(samples->open, key, open = g_new0(struct open_sample, 1));
        open->row.start = time - time % RESOLUTION;
        load_begin(samples->load, time);
    }

    bool is_placed = record->state != SAMPLED_IN_CUDA;
    open->first_round = record->round;
    open->row = (struct sample_row){
        .start = open->row.start,
        .thread = record->thread,
        .state = record->state,
        .site = is_placed ? site_of(samples, record->thread, lane_stack(lane, record->stack)) : 0,
        .is_collecting = record->is_collecting != 0,
        .holder_thread = record->holder_thread,
        .holder_site = record->holder_stack ? site_of(samples, record->holder_thread,
                                                      lane_stack(lane, record->holder_stack))
                                            : 0,
    };
}

void samples_follow_window(struct samples *samples, int64_t time)
{
    if (samples->in_window == windows_are_open(samples->windows))
        return;
    cut_rows(samples, time);
    samples->in_window = !samples->in_window;
}

void samples_write(struct samples *samples, int64_t time, bool now)
{
    struct load_row load;

    if (!now && time - samples->written_at < WRITE_PERIOD)
        return;
    samples->written_at = time;
    cut_rows(samples, time);
    if (load_measure(samples->load, time, &load) && samples->waiting->len)
        writer_add(samples->tables->writer, TABLE_LOAD, &load);
    write_waiting_rows(samples);
}

void samples_move(struct samples *samples, struct catalog_copier *copier)
{
    GHashTableIter each;
    void *open;

    for (g_hash_table_iter_init(&each, samples->open);
         g_hash_table_iter_next(&each, NULL, &open);) {
        struct sample_row *row = &((struct open_sample *)open)->row;
        row->site = catalog_copy(copier, TABLE_SITE, row->site);
        row->holder_site = catalog_copy(copier, TABLE_SITE, row->holder_site);
    }
}

_Static_assert((int)SAMPLED_STATES - 1 == (int)SAMPLE_BLOCKED &&
                   (int)SAMPLED_RUNNING == (int)SAMPLE_RUNNING,
               "records and rows number the states alike");
