/* Holds fork() off while a thread of ours has something that a child must not inherit: the loader's
 * or libunwind's lock, or the channel's descriptor. Any number of threads may be inside. */
#pragma once

#include <stdbool.h>

void fork_gate_install(void);

/* False if a fork has been in progress for over a second; then do not leave. */
bool fork_gate_enter(void);
void fork_gate_leave(void);
