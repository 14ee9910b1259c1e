#include "commands/record/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands/record/witness.h"

enum {
    SENDER_GRACE_US = 50 * 1000, /* for one that signals a job's processes one by one */
    REAP_TIMEOUT_US = 200 * 1000,
    MAX_BATCH = 64,
};

struct child {
    pid_t pid;
    int status;
    bool has_ended, is_stopped;
    int stop_signal; /* that we were sent, and have not yet obeyed */
    struct witness witness;
};

static sigset_t original_mask;
static void (*original_on_child)(int);

void child_prepare(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &original_mask);
    original_on_child = signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static void raise_unblocked(int number)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static bool is_stop_signal(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_pending(int number)
{
    sigset_t pending;

    return sigpending(&pending) == 0 && sigismember(&pending, number);
}

static bool is_from_kernel_about_child(const siginfo_t *info)
{
    return info->si_signo == SIGCHLD && info->si_code > 0;
}

/* Stopping and continuing cancel each other, in the witness too. */
static bool is_cancelled(int number, const siginfo_t *later, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (number == SIGCONT ? is_stop_signal(later[i].si_signo)
                              : is_stop_signal(number) && later[i].si_signo == SIGCONT)
            return true;
    return is_stop_signal(number) && is_pending(SIGCONT);
}

/* Real-time signals are queued. The others merge, so one that was witnessed may stand for several,
 * and is noted in `merged`. */
static bool was_witnessed(struct witness *witness, const siginfo_t *info, sigset_t *merged)
{
    struct witnessed_signal *seen = &witness->signals[info->si_signo];

    if (!seen->count || (seen->sender != info->si_pid && !sigismember(merged, info->si_signo)))
        return false;
    if (info->si_signo >= SIGRTMIN)
        seen->count--;
    else
        sigaddset(merged, info->si_signo);
    return true;
}

static void pass_on(const struct child *child, const siginfo_t *info, bool witnessed)
{
    /* Without us, the program would lead this group, and could not have left it. */
    bool left_our_group = getpgrp() == getpid() && getpgid(child->pid) != getpid();

    if (info->si_pid == child->pid) {
        if (!witnessed && getppid()) /* it was meant for the program's parent */
            kill(getppid(), info->si_signo);
    } else if (!witnessed || left_our_group) {
        if (info->si_code == SI_QUEUE)
            sigqueue(child->pid, info->si_signo, info->si_value);
        else
            kill(child->pid, info->si_signo);
    }
}

static void handle_signals(struct child *child, const siginfo_t *first)
{
    siginfo_t batch[MAX_BATCH] = {*first};
    size_t count = 1;
    sigset_t merged, late;

    g_usleep(SENDER_GRACE_US);
    while (count < MAX_BATCH && take_pending_signal(&batch[count]))
        count += !is_from_kernel_about_child(&batch[count]);
    witness_ask(&child->witness);
    sigpending(
        &late); /* the witness may have had these too, so its word stands for the next batch */

    sigemptyset(&merged);
    for (size_t i = 0; i < count; i++) {
        int number = batch[i].si_signo;
        bool witnessed = was_witnessed(&child->witness, &batch[i], &merged);
        if (is_cancelled(number, batch + i + 1, count - i - 1))
            continue;
        if (is_stop_signal(number) || number == SIGCONT)
            child->stop_signal = number == SIGCONT ? 0 : number;
        pass_on(child, &batch[i], witnessed);
    }
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigismember(&merged, number) == 1 && !sigismember(&late, number))
            child->witness.signals[number].count = 0;
}

static void reap(struct child *child)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != child->pid)
            continue;
        child->status = status;
        child->is_stopped = WIFSTOPPED(status);
        child->has_ended = WIFEXITED(status) || WIFSIGNALED(status);
    }
}

static void supervise(struct child *child)
{
    sigset_t all;
    siginfo_t info;

    sigfillset(&all);
    while (!child->has_ended) {
        int number = sigtimedwait(&all, &info, &(struct timespec){.tv_sec = 1});
        if (number > 0 && !is_from_kernel_about_child(&info))
            handle_signals(child, &info);
        else if (number < 0 && errno == EAGAIN)
            witness_forget_old(&child->witness);
        reap(child);
        /* Only if we were told to: whoever stops the program alone will continue it alone. */
        if (child->is_stopped && child->stop_signal && !is_pending(SIGCONT)) {
            raise_unblocked(child->stop_signal);
            child->stop_signal = 0;
        }
    }
}

static void become(const char *file, char **argv, char **environment, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that we cannot pass on */
    if (getppid() != parent)
        raise(SIGKILL);
    signal(SIGCHLD, original_on_child);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    execvpe(file, argv, environment);
}

/* Returns an errno, or 0. The program is the older child, where scripts look for it, but it runs
 * only once the witness has closed its end of `gate`. */
static int start(struct child *child, const char *file, char **argv, char **environment)
{
    int failure[2], gate[2], cause = 0;
    pid_t parent = getpid();

    if (pipe2(failure, O_CLOEXEC) != 0 || pipe2(gate, O_CLOEXEC) != 0)
        return errno;
    if ((child->pid = fork()) == 0) {
        close(gate[1]);
        if (read(gate[0], &cause, 1) == 0)
            become(file, argv, environment, parent);
        _exit(write(failure[1], &errno, sizeof errno) < 0);
    }
    if (child->pid < 0)
        cause = errno;
    witness_start(&child->witness, argv);
    close(gate[0]);
    close(gate[1]);
    close(failure[1]);
    if (read(failure[0], &cause, sizeof cause) > 0)
        waitpid(child->pid, NULL, 0);
    close(failure[0]);
    return cause;
}

/* So that a pipe's other end notices when the program closes it. A descriptor of our own may have
 * one of these numbers, if the caller had closed it. */
static void release_stream(int fd, int replacement)
{
    if (fcntl(fd, F_GETFD) == 0)
        dup2(replacement, fd);
}

int child_run(const char *file, char **argv, char **environment)
{
    struct child child = {.witness.socket = -1};
    int cause = start(&child, file, argv, environment);

    if (!cause) {
        int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
        release_stream(STDIN_FILENO, null);
        release_stream(STDOUT_FILENO, STDERR_FILENO);
        close(null);
        supervise(&child);
    }
    witness_stop(&child.witness);
    errno = cause;
    return cause ? -1 : child.status;
}

void child_clean_up(void)
{
    for (gint64 start = g_get_monotonic_time(); g_get_monotonic_time() - start < REAP_TIMEOUT_US;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        if (reaped < 0)
            break;
        if (!reaped)
            g_usleep(1000);
    }
    for (siginfo_t info; take_pending_signal(&info);)
        ;
}

int child_end_as(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* the program's core is the one that matters */
    raise_unblocked(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
