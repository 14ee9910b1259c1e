#include "waits.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compiler.h"
#include "loader_error.h"

static __typeof__(wait4) *_Atomic real_wait4;
static __typeof__(waitpid) *_Atomic real_waitpid;
static __typeof__(waitid) *_Atomic real_waitid;

void waits_prepare(void)
{
    if (real_waitid)
        return;

    void *loader_error = loader_error_save();
    real_wait4 = dlsym(RTLD_NEXT, "wait4");
    real_waitpid = dlsym(RTLD_NEXT, "waitpid");
    real_waitid = dlsym(RTLD_NEXT, "waitid");
    loader_error_restore(loader_error);
}

bool adopts_orphans(void)
{
    int is_subreaper = 0;

    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

/* Without stdio, since this may run in a signal handler. */
static bool is_collector(pid_t pid)
{
    char text[32] = "0000000000/comm", name[sizeof COLLECTOR_PROCESS_NAME "\n"] = "";
    char *path = strchr(text, '/');
    int proc = (int)syscall(SYS_openat, AT_FDCWD, "/proc", O_PATH | O_CLOEXEC);

    for (; pid; pid /= 10)
        *--path = (char)('0' + pid % 10);

    long fd = syscall(SYS_openat, proc, path, O_RDONLY | O_CLOEXEC);
    syscall(SYS_read, fd, name, sizeof name - 1);
    syscall(SYS_close, fd);
    syscall(SYS_close, proc);
    return strcmp(name, COLLECTOR_PROCESS_NAME "\n") == 0;
}

/* The first child with a change to report that is no collector, left unreaped. 0 if there is none
 * yet, and -1 with errno set on failure. `options` are waitid()'s. */
static pid_t next_own_child(int options)
{
    for (;;) {
        siginfo_t info = {0};
        if (real_waitid(P_ALL, 0, &info, options | WNOWAIT) != 0)
            return -1;
        if (!info.si_pid || !is_collector(info.si_pid))
            return info.si_pid;
        real_waitid(P_PID, info.si_pid, &info, (options & ~WNOWAIT) | WNOHANG);
    }
}

/* Whether a wait must pass over collectors. One for certain children cannot meet any, but reaps
 * those that have ended, since nothing else will. */
static bool may_meet_collectors(bool for_any_child)
{
    int saved_errno = errno;

    waits_prepare();

    bool adopts = adopts_orphans();
    if (adopts && !for_any_child)
        next_own_child(WEXITED | WNOHANG);
    errno = saved_errno;
    return adopts && for_any_child;
}

EXPORT pid_t wait4(pid_t pid, int *stat_loc, int options, struct rusage *usage)
{
    int saved_errno = errno;

    if (!may_meet_collectors(pid == -1))
        return real_wait4(pid, stat_loc, options, usage);
    while ((pid = next_own_child(options | WEXITED)) > 0) {
        pid = real_wait4(pid, stat_loc, options | WNOHANG, usage);
        if (pid > 0 || (pid < 0 && errno != ECHILD)) /* or else another thread took it */
            break;
    }
    if (pid >= 0)
        errno = saved_errno;
    return pid;
}

EXPORT int waitid(idtype_t type, id_t id, siginfo_t *infop, int options)
{
    int saved_errno = errno;
    siginfo_t found = {0};
    pid_t pid = 0;

    if (!may_meet_collectors(type == P_ALL))
        return real_waitid(type, id, infop, options);
    while (!found.si_pid && (pid = next_own_child(options)) > 0)
        real_waitid(P_PID, pid, &found, options | WNOHANG);
    if (pid < 0)
        return -1;
    if (infop)
        *infop = found;
    errno = saved_errno;
    return 0;
}

EXPORT pid_t wait3(int *stat_loc, int options, struct rusage *usage)
{
    return wait4(-1, stat_loc, options, usage);
}

EXPORT pid_t waitpid(pid_t pid, int *stat_loc, int options)
{
    /* In glibc 2.28 this is a cancellation point, and wait4() is not. */
    if (!may_meet_collectors(pid == -1))
        return real_waitpid(pid, stat_loc, options);
    return wait4(pid, stat_loc, options, NULL);
}

EXPORT pid_t wait(int *stat_loc)
{
    return waitpid(-1, stat_loc, 0);
}
