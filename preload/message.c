#include "message.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct stat original_stderr;

void message_remember_stderr(void)
{
    fstat(STDERR_FILENO, &original_stderr);
}

bool message_has_stderr(void)
{
    struct stat now;

    return fstat(STDERR_FILENO, &now) == 0 && now.st_dev == original_stderr.st_dev &&
           now.st_ino == original_stderr.st_ino;
}

/* A closed pipe or a file-size limit would otherwise kill the program. */
static void write_without_signals(const char *text, size_t size)
{
    sigset_t raised, mask, pending;

    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &mask);
    sigpending(&pending);
    if (syscall(SYS_write, STDERR_FILENO, text, size) < 0 && !sigismember(&pending, SIGPIPE) &&
        !sigismember(&pending, SIGXFSZ))
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, _NSIG / 8);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void message(const char *format, ...)
{
    char line[PATH_MAX] = "cutrace: ";
    size_t size = sizeof "cutrace: " - 1;
    va_list arguments;

    va_start(arguments, format);
    size += vsnprintf(line + size, sizeof line - size, format, arguments);
    va_end(arguments);
    if (size >= sizeof line)
        size = sizeof line - 1;
    line[size++] = '\n';
    if (message_has_stderr())
        write_without_signals(line, size);
}
