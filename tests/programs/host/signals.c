/* Prints each signal that it gets, and launches in between. SIGUSR2 makes it exit with 3; signals
 * named as arguments keep their default action. */
#include <signal.h>
#include <unistd.h>

#include "scenario.h"

int main(int argc, char **argv)
{
    sigset_t awaited;

    sigfillset(&awaited);
    for (int i = 1; i < argc; i++)
        sigdelset(&awaited, (int)number(argv[i]));
    sigprocmask(SIG_SETMASK, &awaited, NULL);
    launch(1);
    setlinebuf(stdout);
    printf("%d\n", getpid());
    for (int received = 0; received != SIGUSR2;) {
        if ((received = sigwaitinfo(&awaited, NULL)) < 0)
            continue;
        launch(100);
        printf("%d\n", received);
    }
    return 3;
}
