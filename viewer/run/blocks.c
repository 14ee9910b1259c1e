/* The run's index of event blocks, and the one way from a block to rows that callers may see. */
#include <string.h>

#include "base/order.h"
#include "run/private.h"

struct decoder *thread_decoder(void)
{
    static GPrivate key = G_PRIVATE_INIT((GDestroyNotify)decoder_free);

    if (!g_private_get(&key))
        g_private_set(&key, decoder_new());
    return g_private_get(&key);
}

void *read_stored_rows(struct run *run, const struct trace_file *file,
                       const struct trace_block *block)
{
    g_autofree void *rows = g_malloc_n(block->rows, row_size(block->table));

    if (trace_read_block(file, block, thread_decoder(), rows))
        return g_steal_pointer(&rows);
    warning_add_damage(run, file);
    return NULL;
}

size_t keep_known_rows(struct run *run, const struct process *process, enum table table, void *rows,
                       size_t count)
{
    size_t kept = schema_keep_known_rows(table, rows, count);

    if (kept < count)
        warning_add(run,
                    &(struct warning){.is_loss = true,
                                      .subject = warning_subject(run, process),
                                      .text = "events of a kind that this cutrace does not know "
                                              "are left out; upgrade cutrace to see them"});
    return kept;
}

static unsigned event_set_of(enum table table)
{
    _Static_assert(POLL_EVENTS == 1 << (TABLE_POLL - TABLE_CALL), "a bit per table, in order");
    if (table == TABLE_SAMPLE || table == TABLE_LOAD)
        return table == TABLE_SAMPLE ? SAMPLE_EVENTS : LOAD_EVENTS;
    return table >= TABLE_CALL && table <= TABLE_POLL ? 1U << (table - TABLE_CALL) : 0;
}

/* Tensors are stored apart, but are memory events to everything above. */
static enum table table_shown_as(enum table stored)
{
    return stored == TABLE_TENSOR ? TABLE_MEMORY : stored;
}

static void index_file(struct run *run, struct process *process, const struct trace_file *file)
{
    for (guint i = 0; i < file->blocks->len; i++) {
        const struct trace_block *stored = file_block(file, i);
        if (!event_set_of(table_shown_as(stored->table)))
            continue;

        struct run_block block = {
            .process = process,
            .file = file,
            .index = i,
            .rows = stored->rows,
            .first = stored->first_time + process->shift,
            .last = stored->last_time + process->shift,
            .table = table_shown_as(stored->table),
        };
        g_array_append_val(run->blocks, block);
        process->has_gpu_rows |= stored->table == TABLE_GPU;
    }
    run->has_gpu_rows |= process->has_gpu_rows;
}

static void index_open_ranges(struct run *run, const struct process *process)
{
    for (guint i = 0; i < process->open_ranges->len; i += BLOCK_MAX_ROWS) {
        struct run_block block = {
            .process = process,
            .index = i,
            .rows = MIN(process->open_ranges->len - i, BLOCK_MAX_ROWS),
            .last = process->end,
            .table = TABLE_RANGE,
        };
        g_array_append_val(run->blocks, block);
    }
}

static int compare_blocks(const void *left, const void *right)
{
    const struct run_block *a = left, *b = right;

    return compare_int64(a->first, b->first);
}

void blocks_index(struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        for (guint j = 0; j < process->files->len; j++)
            index_file(run, process, process->files->pdata[j]);
        index_open_ranges(run, process);
    }
    g_array_sort(run->blocks, compare_blocks);
}

static bool block_overlaps(const struct run_block *block, struct interval period)
{
    return block->first < period.last && block->last >= period.first;
}

/* A GPU block's times include its launches', so no launch of selected work precedes this. */
static int64_t earliest_launch(const struct run *run, struct interval period)
{
    for (guint i = 0; i < run->blocks->len; i++) {
        const struct run_block *block = &g_array_index(run->blocks, struct run_block, i);
        if (block->table == TABLE_GPU && block_overlaps(block, period))
            return MIN(block->first, period.first);
    }
    return period.first;
}

