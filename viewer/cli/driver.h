/* Runs every command that reads a run. In order, it checks the shared options and calls the
 * command's check(), opens the output and the run, calls write(), adds the run's warnings and
 * commits the output. If anything fails, no file appears and no JSON is printed. */
#pragma once

#include "base/outfile.h"
#include "cli/input.h"
#include "cli/options.h"

enum {
    JOB_MAX_INPUTS = 2
};

struct job {
    /* check() may change these. */
    char **paths;          /* the command's arguments */
    bool run_per_path;     /* each of JOB_MAX_INPUTS paths is a run of its own */
    bool needs_no_run;     /* write() only lists something */
    bool writes_directory; /* write() opens its own files, with output_open() */
    struct tail *tail;     /* read only the end of a live run; the driver frees it */
    struct outfile *out;   /* -o or stdout; check() may open it early, with job_open_output() */
    struct outfile *second_out; /* the command opens and commits it; the driver frees it */

    /* For write(). */
    struct input inputs[JOB_MAX_INPUTS];
    struct input *input;      /* the first */
    struct run *run;          /* the first's */
    struct document document; /* begun, if the command takes document_options */
    int status;               /* to exit with, if nothing fails */

    bool is_document, is_finished; /* for driver.c alone */
};

/* Returns the exit status, as a command's run() does. */
int driver_run(const struct command *command, char **arguments, GError **error);

/* outfile_open(), but a usage error if that would destroy a trace or one of the `inputs`. */
struct outfile *output_open(const char *path, char *const *inputs, GError **error);

bool job_open_output(struct job *job, GError **error);

/* Opens the runs, or reads a live one again. */
bool job_open_inputs(struct job *job, GError **error);
void job_close_inputs(struct job *job);

/* Adds the warnings of a single run, and commits the output. The driver does this after write(),
 * which needs to only if it has something to say afterwards. */
bool job_finish(struct job *job, GError **error);
