/* What each process and thread was doing when its trace stops, which for a live run is now. */
#pragma once

#include "run/events.h"

/* The present, as a time of the run. */
int64_t run_now(const struct run *run);

/* Also true of one on another host, whose locks do not show, if it has only just written. */
bool process_is_alive(const struct run *run, const struct process *process);

/* Whether its calls were being recorded at its last checkpoint. */
bool process_is_recording(const struct process *process);

/* "running", "paused", "exited", "killed" or "unknown". */
const char *process_state_name(const struct run *run, const struct process *process);

enum thread_state {
    THREAD_IN_CALL,
    THREAD_POLLING,    /* it has been asking, as with cudaStreamQuery, since its last call */
    THREAD_AFTER_CALL, /* in other code */
};

struct thread_activity {
    const struct process *process;
    enum thread_state state;
    struct call_row call; /* the one that it is in, or else made last */
    string_id poll;
    int64_t for_ns;                /* how long it has been in that call, or since it returned */
    const struct range_row *range; /* its innermost open one, or NULL */
    struct sample_row sample;      /* its last, if that was after the call; otherwise zeros */
};

/* Reads the calls. Returns a struct thread_activity for each thread that made one, in order of
 * process and thread. `with_silent` adds those that have only samples, as when their last call is
 * before the part of the run that was opened; their call has nothing but its thread. */
GArray *threads_activity(struct run *run, bool with_silent);

/* "in", "polling" or "after". */
const char *thread_state_name(enum thread_state state);

/* "step 12", for g_free(); NULL if there is no range. */
char *thread_range_name(const struct run *run, const struct thread_activity *thread);
