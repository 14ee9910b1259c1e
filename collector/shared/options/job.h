/* What a launcher's variables say about this process, and what to call its run. */
#pragma once

#include "options.h"

struct rank {
    int64_t rank; /* -1 if there is none */
    int64_t world_size;
};

struct rank job_rank(char *const *environment);

/* Fills in the run's id and directory where they were not given, and makes the directory absolute.
 * The ranks of a Slurm or MPI job all arrive at the same ones. False if the path is too long or the
 * current directory is gone. */
bool job_name_run(struct options *options, char *const *environment);

/* When the run began, in nanoseconds since 1970. The first process sets it for its descendants. */
#define RUN_START_VARIABLE "CUTRACE_RUN_START"

/* `cutrace start` and `cutrace stop` leave one of these words in this file of the run's directory.
 * The %s is the run's id. */
#define CONTROL_FILE_FORMAT ".control-%s"
#define CONTROL_START "start"
#define CONTROL_STOP "stop"
