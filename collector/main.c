/* cutrace-collector: started by libtrace.so, with the channel on CHANNEL_FD. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector.h"
#include "output.h"
#include "symbols.h"
#include "tick_clock.h"

#define SHORTEST_NAP (MILLISECONDS / 2)
#define LONGEST_NAP (16 * MILLISECONDS)
#define WAIT_AT_EXIT (3 * SECONDS) /* while the program waits for us */
#define WAIT_AFTER_EXIT (20 * SECONDS)

struct watch {
    struct collector *collector;
    _Atomic bool program_ended;
};

/* A terminal or scheduler signals the whole job. We end when the program does. */
static void detach_from_the_job(void)
{
    static const int ignored[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE,
                                  SIGALRM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXFSZ, SIGXCPU};
    struct rlimit files;
    sigset_t none;

    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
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
    struct watch *watch = argument;

    while (flock(CHANNEL_FD, LOCK_EX) != 0 && errno == EINTR)
        ;
    output_mark_program_ended(watch->collector->output);
    watch->program_ended = true;
    futex_post(&watch->collector->channel->doorbell, 1);
    return NULL;
}

static int fail(struct channel *channel, const char *cause)
{
    g_strlcpy(channel->failure, cause, sizeof channel->failure);
    channel->holds |= HOLD_FAILED;
    futex_post(&channel->state, COLLECTOR_FAILED);
    futex_wake(&channel->exit_saved);
    return 1;
}

static void nap(struct channel *channel, int64_t ns)
{
    futex_wait(&channel->doorbell, 0, ns);
    channel->doorbell = 0;
}

/* Drains all that was sent before now, and gives the symbolizer a while to catch up. Threads that
 * still run can keep us behind for ever, so while there may be some, the deadline ends that too. */
static void catch_up(struct collector *collector, bool program_has_ended)
{
    int64_t deadline =
        clock_ns(CLOCK_MONOTONIC) + (program_has_ended ? WAIT_AFTER_EXIT : WAIT_AT_EXIT);

    for (int caught_up = 0; !collector_failure(collector); collector->channel->heartbeat++) {
        caught_up += collector_pass(collector) != PASS_BEHIND;

        bool is_drained = caught_up >= 2, is_late = collector->now > deadline;
        if (is_drained ? is_late || symbols_are_idle(collector->symbols)
                       : is_late && !program_has_ended)
            return;
        if (is_drained)
            nap(collector->channel, SHORTEST_NAP);
    }
}

static void collect(struct collector *collector, const struct watch *watch)
{
    struct channel *channel = collector->channel;
    int64_t nap_ns = SHORTEST_NAP;

    while (!watch->program_ended && !collector_failure(collector)) {
        if (channel->exiting && !collector->ending) {
            catch_up(collector, false);
            collector_checkpoint(collector, collector->ending = ENDING_EXIT);
            if (!collector_failure(collector))
                futex_post(&channel->exit_saved, true);
        }

        enum pass_result result = collector_pass(collector);
        channel->heartbeat++;
        nap_ns = result == PASS_IDLE ? MIN(2 * nap_ns, LONGEST_NAP) : SHORTEST_NAP;
        if (result != PASS_BEHIND && !watch->program_ended)
            nap(channel, nap_ns);
    }
    catch_up(collector, true);
    collector_checkpoint(collector, channel->exiting ? ENDING_EXIT : ENDING_ABRUPT);
}

int main(void)
{
    static struct watch watch;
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
    channel->ticks_are_tsc = tsc_is_trusted();

    watch.collector = collector_new(channel, size, &error);
    if (!watch.collector || !g_thread_try_new("watch", watch_program, &watch, &error))
        return fail(channel, error->message);
    if (collector_failure(watch.collector))
        return fail(channel, collector_failure(watch.collector));
    futex_post(&channel->state, COLLECTOR_READY);

    collect(watch.collector, &watch);
    /* Nothing is freed: the symbolizer may be deep in a file that we no longer want to wait for. */
    const char *failure = collector_failure(watch.collector);
    _exit(failure ? fail(channel, failure) : 0);
}
