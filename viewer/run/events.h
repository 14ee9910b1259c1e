/* Two ways to read a run's events. Both apply its filters, hold a bounded number of rows, pass over
 * damaged blocks with a warning, and show progress on a terminal.
 *
 * Use run_scan() for sums. Use a cursor only where order matters; it is a few times slower. */
#pragma once

#include "run/run.h"
#include "tracefile/column_reader.h"

enum event_set {
    CALL_EVENTS = 1 << 0,
    GPU_EVENTS = 1 << 1,
    RANGE_EVENTS = 1 << 2, /* of every style, marks and operators included */
    MEMORY_EVENTS = 1 << 3,
    POLL_EVENTS = 1 << 4,
    SAMPLE_EVENTS = 1 << 5,
    LOAD_EVENTS = 1 << 6,
};

struct query {
    unsigned events; /* enum event_set: those that pass the filters */

    /* Events wanted as background, such as the ranges around launches. They come whatever the
     * filters say, from before --from, so as to reach the launches of the selected GPU work, up to
     * --to. run_selects() tells which of them the filters would have passed. */
    unsigned context;
    bool context_from_origin; /* all the way back, as a sum of live allocations needs */

    const struct process *process; /* NULL for all */
    bool gpu_by_launch;            /* a cursor orders GPU rows by launch, where that is known */
    const bool *processes;         /* by index, those to read; NULL for all */

    /* The fields that are looked at, as COLUMN_BIT()s; 0 for all. The others may read as zero. A
     * row's times, flags and, of GPU work, kind, device and launch_call always come. */
    column_set call_columns, gpu_columns;
};

/* Whether some GPU ran work of two processes. Reads the GPU blocks that nothing has read yet. */
bool run_shares_a_device(struct run *run);

/* Adds a filter: only what the host did or launched in these periods, which lie within `extent`.
 * Takes an array with, for each process, an array of struct interval. */
void run_narrow(struct run *run, GPtrArray *periods, struct interval extent);

/* Whether the host did or launched it in one of such periods. A range must lie wholly in one. */
bool periods_hold(const GPtrArray *periods, const struct process *process, enum table table,
                  const void *row);

/* Whether a row passes the filters. From any thread. */
bool run_selects(const struct run *run, const struct process *process, enum table table,
                 const void *row);

/* One pointer to rows, by the name that suits their table. */
#define EVENT_ROWS                       \
    union {                              \
        const void *row;                 \
        const struct event *event;       \
        const struct call_row *call;     \
        const struct gpu_row *gpu;       \
        const struct range_row *range;   \
        const struct memory_row *memory; \
        const struct sample_row *sample; \
        const struct load_row *load;     \
        const struct poll_row *poll;     \
    }

/* Rows of one table and process, in no useful order: batch->gpu[0] to batch->gpu[count - 1]. */
struct batch {
    const struct process *process;
    enum table table;
    size_t count;
    EVENT_ROWS;
    unsigned worker; /* below run->workers; no two batches have the same at once */
    bool continues;  /* the block that this worker's last batch was a part of */
    int64_t settled; /* no row of this or any batch not yet finished starts before this */
};

/* Calls `visit` for every batch, from run->workers threads. Keep state per worker, as a tally does
 * (base/tally.h). The rows are gone when `visit` returns. No worker gets more than a few blocks
 * ahead of the slowest, so little can pile up behind `settled`. */
void run_scan(struct run *run, const struct query *query,
              void (*visit)(const struct batch *batch, void *data), void *data);

/* Calls `visit` for every process, several at once if there are cores for it. A scan or a cursor
 * that it starts gets its share of the cores. */
void run_each_process(struct run *run, void (*visit)(const struct process *process, void *data),
                      void *data);

/* One event. */
struct item {
    const struct process *process;
    enum table table;
    int64_t time; /* what it is ordered by: its start, or its launch's */
    EVENT_ROWS;
};

/* Gives events in order of time, the same on every reading. At one time ranges come first, outer
 * before inner, then calls, then GPU rows by their start. Other threads decode ahead. */
struct cursor;

struct cursor *cursor_open(struct run *run, const struct query *query);

/* Valid until the next call; NULL at the end. */
const struct item *cursor_next(struct cursor *cursor);

/* May be called before the end. */
void cursor_close(struct cursor *cursor);
typedef struct cursor Cursor;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cursor, cursor_close)

static inline bool gpu_is_timed(const struct gpu_row *work)
{
    return !(work->flags & GPU_UNTIMED);
}

/* Or its start, if its launch is not known. */
static inline int64_t gpu_launch_time(const struct gpu_row *work)
{
    return work->launch_call ? work->launch_start : work->start;
}

/* How many calls it stands for, bounded so that those of a damaged trace can be added up. */
static inline int64_t poll_call_count(const struct poll_row *poll)
{
    return CLAMP(poll->count, 0, UINT32_MAX);
}

/* Whether it counts nothing, but times a query that was repeated until it succeeded. */
static inline bool poll_is_wait(const struct poll_row *poll)
{
    return poll->count == 0;
}

/* "Not ready" is a query's answer, not a failure. */
static inline bool call_failed(const struct call_row *call)
{
    return call->result != 0 && call->result != CUDA_RESULT_NOT_READY;
}

/* Whether it is a stretch that the program itself named, as NVTX ranges are. */
static inline bool range_is_annotation(const struct range_row *range)
{
    return range->style == RANGE_PUSH_POP || range->style == RANGE_START_END ||
           range->style == RANGE_ANNOTATION;
}

/* Whether it is a framework's operator, imported as one or announced through NVTX. */
static inline bool range_is_operator(const struct range_row *range)
{
    return range->style == RANGE_OPERATOR || range->flags & RANGE_IS_OPERATOR;
}

struct host_place {
    int64_t time;
    int64_t thread;
    site_id site;
};

/* When and where the host made a call or memory event, or launched a GPU row. False if unknown. */
static inline bool event_host_place(enum table table, const void *row, struct host_place *place)
{
    const struct call_row *call = row;
    const struct gpu_row *work = row;
    const struct memory_row *memory = row;

    if (table == TABLE_CALL)
        *place = (struct host_place){call->start, call->thread, call->site};
    else if (table == TABLE_MEMORY)
        *place = (struct host_place){memory->start, memory->thread, memory->site};
    else if (table == TABLE_GPU && work->launch_call)
        *place = (struct host_place){work->launch_start, work->launch_thread, work->site};
    else
        return false;
    return true;
}
