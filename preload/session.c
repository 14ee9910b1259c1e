#include "session.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "deadline.h"
#include "environment.h"
#include "fork_gate.h"
#include "helpers.h"
#include "loader_error.h"
#include "message.h"
#include "options/record_socket.h"
#include "options/shell.h"
#include "send.h"
#include "sources/cupti/source.h"
#include "stack/stack.h"
#include "window.h"

/* Stands in until there is something to record, so that the hot path needs no NULL check. */
static struct session unstarted;
struct session *session = &unstarted;

void session_forget(void)
{
    if (session != &unstarted && session->state != SESSION_UNSTARTED)
        memset(session, 0, sizeof *session);
}

static bool allocate_session(void)
{
    struct session *expected = &unstarted;

    if (session != &unstarted)
        return true;

    struct session *fresh =
        mmap(NULL, sizeof *fresh, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED)
        return false;
    madvise(fresh, sizeof *fresh, MADV_WIPEONFORK); /* for forks that skip the handlers */
    if (!__atomic_compare_exchange_n(&session, &expected, fresh, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE))
        munmap(fresh, sizeof *fresh);
    return true;
}

static rlim_t limit_of(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

/* Passing the file-size limit would kill the program, and its address space is its own first. */
static uint32_t affordable_lanes(void)
{
    rlim_t file_size = limit_of(RLIMIT_FSIZE), address_share = limit_of(RLIMIT_AS) / 16;
    uint32_t lanes = CHANNEL_MAX_LANES;

    while (lanes && (channel_size(lanes) > file_size || channel_size(lanes) > address_share))
        lanes--;
    return lanes;
}

static void describe_process(struct channel *channel, struct rank rank)
{
    static pid_t first_pid;
    struct process_info *to = &channel->process;

    to->magic = CHANNEL_MAGIC;
    to->lane_capacity = session->lane_capacity;
    to->pid = getpid();
    to->rank = rank;
    to->start = first_pid ? clock_ns(CLOCK_MONOTONIC) : settings.start;
    to->run_wall_start = settings.run_wall_start;
    to->options = settings.options;
    snprintf(to->command, sizeof to->command, "%s", program_invocation_short_name);
    first_pid = to->pid;
}

/* Lanes stay inaccessible until a thread claims one, or mlockall() would make them all real. The
 * mapping holds the lock once the descriptor is closed, so the collector gets the lock exactly when
 * this image is gone. */
static struct channel *map_channel(int fd, size_t size)
{
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 || flock(fd, LOCK_EX) != 0)
        return NULL;

    void *memory = mmap(NULL, size, PROT_NONE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTDUMP);
    if (mprotect(memory, channel_size(0), PROT_READ | PROT_WRITE) == 0)
        return memory;
    munmap(memory, size);
    return NULL;
}

