/* A collector outlives its program, so a launcher that adopts orphans becomes its parent. There,
 * wait() and its kin reap collectors and pass over them. Elsewhere they are libc's own. */
#pragma once

#include <stdbool.h>

/* As the kernel shortens it. */
#define COLLECTOR_PROCESS_NAME "cutrace-collect"

/* Finds libc's functions, which a signal handler could not do. */
void waits_prepare(void);

/* Whether this process is PID 1 or a subreaper. */
bool adopts_orphans(void);
