/* Writing a run for another tool. A format is a file in this folder and a row in formats.c. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "cli/input.h"
#include "commands/export/sink.h"

#define CHROME_STEP_PREFIX "ProfilerStep#"

/* What goes into one file. */
struct export_job {
    struct run *run;
    struct attribution *attribution;
    const struct steps *steps; /* to add as PyTorch's; NULL if the run has those already */
    size_t first, end;         /* the processes, by index: from `first` up to, but not at, `end` */
    const int64_t *pids;       /* by index: the real one, unless another process or a GPU has it */
    int64_t rank;              /* -1 if the file is not one rank's */
    struct sink *sink;         /* NULL for a format that needs a file */
    const char *path;          /* of that file, which is empty */
};

struct export_format {
    const char *name;
    const char *suffixes[4]; /* before any ".gz"; ends with NULL */
    bool is_text, always_gzipped, needs_file, marks_steps;
    bool is_tree; /* of directories, which export_parquet() writes; it has no `write` */

    /* Writes the run's warnings too. An error gives only the cause; a sink keeps its own. */
    bool (*write)(const struct export_job *job, GError **error);
};

bool export_perfetto(const struct export_job *job, GError **error);
bool export_chrome(const struct export_job *job, GError **error);
bool export_pprof(const struct export_job *job, GError **error);
bool export_sqlite(const struct export_job *job, GError **error);

/* Ends with NULL. The first is that of a directory's files. */
extern const struct export_format *const export_formats[];

/* NULL if the extension does not tell. */
const struct export_format *export_format_for(const char *path);

/* The steps that a format with `marks_steps` should add: NULL if the run has PyTorch's own. */
const struct steps *export_steps(struct input *input);

/* Writes the whole run, gzipped if the file's name says so. The caller sets the job's run,
 * attribution and steps, and commits the file. */
bool export_to_file(struct export_job job, const struct export_format *format, struct outfile *file,
                    GError **error);

/* Writes a file for each rank, named for TensorBoard, but over none of the `inputs`. All of them
 * appear, or none. */
bool export_to_directory(struct export_job job, const char *directory, char *const *inputs,
                         GError **error);

/* A process's recording windows, within --from and --to, as struct interval. */
GArray *export_windows(const struct run *run, const struct process *process);