__attribute__((format(printf, 1, 2))) static void run_untraced(const char *format, ...)
{
    char cause[PATH_MAX - 64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    message("%s. The program runs on, untraced.", cause);
    record_socket_send(settings.record_socket, cause);
}

static struct channel *open_channel(struct rank rank)
{
    size_t size = channel_size(session->lane_capacity);
    int fd = memfd_create("cutrace", MFD_CLOEXEC);
    struct channel *channel = map_channel(fd, size);

    if (channel) {
        describe_process(channel, rank);
        window_prepare(channel);
        spawn_collector(channel, size, fd);
        madvise(channel, size, MADV_DONTFORK);
    } else {
        run_untraced("cannot make shared memory: %s", strerror(errno));
    }
    if (fd >= 0)
        close(fd);
    if (channel && channel->state != COLLECTOR_READY) {
        run_untraced("%s", channel->failure);
        munmap(channel, size);
        return NULL;
    }
    return channel;
}

static struct channel *begin_recording(void)
{
    struct rank rank = job_rank(environ);

    session->epoch = clock_ns(CLOCK_MONOTONIC);
    session->lane_capacity = affordable_lanes();
    if (*settings.error)
        run_untraced("%s", settings.error);
    else if (!options_include_rank(&settings.options, rank.rank))
        return NULL;
    else if (!session->lane_capacity)
        run_untraced("the limit on file size or address space leaves no room to record; raise "
                     "`ulimit -f` or `ulimit -v`");
    else if (children_enter_another_namespace())
        run_untraced("this process has unshared its PID namespace, so it can start no collector; "
                     "make its first CUDA or NVTX call sooner, or in a child");
    else
        return open_channel(rank);
    return NULL;
}

static void start_or_wait(void)
{
    uint32_t state = SESSION_UNSTARTED;
    bool gated = fork_gate_enter();

    /* Before others wait for us: they may hold the loader's lock, which this needs. */
    if (!*settings.error) {
        void *loader_error = loader_error_save();
        stack_prepare();
        loader_error_restore(loader_error);
    }
    if (atomic_compare_exchange_strong(&session->state, &state, SESSION_STARTING)) {
        session->channel = begin_recording();
        futex_post(&session->state, session->channel ? SESSION_RUNNING : SESSION_OFF);
        if (session->channel && settings.other_nvtx_tool)
            send_note(NULL, REPORT_WARNING,
                      "There are no NVTX ranges: " NVTX_INJECTION_VARIABLE
                      " names another tool, %.500s. Unset it.",
                      settings.other_nvtx_tool);
    }
    if (gated)
        fork_gate_leave();
    for (struct deadline deadline = deadline_in(12 * SECONDS);
         session->state == SESSION_STARTING && !deadline_passed(deadline);)
        futex_wait(&session->state, SESSION_STARTING, SECONDS);
}

/* Runs `work` with no signal handler or cancellation able to interrupt it. */
static void run_uninterrupted(void (*work)(void))
{
    int saved_errno = errno, cancel_state;
    sigset_t all, mask;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    work();
    pthread_setcancelstate(cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = saved_errno;
}

static void start(void)
{
    environment_prepare();
    if (allocate_session())
        start_or_wait();
    else if (atomic_exchange(&unstarted.state, SESSION_OFF) != SESSION_OFF)
        run_untraced("out of memory");
}

struct channel *session_start(void)
{
    if (session->state != SESSION_OFF)
        run_uninterrupted(start);
    return session->channel;
}

bool session_has_failed(void)
{
    struct channel *channel = session->channel;

    if (!(channel->holds & HOLD_FAILED))
        return false;
    if (!atomic_exchange(&session->warned, true))
        message("%.3000s. Recording has stopped; the program runs on.", channel->failure);
    return true;
}

/* A container ends with its first process, so the trace has to be on disk before we go. */
static bool await_last_checkpoint(struct channel *channel)
{
    struct deadline overall = deadline_in(10 * SECONDS), next_heartbeat = deadline_in(2 * SECONDS);
    uint32_t heartbeat = channel->heartbeat;

    channel->exiting = true;
    futex_post(&channel->doorbell, 1);
    while (!channel->exit_saved && !(channel->holds & HOLD_FAILED)) {
        if (deadline_passed(overall) || deadline_passed(next_heartbeat))
            return false;
        futex_wait(&channel->exit_saved, false, 50 * MILLISECONDS);
        if (heartbeat != channel->heartbeat)
            next_heartbeat = deadline_in(2 * SECONDS);
        heartbeat = channel->heartbeat;
    }
    return true;
}

static void run_requested_reports(void)
{
    struct options *options = &settings.options;

    if (options->stats && message_has_stderr())
        spawn_viewer((char *[]){NULL, "summary", "--run", options->run_id, options->output, NULL});
    if (*options->export)
        spawn_viewer((char *[]){NULL, "export", "--run", options->run_id, "-o", options->export,
                                options->output, NULL});
}

/* A child of vfork() shares its parent's session. */
static bool is_recording_this_process(void)
{
    struct channel *channel = session->channel;
    return channel && channel->process.pid == getpid();
}

/* `state` may end with a full stop. */
static void point_to_summary(const char *state)
{
    const char *directory = settings.options.output;
    const char *quote = shell_needs_quotes(directory) ? "'" : "";
    int length = (int)strlen(state);

    message("%.*s; see `cutrace summary %s%s%s`", length - (state[length - 1] == '.'), state, quote,
            directory, quote);
}

static void finish(void)
{
    struct channel *channel = session->channel;
    bool answered = await_last_checkpoint(channel);
    const char *missing = answered
                              ? channel->missing
                              : "the collector was killed or is stuck, so the trace is incomplete";

    if (session_has_failed())
        return;
    /* `cutrace record` has one closing line for all its processes. */
    if (*missing && !record_socket_send(settings.record_socket, missing))
        point_to_summary(missing);
    else if (!*missing && !settings.options.quiet)
        point_to_summary("trace saved");
    if (answered)
        run_requested_reports();
}

/* The collector drains on after this, so destructors that run later are still recorded. */
__attribute__((destructor)) static void finish_at_exit(void)
{
    if (!is_recording_this_process())
        return;
    /* Its exit handler comes after the destructors if a constructor started CUDA. */
    cupti_flush_at_exit();
    run_uninterrupted(finish);
}

/* If it fails, the collector counts the launches that got no record. */
static void flush_silently(void)
{
    cupti_flush_and_stop();
}

void session_flush_before_abrupt_exit(void)
{
    if (is_recording_this_process())
        run_uninterrupted(flush_silently);
}

static void (*next_exit)(int); /* another preload may have last things to do too */

__attribute__((constructor)) static void find_next_exit(void)
{
    void *loader_error = loader_error_save();

    next_exit = dlsym(RTLD_NEXT, "_exit");
    loader_error_restore(loader_error);
}

/* This is how the workers of Python's multiprocessing leave. */
EXPORT void _exit(int status)
{
    session_flush_before_abrupt_exit();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
