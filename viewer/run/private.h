/* What the files of run/ share. run_open() takes these steps in the order that they appear. */
#pragma once

#include "run/events.h"
#include "tracefile/reader.h"

/* warning_log.c: the warnings. Any thread may add one. */

struct warning {
    bool is_loss;
    const char *subject; /* a file or a process; NULL for the whole run */
    const char *text;
    int64_t count;      /* if not 0, it goes before the text, and repeats add up */
    const char *plural; /* the text, for a count above 1 */
    const char *detail;
};

struct warning_log *warning_log_new(void);
void warning_log_free(struct warning_log *warning_log);
void warning_add(struct run *run, const struct warning *warning);
void warning_add_damage(struct run *run, const struct trace_file *file);

/* The process's label, or NULL if the run has no other. */
const char *warning_subject(const struct run *run, const struct process *process);

/* filter.c */

struct filter *filter_new(const struct selection *selection, GError **error);
void filter_free(struct filter *filter);
bool filter_selects_process(const struct filter *filter, const struct process_row *row);
struct interval filter_period(const struct filter *filter);

/* Whether any filter but those of process and time is set. */
bool filter_looks_at_rows(const struct filter *filter);

/* Finds what the filters name in the run, once all else is loaded. */
bool filter_resolve(struct run *run, GError **error);

/* Once the events have been read: says which filter rejected all that it was shown. */
void filter_warn_of_misses(struct run *run);

/* locate.c: sets run->name, and returns the struct trace_file of each trace. */
GPtrArray *locate_files(struct run *run, char *const *paths, GError **error);

/* processes.c: takes the files that the selection wants, as run->processes, and sets the origin. */
bool processes_assemble(struct run *run, GPtrArray *files, const struct selection *selection,
                        GError **error);

/* Gives an empty run one process of another. */
bool processes_copy_one(struct run *run, const struct run *whole, const struct process *original,
                        GError **error);
void process_free(struct process *process);

static inline const struct trace_block *file_block(const struct trace_file *file, size_t index)
{
    return &g_array_index(file->blocks, struct trace_block, index);
}

static inline uint32_t file_segment_number(const struct trace_file *file, size_t index)
{
    return g_array_index(file->segments, struct trace_segment, index).number;
}

/* For a time that no block header vouches for. */
static inline int64_t process_time(const struct process *process, int64_t stored)
{
    int64_t time = CLAMP(stored, -TRACE_MAX_TIME, TRACE_MAX_TIME) + process->shift;
    return CLAMP(time, 0, TRACE_MAX_TIME);
}

/* auxiliary.c: marks the processes that only serve others, and takes from them the ranks that they
 * inherited. */
void auxiliary_mark(struct run *run);

/* facts.c: loads a process's definitions and facts. */
void facts_load(struct run *run, struct process *process);

#define STILL_RUNNING "still running; this is what has been written so far"

/* ending.c: how a process's trace ends, and what is missing from it. */
void ending_load(struct run *run, struct process *process, int64_t unrecorded_launches,
                 const char *cause);

/* devices.c */

struct device_number {
    struct device_row row;
    int64_t index; /* in run->devices */
};

void devices_describe(struct process *process, const struct device_row *row);
void devices_assemble(struct run *run);
int64_t devices_index(const struct run *run, const struct process *process, int64_t number);

/* blocks.c: run->blocks, which lists the event blocks by their first time. */

struct run_block {
    const struct process *process;
    const struct trace_file *file; /* NULL for the process's open ranges */
    uint32_t index;                /* in the file's blocks, or of the first open range */
    uint32_t rows;
    int64_t first, last;
    enum table table;
    int was_read;
};

/* The rows of a block, for g_free(); NULL, with a warning, if it is damaged. */
void *read_stored_rows(struct run *run, const struct trace_file *file,
                       const struct trace_block *block);

/* schema_keep_known_rows(), with a warning. Every event passes through it. */
size_t keep_known_rows(struct run *run, const struct process *process, enum table table, void *rows,
                       size_t count);

/* The calling thread's. */
struct decoder *thread_decoder(void);

void blocks_index(struct run *run);

/* What a query comes to. */
struct plan {
    struct run *run;
    GPtrArray *blocks; /* struct run_block, by first time; the caller frees the array */
    unsigned context;
    struct interval context_period;
    column_set call_columns, gpu_columns;
};

struct plan plan_query(struct run *run, const struct query *query);

/* run_scan(), of a plan. */
void plan_scan(const struct plan *plan, void (*visit)(const struct batch *batch, void *data),
               void *data);

enum {
    BATCH_ROWS = 8 * TILE_ROWS /* which fit the second-level cache, where a block does not */
};

/* A block that is being read, a batch at a time. */
struct block_reading {
    bool is_done;
    const struct plan *plan;
    struct run_block *block;
    struct block_reader reader;
    size_t rows_read;
    int64_t untimed_count;
};

void block_reading_begin(struct block_reading *reading, const struct plan *plan,
                         struct run_block *block, struct decoder *decoder);

/* Reads up to BATCH_ROWS rows, keeps those that are wanted, and returns how many. */
size_t block_reading_next(struct block_reading *reading, void *rows);

/* each_process.c: the calling thread's share of run->workers, or 0 if it has them all. */
extern _Thread_local unsigned shared_cores;

static inline bool event_overlaps(const struct event *event, struct interval period)
{
    return event->start < period.last &&
           (event->start >= period.first || event->start + event->duration > period.first);
}
