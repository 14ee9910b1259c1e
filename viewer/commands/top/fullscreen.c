#include "commands/top/fullscreen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/terminal.h"

/* The alternate screen, with no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static const int leaving_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

static struct sigaction earlier_actions[G_N_ELEMENTS(leaving_signals)];
static struct termios earlier_modes;
static bool has_keyboard;

/* Safe in a signal handler. False if the terminal is gone, and then there is nothing to do. */
static bool take_terminal(bool take)
{
    struct termios modes = earlier_modes;

    if (take) {
        modes.c_lflag &= ~(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
    }
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    return write(STDOUT_FILENO, take ? ENTER : LEAVE, (take ? sizeof ENTER : sizeof LEAVE) - 1) > 0;
}

/* Lets the signal do what it would have. Only a suspended program comes back from that. */
static void on_leaving_signal(int number)
{
    struct sigaction ours;
    int saved_errno = errno;

    take_terminal(false);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(number);
    sigaction(number, &ours, NULL);
    take_terminal(true);
    errno = saved_errno;
}

/* It is there only to interrupt the wait. */
static void on_resize(int number)
{
    (void)number;
}

bool fullscreen_is_possible(void)
{
    return terminal_takes_escapes(stdout);
}

void fullscreen_enter(void)
{
    struct sigaction leave = {.sa_handler = on_leaving_signal, .sa_flags = SA_NODEFER | SA_RESTART};

    has_keyboard = tcgetattr(STDIN_FILENO, &earlier_modes) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(leaving_signals); i++) {
        sigaction(leaving_signals[i], NULL, &earlier_actions[i]);
        if (earlier_actions[i].sa_handler != SIG_IGN)
            sigaction(leaving_signals[i], &leave, NULL);
    }
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = on_resize, .sa_flags = SA_RESTART}, NULL);
    take_terminal(true);
}

void fullscreen_leave(void)
{
    take_terminal(false);
    for (size_t i = 0; i < G_N_ELEMENTS(leaving_signals); i++)
        sigaction(leaving_signals[i], &earlier_actions[i], NULL);
}

struct fullscreen_size fullscreen_size(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct fullscreen_size){size.ws_col ? size.ws_col : 80, size.ws_row ? size.ws_row : 24};
}

void fullscreen_show(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GString) screen = g_string_new("\033[H");
    size_t height = fullscreen_size().lines;

    for (size_t i = 0; i < height && lines[i]; i++)
        g_string_append_printf(screen, "%s\033[K%s%s%s", i ? "\n" : "",
                               ink(stdout, *lines[i] == ' ' ? INK_PLAIN : INK_BOLD), lines[i],
                               ink(stdout, INK_PLAIN));
    printf("%s\033[J", screen->str);
    fflush(stdout);
}

bool fullscreen_wait(int64_t nanoseconds)
{
    struct pollfd keyboard = {has_keyboard ? STDIN_FILENO : -1, POLLIN, 0};
    char key = 0;

    if (poll(&keyboard, 1, (int)MIN(nanoseconds / 1000000, INT_MAX)) <= 0)
        return true;
    return read(STDIN_FILENO, &key, 1) == 1 && g_ascii_tolower(key) != 'q';
}
