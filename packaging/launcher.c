/* bin/cutrace in a wheel, which cannot hold a link. A script would not do: Python and the shells
 * alter the variables and signals that the traced program is to inherit. */
#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char *self = realpath("/proc/self/exe", NULL), *path;

    (void)argc;
    if (!self || asprintf(&path, "%s/../" PRIVATE_DIR "/cutrace", dirname(self)) < 0)
        err(EXIT_FAILURE, "cannot find its own path in /proc");
    execv(path, argv);
    err(EXIT_FAILURE, "install the wheel again: cannot run %s", path);
}
