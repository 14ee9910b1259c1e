#include "pace.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "channel/channel.h"

#define LONGEST_BLOCKED_PERIOD (100 * MILLISECONDS)

enum {
    ROUND_BUDGET_NS = 45000, /* 0.45% of a core at 100 Hz; a virtual machine's wake-up takes most */
    ROUNDS_PER_MEASUREMENT = 64,
    THREADS_PER_PERIOD = 64,
    BLOCKED_PRECISION = 50, /* the end of a long wait is found to one part in this many */
};

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    value = value < most ? value : most;
    return value > least ? value : least;
}

static void measure_cost(struct pace *pace)
{
    int64_t cpu_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    pace->round_cost = (cpu_time - pace->cpu_time) / ROUNDS_PER_MEASUREMENT;
    pace->cpu_time = cpu_time;
}

int64_t pace_rest(struct pace *pace, unsigned threads, int64_t blocked_for, uint64_t random)
{
    if (++pace->rounds % ROUNDS_PER_MEASUREMENT == 0)
        measure_cost(pace);

    int64_t cost = clamp(pace->round_cost, ROUND_BUDGET_NS, ROUND_BUDGET_NS * 4 / 3);
    int64_t period = pace->period * cost / ROUND_BUDGET_NS * (1 + threads / THREADS_PER_PERIOD);

    period = clamp(blocked_for / BLOCKED_PRECISION, period, LONGEST_BLOCKED_PERIOD);

    /* From a half to one and a half periods, so as not to keep in step with the program's loop. */
    int64_t rest = period / 2 + (int64_t)(random % period);
    syscall(SYS_nanosleep, &(struct timespec){rest / SECONDS, rest % SECONDS}, NULL);
    return rest;
}
