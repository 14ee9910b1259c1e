/* Our few words on the program's stderr. */
#pragma once

#include <stdbool.h>

void message_remember_stderr(void);

/* Whether descriptor 2 is what it was at the start. A daemon may have a data file there by now. */
bool message_has_stderr(void);

/* Writes "cutrace: ...\n" in one piece. Raises no signal. */
void message(const char *format, ...) __attribute__((format(printf, 1, 2)));
