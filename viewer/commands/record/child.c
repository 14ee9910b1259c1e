#include "commands/record/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A terminal signals the program as well as us. What is sent to us alone, as a scheduler or
 * `kill` sends it, is passed on. */
static int wait_passing_signals(pid_t program, const sigset_t *signals)
{
    for (int status;;) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);

        if (number == SIGCHLD && waitpid(program, &status, WNOHANG) == program)
            return status;
        if (number > 0 && number != SIGCHLD && info.si_code <= 0 && info.si_pid != program)
            kill(program, number);
    }
}

int child_run(char **argv, char **environment)
{
    static const int passed[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals, mask;
    int failure[2], cause = 0;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(passed); i++)
        sigaddset(&signals, passed[i]);
    sigprocmask(SIG_BLOCK, &signals, &mask);

    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t program = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
    if (program == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        execvpe(argv[0], argv, environment);
        _exit(write(failure[1], &errno, sizeof errno) < 0);
    }
    if (program < 0)
        return -1;
    close(failure[1]);

    bool failed = read(failure[0], &cause, sizeof cause) > 0;
    close(failure[0]);
    int status = wait_passing_signals(program, &signals);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    errno = cause;
    return failed ? -1 : status;
}

int child_end_as(int status)
{
    if (WIFSIGNALED(status)) {
        setrlimit(RLIMIT_CORE,
                  &(struct rlimit){0}); /* the program's core is the one that matters */
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
        return 128 + WTERMSIG(status);
    }
    return WEXITSTATUS(status);
}
