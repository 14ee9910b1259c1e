/* A run: the traces of one or more processes, opened as one.
 *
 * Everything that comes out of a run, here or through events.h, has been made comparable:
 *   - ids are those of run->catalog, which no longer changes, so any thread may read it;
 *   - times are nanoseconds since the run's origin, and lie between 0 and TRACE_MAX_TIME;
 *   - the `device` of a GPU or memory row is an index into run->devices (-1 stays the host).
 * Thread and stream numbers remain the process's own. Events have only known flags, GPU kinds and
 * range styles; other enumerations may hold unknown values. */
#pragma once

#include "run/names.h"
#include "tracefile/block.h"
#include "tracefile/catalog.h"

#define RUN_ERROR g_quark_from_static_string("cutrace-run")

enum {
    MAX_WORKERS = 8 /* each has its own sums, so more would cost more memory than they save time */
};

/* Which part of a run to look at, as the user wrote it. All zeros selects everything.
 * docs/filters.md says what each filter does to each kind of event. */
struct selection {
    char *from, *to;                             /* "1.5s" */
    char *processes, *ranks, *devices, *streams; /* "0,4-7" */
    char **ranges, **kernels;                    /* patterns; any one may match */
    char **collectives; /* patterns for kernels that communicate, besides those that we know */
    char *run;
    gboolean merge_runs;
    gboolean keep_counters;
    struct tail *tail; /* set by tail_open_run() */
};

enum process_state {
    PROCESS_EXITED,
    PROCESS_ABRUPT, /* ended without exit handlers */
    PROCESS_RUNNING,
    PROCESS_CUT, /* its trace stops without saying why */
};

struct process {
    size_t index;           /* in run->processes */
    char *label;            /* "rank 3", or "train.py (pid 4182)" */
    struct process_row row; /* its `start` and `wall_offset` are as stored: use those below */
    int64_t start, end;     /* what its trace covers */
    enum process_state state;
    bool is_auxiliary; /* left the GPU to others, as a launcher or a DataLoader's worker does */
    bool has_gpu_rows; /* before filtering */
    GArray *windows;   /* struct interval, in order and apart; empty if recorded throughout */
    int64_t dropped_count;
    bool lost_its_start; /* as --keep-last discards it */

    /* What was in progress when its trace stops; all empty or zero if that is not known. The open
     * ranges also come as ordinary range rows, flagged RANGE_UNFINISHED. */
    struct checkpoint_row checkpoint;
    GArray *open_calls;  /* struct call_row */
    GArray *open_ranges; /* struct range_row */

    /* For run/ alone. */
    int64_t shift;
    GPtrArray *files;
    GHashTable *thread_names;
    GArray *device_numbers;
};

/* One GPU, however many processes used it. Many have no work: leave those out of reports. */
struct device {
    char *label;                   /* "GPU 0", "GPU 0 on node7" or "GPU 0 of rank 3" */
    struct device_row row;         /* as the first process to see it described it */
    const struct process *process; /* that one; NULL for the last, which stands for any unknown */
    const struct process *user;    /* for run/ alone: the last whose work on it was read */
};

struct run {
    char *name; /* the directory or files, for titles and hints */
    struct catalog *catalog;
    struct names *names;
    GPtrArray *processes; /* struct process: those selected, by rank; never empty */
    GArray *devices;      /* struct device */
    int64_t origin;       /* time 0, in nanoseconds since 1970 */
    int64_t start, end;   /* what the processes cover, within --from and --to */
    bool filtered;        /* whether the selection may leave anything out */
    bool thins_work;      /* --kernel or --stream: it hides work amid that which it selects */
    bool keep_counters;
    char *const *collectives; /* as in the selection */
    bool has_unread_gpu_work; /* a warning says which */
    bool has_gpu_rows;        /* before filtering */
    const char *no_gpu_times; /* why a process has none, and what to do; or NULL */
    GPtrArray *notices;       /* const char *: what the traces say for information only */
    unsigned workers;         /* how many threads run_scan() uses */

    /* For run/ alone. */
    bool is_growing; /* a collector began a file while the others were being opened */
    GArray *blocks;
    int shares_a_device; /* in the blocks that have been read */
    GHashTable *symbols;
    size_t symbol_rows; /* in all of them */
    struct filter *filter;
    struct warning_log *warning_log;
    struct tail *tail;
};

/* `paths` ends with NULL, and names directories and files, ours or another profiler's. With none,
 * it opens the newest run in the current directory. Errors name the file, or the bad option in the
 * domain G_OPTION_ERROR. Commands leave this to cli/driver.h. */
struct run *run_open(char *const *paths, const struct selection *selection, GError **error);
void run_close(struct run *run);
typedef struct run Run;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_close)

/* One process of `whole` as a run of its own, in which nothing depends on the other processes but
 * what --from and --to mean. */
struct run *run_open_process(const struct run *whole, const struct process *process,
                             const struct selection *selection, GError **error);

/* The directory that run_open() takes when given none; NULL and an error if there is none. */
char *run_find_newest(GError **error);

/* Whether run_open() would read the file at `path`, under any name. */
bool run_would_read(char *const *paths, const char *path);

/* Whether it is one of our traces, by what it holds. */
bool is_trace_file(const char *path);

static inline const struct process *run_process(const struct run *run, size_t index)
{
    return g_ptr_array_index(run->processes, index);
}

static inline const struct device *run_device(const struct run *run, int64_t index)
{
    return &g_array_index(run->devices, struct device, index);
}

static inline const char *run_text(const struct run *run, string_id id)
{
    return catalog_text(run->catalog, id);
}

/* NULL in place of the empty text, for outputs that tell "unknown" apart. */
static inline const char *run_text_or_null(const struct run *run, string_id id)
{
    return id ? run_text(run, id) : NULL;
}

/* How many are not auxiliary. */
unsigned run_main_process_count(const struct run *run);

/* 0 if the thread has no name. */
string_id process_thread_name(const struct process *process, int64_t thread);

/* The process's own number for a device of the run, as in "cuda:1"; -1 if it has none. */
int64_t process_device_number(const struct process *process, int64_t device);

/* The best names known for a FRAME_NATIVE: the function that holds the address, then each one
 * inlined into it. Sets `count` to 0 if there are none. */
const struct symbol_row *run_symbols(const struct run *run, frame_id frame, size_t *count);

/* Reading events can reveal more that is missing, so ask these two last. Every output must carry
 * them: see output/warnings.h. */
bool run_is_complete(struct run *run);
char **run_warnings(struct run *run); /* for g_strfreev(); losses first */

/* Adds an analysis's own warning, once however often it is called. It leaves the run complete. */
void run_warn(struct run *run, const char *format, ...) G_GNUC_PRINTF(2, 3);
