#include "helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "compiler.h"
#include "deadline.h"
#include "discard_memory.h"
#include "environment.h"
#include "message.h"
#include "waits.h"

/* exec() would make a direct child visible to wait(), so a helper is the child of a go-between that
 * never execs, and whose exit signal is none. */

enum {
    CHILD_STACK_BYTES = 256 << 10 /* with room for a sanitizer's clone() */
};

#define START_TIMEOUT (10 * SECONDS)
#define VIEWER_TIMEOUT (300 * SECONDS)

struct helper {
    char **argv, **environment;
    char *stacks; /* two: the helper's until it execs, and the go-between's */
    int exec_error;

    struct channel *channel; /* the collector's only, as are the rest */
    size_t channel_bytes;
    int channel_fd;
    /* The go-between stays until the collector ends, where the program would adopt the collector.
     */
    bool stays;
};

/* Not waitpid(), which we wrap. */
static long reap(pid_t pid, int options)
{
    return syscall(SYS_wait4, pid, NULL, options, NULL);
}

/* `ulimit -n` may be a million, or lower than a descriptor that is already open. */
static long descriptor_table_size(void)
{
    char status[1024] = "";
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY);

    syscall(SYS_read, fd, status, sizeof status - 1);
    syscall(SYS_close, fd);

    const char *line = strstr(status, "\nFDSize:");
    return line ? strtol(strchr(line, ':') + 1, NULL, 10) : sysconf(_SC_OPEN_MAX);
}

static void close_from(int first)
{
    if (syscall(SYSTEM_CALL_CLOSE_RANGE, first, ~0U, 0) == 0)
        return;
    for (long fd = first, end = descriptor_table_size(); fd < end && fd < 1 << 20; fd++)
        syscall(SYS_close, fd);
}

static void keep_only_the_channel(int channel_fd)
{
    dup2(channel_fd, CHANNEL_FD);
    fcntl(CHANNEL_FD, F_SETFD, 0);
    close_from(CHANNEL_FD + 1);
    for (int fd = 0; fd < CHANNEL_FD; fd++) {
        close(fd);
        open("/dev/null", O_RDWR);
    }
}

static int become_helper(void *argument)
{
    struct helper *helper = argument;

    if (helper->channel) {
        setsid();
        keep_only_the_channel(helper->channel_fd);
    } else {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        close_from(STDERR_FILENO + 1);
    }
    syscall(SYS_execve, helper->argv[0], helper->argv, helper->environment);
    helper->exec_error = errno;
    return 127;
}

static pid_t start_helper(struct helper *helper)
{
    pid_t pid = clone(become_helper, helper->stacks + CHILD_STACK_BYTES,
                      CLONE_VM | CLONE_VFORK | SIGCHLD, helper);

    if (pid < 0)
        helper->exec_error = errno;
    return pid;
}

static void fail(struct channel *channel, const char *program, const char *cause)
{
    snprintf(channel->failure, sizeof channel->failure, "cannot start %.2000s: %s", program, cause);
    futex_post(&channel->state, COLLECTOR_FAILED);
}

static const char *explain(int error)
{
    return error == ENOENT   ? "it is missing; keep it beside libtrace.so"
           : error == EAGAIN ? "too many processes; raise `ulimit -u`"
                             : strerror(error);
}

/* Ends when the collector does, and until then holds on to nothing of the program's. */
static void wait_for_collector(const struct helper *helper, pid_t collector)
{
    prctl(PR_SET_NAME, COLLECTOR_PROCESS_NAME); /* a launcher may adopt this process instead */
    munmap(helper->channel, helper->channel_bytes);
    close_from(0);
    discard_anonymous_memory();
    reap(collector, 0);
    syscall(SYS_exit, 0);
}

static int supervise_collector(void *argument)
{
    struct helper *helper = argument;
    struct channel *channel = helper->channel;
    struct deadline deadline = deadline_in(START_TIMEOUT);
    pid_t pid = start_helper(helper);

    if (helper->exec_error)
        fail(channel, helper->argv[0], explain(helper->exec_error));
    while (channel->state == COLLECTOR_STARTING) {
        if (reap(pid, WNOHANG) != 0 && channel->state == COLLECTOR_STARTING) {
            fail(channel, helper->argv[0], "it ended at once; run it by hand to see why");
        } else if (deadline_passed(deadline)) {
            kill(pid, SIGKILL);
            fail(channel, helper->argv[0], "it did not answer; is the output's file system hung?");
        }
        futex_wait(&channel->state, COLLECTOR_STARTING, 10 * MILLISECONDS);
    }

    if (pid > 0 && helper->stays)
        wait_for_collector(helper, pid);
    if (pid > 0 && channel->state == COLLECTOR_FAILED && kill(pid, SIGKILL) == 0)
        reap(pid, 0);
    return 0;
}

static int supervise_viewer(void *argument)
{
    struct helper *helper = argument;
    struct deadline deadline = deadline_in(VIEWER_TIMEOUT);
    pid_t pid = start_helper(helper);

    while (pid > 0 && reap(pid, WNOHANG) == 0)
        if (!sleep_briefly(deadline))
            kill(pid, SIGKILL);
    return 0;
}

/* Returns an errno, or 0. */
static int run_go_between(int (*supervise)(void *), struct helper *helper)
{
    int error = ENOMEM;

    helper->environment = environment_for_helper();
    helper->stacks = mmap(NULL, 2 * CHILD_STACK_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (helper->environment && helper->stacks != MAP_FAILED) {
        pid_t pid = clone(supervise, helper->stacks + 2 * CHILD_STACK_BYTES,
                          helper->stays ? 0 : CLONE_VM | CLONE_VFORK, helper);
        error = pid < 0 ? errno : 0;
        if (pid > 0 && !helper->stays)
            reap(pid, __WCLONE);
    }
    if (helper->stacks != MAP_FAILED)
        munmap(helper->stacks, 2 * CHILD_STACK_BYTES);
    free(helper->environment);
    return error;
}

bool children_enter_another_namespace(void)
{
    char ours[64] = "", theirs[64] = "";
    struct stat link;

    /* The second link is there since Linux 4.12, and unreadable until its namespace has a process.
     */
    if (readlink("/proc/thread-self/ns/pid", ours, sizeof ours - 1) < 0 ||
        lstat("/proc/thread-self/ns/pid_for_children", &link) != 0)
        return false;
    return readlink("/proc/thread-self/ns/pid_for_children", theirs, sizeof theirs - 1) < 0 ||
           strcmp(ours, theirs) != 0;
}

void spawn_collector(struct channel *channel, size_t channel_bytes, int channel_fd)
{
    char path[PATH_MAX];
    struct helper helper = {.argv = (char *[]){path, NULL},
                            .channel = channel,
                            .channel_bytes = channel_bytes,
                            .channel_fd = channel_fd,
                            .stays = adopts_orphans()};

    environment_sibling(path, "cutrace-collector");
    int error = run_go_between(supervise_collector, &helper);
    if (error)
        fail(channel, path, explain(error));
    for (struct deadline deadline = deadline_in(START_TIMEOUT);
         channel->state == COLLECTOR_STARTING;)
        if (!sleep_briefly(deadline))
            fail(channel, path, "it did not answer");
}

void spawn_viewer(char **argv)
{
    char path[PATH_MAX];
    struct helper helper = {.argv = argv};

    environment_sibling(path, "cutrace");
    argv[0] = path;
    int error = run_go_between(supervise_viewer, &helper);
    if (error || helper.exec_error)
        message("cannot run %s: %s", path, explain(error ? error : helper.exec_error));
    argv[0] = NULL;
}