struct plan plan_query(struct run *run, const struct query *query)
{
    struct interval period = filter_period(run->filter);
    struct plan plan = {run, g_ptr_array_new(), query->context, period, ALL_COLUMNS, ALL_COLUMNS};

    if (query->call_columns && !filter_looks_at_rows(run->filter))
        plan.call_columns = query->call_columns;
    if (query->gpu_columns && !filter_looks_at_rows(run->filter))
        plan.gpu_columns = query->gpu_columns | COLUMN_BIT(gpu, device);
    plan.context_period.first = query->context_from_origin ? 0 : earliest_launch(run, period);
    for (guint i = 0; i < run->blocks->len; i++) {
        struct run_block *block = &g_array_index(run->blocks, struct run_block, i);
        unsigned set = event_set_of(block->table);

        if ((set & (query->events | query->context)) &&
            (!query->process || query->process == block->process) &&
            (!query->processes || query->processes[block->process->index]) &&
            block_overlaps(block, set & query->context ? plan.context_period : period))
            g_ptr_array_add(plan.blocks, block);
    }
    return plan;
}

static int64_t use_device(struct run *run, const struct process *process, int64_t number)
{
    int64_t index = devices_index(run, process, number);
    const struct process **user = &g_array_index(run->devices, struct device, index).user;

    if (g_atomic_pointer_get(user) != process) {
        const struct process *other = __atomic_exchange_n(user, process, __ATOMIC_RELAXED);
        if (other && other != process)
            g_atomic_int_set(&run->shares_a_device, true);
    }
    return index;
}

/* Returns how many are untimed. */
static int64_t adapt_gpu_rows(struct run *run, const struct process *process, struct gpu_row *rows,
                              size_t count)
{
    int64_t number = rows->device, index = use_device(run, process, number);
    int64_t shift = process->shift, untimed = 0;

    for (struct gpu_row *row = rows; row < rows + count; row++) {
        row->start += shift;
        if (G_LIKELY(row->launch_call))
            row->launch_start += shift;
        else
            row->launch_start = row->launch_duration = 0;
        if (G_UNLIKELY(row->device != number))
            index = use_device(run, process, number = row->device);
        row->device = index;
        if (G_UNLIKELY(!gpu_is_timed(row))) {
            row->duration = 0;
            untimed++;
        }
    }
    return untimed;
}

static void adapt_host_rows(const struct run *run, const struct run_block *block, int64_t *rows,
                            size_t count)
{
    size_t width = schema_of(block->table)->columns;
    int64_t shift = block->process->shift, number = -1, index = -1;

    for (size_t i = 0; i < count; i++)
        rows[i * width] += shift;
    for (size_t i = 0; block->table == TABLE_MEMORY && i < count; i++) {
        struct memory_row *row = (struct memory_row *)rows + i;

        if (row->device != number)
            index = row->device < 0 ? -1 : devices_index(run, block->process, row->device);
        number = row->device;
        row->device = index;
    }
}

static void report_untimed(struct run *run, const struct process *process, int64_t count)
{
    warning_add(run,
                &(struct warning){
                    .is_loss = true,
                    .subject = warning_subject(run, process),
                    .count = count,
                    .text = "GPU operation lost its times; it is counted, but adds no time",
                    .plural = "GPU operations lost their times; they are counted, but add no time",
                });
}

/* Keeps the rows that the plan wants, and returns how many those are. */
static size_t keep_wanted_rows(const struct plan *plan, const struct run_block *block, char *rows,
                               size_t count)
{
    const struct run *run = plan->run;
    bool is_context = event_set_of(block->table) & plan->context;
    struct interval period = is_context ? plan->context_period : filter_period(run->filter);
    size_t size = row_size(block->table), kept = 0;

    if (block->first >= period.first && block->last < period.last &&
        (is_context || !filter_looks_at_rows(run->filter)))
        return count;

    for (size_t i = 0; i < count; i++) {
        const void *row = rows + i * size;
        if (is_context ? event_overlaps(row, period)
                       : run_selects(run, block->process, block->table, row))
            memmove(rows + kept++ * size, row, size);
    }
    return kept;
}

