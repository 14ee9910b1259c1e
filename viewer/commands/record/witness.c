#include "commands/record/witness.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ANSWER_TIMEOUT_MS = 2000 /* someone may have stopped it */
};

bool take_pending_signal(siginfo_t *info)
{
    sigset_t all;

    sigfillset(&all);
    return sigtimedwait(&all, info, &(struct timespec){0}) > 0;
}

/* `pkill -f train.py` finds the program, so it must find us. `pkill cutrace` must not. */
static void take_command_line(char **argv)
{
    g_autofree char *own = NULL, *line = g_strjoinv(" ", argv);
    gsize size;

    prctl(PR_SET_NAME, "signal-witness");
    if (g_file_get_contents("/proc/self/cmdline", &own, &size, NULL) && size &&
        memcmp(own, program_invocation_name, strlen(program_invocation_name)) == 0)
        strncpy(program_invocation_name, line, size - 1);
}

static void close_all_but(int kept)
{
    g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        int fd = (int)g_ascii_strtoll(name, NULL, 10);
        if (fd != kept)
            close(fd);
    }
}

static void answer_until_closed(int socket)
{
    for (char question; read(socket, &question, 1) == 1;) {
        struct witnessed_signal signals[NSIG] = {0};
        for (siginfo_t info; take_pending_signal(&info);)
            signals[info.si_signo] =
                (struct witnessed_signal){signals[info.si_signo].count + 1, info.si_pid};
        send(socket, signals, sizeof signals, MSG_NOSIGNAL);
    }
}

void witness_start(struct witness *witness, char **program_argv)
{
    int ends[2];

    *witness = (struct witness){.pid = -1, .socket = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    if ((witness->pid = fork()) == 0) {
        take_command_line(program_argv);
        close(ends[0]);
        close_all_but(ends[1]);
        answer_until_closed(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    witness->socket = ends[0];
}

void witness_stop(struct witness *witness)
{
    close(witness->socket);
    if (witness->pid > 0 && waitpid(witness->pid, NULL, WNOHANG) == 0 &&
        kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
}

void witness_ask(struct witness *witness)
{
    struct witnessed_signal fresh[NSIG];

    if (send(witness->socket, "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT) != 1)
        return;
    poll(&(struct pollfd){witness->socket, POLLIN, 0}, 1, ANSWER_TIMEOUT_MS);
    while (recv(witness->socket, fresh, sizeof fresh, MSG_DONTWAIT) == sizeof fresh)
        for (int number = 1; number < NSIG; number++)
            if (fresh[number].count)
                witness->signals[number] = (struct witnessed_signal){
                    witness->signals[number].count + fresh[number].count, fresh[number].sender};
}

void witness_forget_old(struct witness *witness)
{
    memset(witness->signals, 0, sizeof witness->signals);
    witness_ask(witness);
}
