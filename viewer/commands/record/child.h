/* Running a program so that its caller cannot tell that we stand between them. */
#pragma once

/* From now on no signal ends us but SIGKILL, and we adopt the orphans of our children, which
 * collectors are. Call once, first. */
void child_prepare(void);

/* Runs `file`, found as a shell would, and waits for it, passing on the signals that are sent to us
 * and not to it. It takes our stdin and stdout with it: afterwards, stdout is stderr. Returns a
 * wait status, or -1 with errno set if it could not be started. */
int child_run(const char *file, char **argv, char **environment);

/* Reaps the orphans that end within a moment, as collectors do, and drops the signals that came too
 * late for the program. */
void child_clean_up(void);

/* Dies of the signal that killed the program, or else returns its exit status. */
int child_end_as(int status);
