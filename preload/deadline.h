/* Every wait in the traced program has an end. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "channel/channel.h"

struct deadline {
    int64_t at;
};

static inline struct deadline deadline_in(int64_t ns)
{
    return (struct deadline){clock_ns(CLOCK_MONOTONIC) + ns};
}

static inline bool deadline_passed(struct deadline deadline)
{
    return clock_ns(CLOCK_MONOTONIC) >= deadline.at;
}

/* Sleeps a moment, unless the deadline has passed. Not a cancellation point. */
static inline bool sleep_briefly(struct deadline deadline)
{
    if (deadline_passed(deadline))
        return false;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
    return true;
}
