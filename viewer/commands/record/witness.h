/* A signal does not say whether it was sent to one process or to many. The witness is a process
 * beside the program, in its group and with its command line, that only collects signals. What
 * reaches it has reached the program too. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct witnessed_signal {
    unsigned count;
    pid_t sender;
};

struct witness {
    pid_t pid;
    int socket;
    struct witnessed_signal signals[NSIG];
};

/* Call with all signals blocked. If it cannot be started, it sees nothing. */
void witness_start(struct witness *witness, char **program_argv);
void witness_stop(struct witness *witness);

/* Adds what it has received since it was last asked to `signals`. */
void witness_ask(struct witness *witness);

/* Forgets what it had received by the last time that it was asked. A signal that never came to us
 * would otherwise stand for a later one. */
void witness_forget_old(struct witness *witness);

/* Takes one of this process's pending signals. False if there is none. */
bool take_pending_signal(siginfo_t *info);
