#include "fork_gate.h"

#include <errno.h>
#include <pthread.h>

#include "deadline.h"
#include "session.h"

static _Atomic int inside, forking;

static void before_fork(void)
{
    int saved_errno = errno;

    forking++;
    if (inside)
        for (struct deadline deadline = deadline_in(2 * SECONDS);
             inside && sleep_briefly(deadline);)
            ;
    errno = saved_errno;
}

static void in_parent(void)
{
    forking--;
}

static void in_child(void)
{
    inside = 0;
    forking = 0;
    session_forget();
}

void fork_gate_install(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

bool fork_gate_enter(void)
{
    struct deadline deadline = deadline_in(SECONDS);

    do {
        inside++;
        if (!forking)
            return true;
        inside--;
    } while (sleep_briefly(deadline));
    return false;
}

void fork_gate_leave(void)
{
    inside--;
}