void block_reading_begin(struct block_reading *reading, const struct plan *plan,
                         struct run_block *block, struct decoder *decoder)
{
    *reading = (struct block_reading){.plan = plan, .block = block};
    if (block->file)
        block_reader_open(&reading->reader, block->file, file_block(block->file, block->index),
                          decoder,
                          block->table == TABLE_GPU    ? plan->gpu_columns
                          : block->table == TABLE_CALL ? plan->call_columns
                                                       : ALL_COLUMNS);
}

static size_t read_open_ranges(struct block_reading *reading, struct range_row *rows)
{
    const struct run_block *block = reading->block;
    size_t count = MIN(block->rows - reading->rows_read, TILE_ROWS);

    memcpy(rows,
           &g_array_index(block->process->open_ranges, struct range_row,
                          block->index + reading->rows_read),
           count * sizeof *rows);
    reading->rows_read += count;
    return count;
}

/* Where the kind and the flags are the same in every row, one speaks for all. */
static bool are_surely_known(const struct block_reading *reading, void *rows)
{
    enum table table = reading->block->table;

    return !(reading->reader.columns.varying & kind_and_flag_columns(table)) &&
           schema_keep_known_rows(table, rows, 1);
}

static size_t read_stored_tile(struct block_reading *reading, void *rows)
{
    const struct run_block *block = reading->block;
    struct run *run = reading->plan->run;
    size_t count = block_reader_next(&reading->reader, rows);

    reading->rows_read += count;
    if (count && !are_surely_known(reading, rows))
        count = keep_known_rows(run, block->process, block->table, rows, count);
    if (count && block->table == TABLE_GPU)
        reading->untimed_count += adapt_gpu_rows(run, block->process, rows, count);
    else
        adapt_host_rows(run, block, rows, count);
    return count;
}

static void end_reading(struct block_reading *reading)
{
    struct run_block *block = reading->block;

    reading->is_done = true;
    if (reading->reader.is_damaged)
        warning_add_damage(reading->plan->run, block->file);
    else if (g_atomic_int_compare_and_exchange(&block->was_read, 0, 1) && reading->untimed_count)
        report_untimed(reading->plan->run, block->process, reading->untimed_count);
}

/* Each tile goes through every stage while it is in the first-level cache. */
size_t block_reading_next(struct block_reading *reading, void *rows)
{
    const struct run_block *block = reading->block;
    size_t size = row_size(block->table), kept = 0;

    for (size_t tiles = 0; tiles < BATCH_ROWS / TILE_ROWS && !reading->is_done; tiles++) {
        void *tile = (char *)rows + kept * size;
        size_t count =
            block->file ? read_stored_tile(reading, tile) : read_open_ranges(reading, tile);

        kept += keep_wanted_rows(reading->plan, block, tile, count);
        if (reading->reader.is_damaged || reading->rows_read == block->rows)
            end_reading(reading);
    }
    return reading->reader.is_damaged ? 0 : kept;
}

static void ignore_batch(const struct batch *batch G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
}

bool run_shares_a_device(struct run *run)
{
    struct plan plan = plan_query(
        run, &(struct query){.context = GPU_EVENTS, .gpu_columns = COLUMN_BIT(gpu, device)});
    g_autoptr(GPtrArray) all = plan.blocks;
    g_autoptr(GPtrArray) unread = plan.blocks = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++)
        if (!((const struct run_block *)all->pdata[i])->was_read)
            g_ptr_array_add(unread, all->pdata[i]);
    plan_scan(&plan, ignore_batch, NULL);
    return run->shares_a_device;
}
