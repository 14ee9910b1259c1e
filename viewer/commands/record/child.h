/* Running a program so that its caller cannot tell that we stand between them. */
#pragma once

/* Waits for the program, and passes on the signals meant for it. Returns a wait status, or -1 with
 * errno set if it could not be started. */
int child_run(char **argv, char **environment);

/* Dies of the signal that killed the program, or else returns its exit status. */
int child_end_as(int status);
