/* Where a process's trace begins and ends, what was in progress then, and what is missing. */
#include <string.h>

#include "run/private.h"

enum {
    MAX_SNAPSHOT_ROWS = 1 << 18
};

static void add_loss(struct run *run, const char *subject, const char *text)
{
    warning_add(run, &(struct warning){.is_loss = true, .subject = subject, .text = text});
}

static bool read_last_row(struct run *run, const struct trace_file *file, size_t index, void *row)
{
    const struct trace_block *block = file_block(file, index);
    g_autofree char *rows = read_stored_rows(run, file, block);
    size_t size = row_size(block->table);

    if (rows)
        memcpy(row, rows + (block->rows - 1) * size, size);
    return rows;
}

static void load_open_rows(struct run *run, struct process *process, const struct trace_file *file,
                           const struct trace_block *block)
{
    GArray *open = block->table == TABLE_OPEN_CALL ? process->open_calls : process->open_ranges;
    size_t size = row_size(block->table);

    if (open->len >= MAX_SNAPSHOT_ROWS) {
        add_loss(run, process->label, "too many ranges or calls never ended to show them all");
        return;
    }

    g_autofree char *rows = read_stored_rows(run, file, block);
    size_t count = rows ? keep_known_rows(run, process, block->table, rows, block->rows) : 0;
    for (size_t i = 0; i < count; i++) {
        struct event *event = (struct event *)(rows + i * size);
        event->start += process->shift;
        event->duration = MAX(event->duration, process->checkpoint.start - event->start);
        if (block->table == TABLE_OPEN_RANGE)
            ((struct range_row *)event)->flags |= RANGE_UNFINISHED;
        g_array_append_vals(open, event, 1);
    }
}

static void load_snapshot(struct run *run, struct process *process, const struct trace_file *file,
                          size_t index)
{
    struct checkpoint_row *checkpoint = &process->checkpoint;

    if (!read_last_row(run, file, index, checkpoint))
        return;
    checkpoint->start += process->shift;
    checkpoint->awaited_start =
        checkpoint->awaited_call ? process_time(process, checkpoint->awaited_start) : 0;
    while (index-- > 0) {
        const struct trace_block *block = file_block(file, index);
        if (block->table == TABLE_OPEN_CALL || block->table == TABLE_OPEN_RANGE)
            load_open_rows(run, process, file, block);
        else if (!table_is_definition(block->table))
            break;
    }
}

static void load_last_snapshot(struct run *run, struct process *process)
{
    for (guint i = process->files->len; i-- > 0;) {
        const struct trace_file *file = process->files->pdata[i];
        for (size_t index = file->blocks->len; index-- > 0;) {
            enum table table = file_block(file, index)->table;
            if (table == TABLE_CHECKPOINT)
                load_snapshot(run, process, file, index);
            if (table == TABLE_CHECKPOINT || table == TABLE_CALL || table == TABLE_RANGE)
                return;
        }
    }
}

static enum process_state final_state(struct run *run, struct process *process)
{
    const struct trace_file *file = process->files->pdata[process->files->len - 1];
    bool is_running = file->live;
    struct end_row end;

    if (file->whole && read_last_row(run, file, file->blocks->len - 1, &end)) {
        int64_t time = process_time(process, end.time);
        process->end = MAX(process->end, time);
        if (end.ending == ENDING_EXIT)
            return PROCESS_EXITED;
        /* multiprocessing ends its children with _exit, and one with no GPU work loses none. */
        if (end.ending == ENDING_ABRUPT && process->is_auxiliary)
            return PROCESS_ABRUPT;
        if (end.ending == ENDING_ABRUPT) {
            add_loss(run, process->label,
                     "ended without exit handlers (a signal, _exit or exec); every call that had "
                     "returned is here, but the last GPU work may not be");
            return PROCESS_ABRUPT;
        }
        is_running |= run->is_growing && end.ending == ENDING_CONTINUED;
        if (!is_running)
            add_loss(run, file->path,
                     end.ending == ENDING_CONTINUED
                         ? "continues in another file, which is missing; name the run's directory"
                         : "ends in a way that this cutrace does not know; upgrade cutrace");
    }
    if (is_running) {
        add_loss(run, process->label, STILL_RUNNING);
        return PROCESS_RUNNING;
    }
    return PROCESS_CUT;
}

/* Ranges and allocations may be older than the segment that holds them; calls are not. */
static void start_at_first_call(struct process *process)
{
    const struct trace_file *file = process->files->pdata[0];
    int64_t first = process->end;

    for (guint i = 0; i < file->blocks->len; i++)
        if (file_block(file, i)->table == TABLE_CALL)
            first = MIN(first, file_block(file, i)->first_time + process->shift);
    if (first < process->end)
        process->start = first;
}

static void check_continuity(struct run *run, struct process *process)
{
    uint64_t expected = file_segment_number(process->files->pdata[0], 0);

    if (expected && !run->tail) {
        add_loss(run, process->label,
                 "the earlier part of the trace is gone, as --keep-last discards it; totals cover "
                 "only what remains");
        start_at_first_call(process);
        process->lost_its_start = true;
    }
    for (guint i = 0; i < process->files->len; i++) {
        const struct trace_file *file = process->files->pdata[i];
        if (!file->whole && !file->live)
            add_loss(run, file->path,
                     "cut short, and read up to the last whole block; the collector was killed, "
                     "ran out of space or is still writing on another host");
        for (guint j = 0; j < file->segments->len; j++) {
            if (file_segment_number(file, j) > expected && !run->tail)
                add_loss(run, process->label, "part of the middle of the trace is missing");
            expected = file_segment_number(file, j) + UINT64_C(1);
        }
    }
}

void ending_load(struct run *run, struct process *process, int64_t unrecorded_launches,
                 const char *cause)
{
    process->state = final_state(run, process);
    check_continuity(run, process);
    load_last_snapshot(run, process);

    /* The last checkpoint and the collector's closing note count the same launches. */
    if (process->state != PROCESS_RUNNING)
        unrecorded_launches = MAX(unrecorded_launches, process->checkpoint.awaited_launches);
    if (unrecorded_launches)
        warning_add(run, &(struct warning){
                             .is_loss = true,
                             .subject = warning_subject(run, process),
                             .count = unrecorded_launches,
                             .text = "launch has no GPU record, so GPU totals lack its work",
                             .plural = "launches have no GPU record, so GPU totals lack their work",
                             .detail = cause,
                         });
}
