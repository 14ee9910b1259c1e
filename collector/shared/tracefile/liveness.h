/* How a reader learns whether a trace is still being written: the collector holds a lock on the
 * file's first byte while it lives, and one on the second while the traced program does. */
#pragma once

#include <stdbool.h>

void trace_mark_live(int fd);
void trace_mark_program_ended(int fd);

bool trace_is_being_written(int fd);

/* Waits until the collectors of programs that have ended are done with these files, for at most
 * half a minute. Programs that are still running cost a tenth of a second in all. */
void trace_await_collectors(char *const *paths);
