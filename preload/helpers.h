/* Starts our helper programs so that the traced one cannot tell: it gets no SIGCHLD, and its wait()
 * finds nothing. Call with all signals blocked. */
#pragma once

#include "channel/channel.h"

/* As after unshare(CLONE_NEWPID). No helper may then be started: it could become that namespace's
 * first process, whose end would be the end of fork(). */
bool children_enter_another_namespace(void);

/* Returns once the channel's state is no longer COLLECTOR_STARTING, within ten seconds. */
void spawn_collector(struct channel *channel, size_t channel_bytes, int channel_fd);

/* Runs `cutrace` with the given arguments from argv[1] on, writing to our stderr, and waits for it
 * for at most five minutes. */
void spawn_viewer(char **argv);
