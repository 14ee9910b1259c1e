/* cutrace-collector: started by libtrace.so, with the channel on CHANNEL_FD. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector.h"
#include "options/record_socket.h"

#define SHORTEST_SLEEP (MILLISECONDS / 2)
#define WAIT_AT_EXIT (3 * SECONDS) /* while the program waits for us */
#define WAIT_AFTER_EXIT (20 * SECONDS)

struct program_watch {
    struct channel *channel;
    struct collector *collector;
    _Atomic bool program_ended;
};

/* A terminal or scheduler signals the whole job. We end when the program does. */
static void detach_from_the_job(void)
{
    struct rlimit files;
    sigset_t none;

    for (int number = 1; number < NSIG; number++) /* a real fault cannot be ignored */
        signal(number, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    g_unsetenv("DEBUGINFOD_URLS"); /* libdw would use the network */
    umask(077);
}

static struct channel *map_channel(size_t *size)
{
    struct stat status;

    if (fstat(CHANNEL_FD, &status) != 0 || (*size = status.st_size) < channel_size(0))
        return NULL;

    struct channel *channel = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, CHANNEL_FD, 0);
    return channel != MAP_FAILED && channel->process.magic == CHANNEL_MAGIC ? channel : NULL;
}

/* The program's lock belongs to the open file that we inherited, so we must let go of that one. */
static bool reopen_channel(void)
{
    int fd = open("/proc/self/fd/" G_STRINGIFY(CHANNEL_FD), O_RDWR);
    return fd >= 0 && dup2(fd, CHANNEL_FD) == CHANNEL_FD && close(fd) == 0;
}

static void *watch_program(void *argument)
{
    struct program_watch *watch = argument;

    while (flock(CHANNEL_FD, LOCK_EX) != 0 && errno == EINTR)
        ;
    collector_mark_program_ended(watch->collector);
    watch->program_ended = true;
    futex_post(&watch->channel->doorbell, 1);
    return NULL;
}

static int fail(struct channel *channel, const char *cause)
{
    g_strlcpy(channel->failure, cause, sizeof channel->failure);
    record_socket_send(g_getenv(RECORD_SOCKET_VARIABLE), cause);
    channel->holds |= HOLD_FAILED;
    futex_post(&channel->state, COLLECTOR_FAILED);
    futex_wake(&channel->exit_saved);
    return 1;
}

static void await_doorbell(struct channel *channel, int64_t ns)
{
    futex_wait(&channel->doorbell, 0, ns);
    channel->doorbell = 0;
}

/* Drains all that was sent before now, and gives the symbolizer a while to catch up. Threads that
 * still run can keep us behind for ever, so while there may be some, the deadline ends that too. */
static void catch_up(struct collector *collector, struct channel *channel, bool program_has_ended)
{
    int64_t deadline =
        clock_ns(CLOCK_MONOTONIC) + (program_has_ended ? WAIT_AFTER_EXIT : WAIT_AT_EXIT);

    for (int caught_up = 0; !collector_failure(collector); channel->heartbeat++) {
        caught_up += collector_pass(collector) != PASS_BEHIND;

        bool is_drained = caught_up >= 2, is_late = clock_ns(CLOCK_MONOTONIC) > deadline;
        if (is_drained ? is_late || !collector_awaits_symbols(collector)
                       : is_late && !program_has_ended)
            return;
        if (is_drained)
            await_doorbell(channel, SHORTEST_SLEEP);
    }
}

/* Returns whether the trace could be written. */
static bool finish(struct collector *collector, struct channel *channel, bool program_has_ended)
{
    catch_up(collector, channel, program_has_ended);

    g_autofree char *missing =
        collector_finish(collector, channel->exiting ? ENDING_EXIT : ENDING_ABRUPT);
    if (collector_failure(collector))
        return false;
    if (missing && program_has_ended)
        record_socket_send(g_getenv(RECORD_SOCKET_VARIABLE), missing);
    else if (missing)
        g_strlcpy(channel->missing, missing, sizeof channel->missing);
    return true;
}

/* Waking costs more than the records of a real program do, so it is done no more than need be. */
static const int64_t longest_sleep_after[] = {
    [PASS_IDLE] = 16 * MILLISECONDS,
    [PASS_LIGHT] = 4 * MILLISECONDS,
    [PASS_HEAVY] = SHORTEST_SLEEP,
    [PASS_BEHIND] = SHORTEST_SLEEP,
};

static void collect(const struct program_watch *watch)
{
    struct collector *collector = watch->collector;
    struct channel *channel = watch->channel;
    int64_t sleep_ns = SHORTEST_SLEEP;

    while (!watch->program_ended && !collector_failure(collector)) {
        if (channel->exiting && !channel->exit_saved && finish(collector, channel, false))
            futex_post(&channel->exit_saved, true);

        enum pass_result result = collector_pass(collector);
        channel->heartbeat++;
        sleep_ns = MIN(2 * sleep_ns, longest_sleep_after[result]);
        if (result != PASS_BEHIND && !watch->program_ended)
            await_doorbell(channel, sleep_ns);
    }
    finish(collector, channel, true);
}

int main(void)
{
    static struct program_watch watch;
    g_autoptr(GError) error = NULL;
    bool reopened = reopen_channel();
    size_t size;
    struct channel *channel = map_channel(&size);

    if (!channel) {
        fprintf(stderr, "cutrace-collector " CUTRACE_VERSION
                        " is started by the libtrace.so of the same build; use `cutrace record`\n");
        return 2;
    }
    if (!reopened || chdir("/") != 0)
        return fail(channel, "the collector needs /proc to tell when the program ends; mount it");
    detach_from_the_job();
    /* Otherwise the threshold rises as large tables are freed, and they then fragment the heap. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    channel->ticks_are_raw = counter_is_trusted();

    watch.channel = channel;
    watch.collector = collector_new(channel, size, &error);
    if (!watch.collector || !g_thread_try_new("watch", watch_program, &watch, &error))
        return fail(channel, error->message);
    if (collector_failure(watch.collector))
        return fail(channel, collector_failure(watch.collector));
    futex_post(&channel->state, COLLECTOR_READY);

    collect(&watch);
    /* Nothing is freed: the symbolizer may be deep in a file that we no longer want to wait for. */
    const char *failure = collector_failure(watch.collector);
    _exit(failure ? fail(channel, failure) : 0);
}
