#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

/* The paths of unfinished files. It changes only while the fatal signals are blocked. */
static GSList *unfinished;

static void remove_unfinished_and_die(int number)
{
    for (const GSList *link = unfinished; link; link = link->next)
        unlink(link->data);
    raise(number);
}

static void set_unfinished(char *path, bool is_unfinished)
{
    struct sigaction cleanup = {.sa_handler = remove_unfinished_and_die, .sa_flags = SA_RESETHAND};
    struct sigaction current;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    unfinished =
        is_unfinished ? g_slist_prepend(unfinished, path) : g_slist_remove(unfinished, path);
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        if (sigaction(fatal_signals[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &cleanup, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool fail(const char *path, GError **error)
{
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot write %s: %s", path,
                g_strerror(errno));
    return false;
}

/* The temporary file is beside the real one, behind any symbolic link, so that it can be renamed.
 */
static FILE *open_temporary(struct outfile *file, mode_t mode)
{
    char *real = realpath(file->path, NULL);
    file->target = g_strdup(real ? real : file->path);
    free(real);

    g_autofree char *directory = g_path_get_dirname(file->target);
    g_autofree char *temporary = g_build_filename(directory, ".cutrace-XXXXXX", NULL);

    /* Listed before it exists, so that no signal can come between: its name is made in place. */
    set_unfinished(temporary, true);
    int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, (int)mode);
    if (fd < 0) {
        set_unfinished(temporary, false);
        return NULL;
    }
    file->temporary = g_steal_pointer(&temporary);
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then an error like any other */
    return fdopen(fd, "w");
}

struct outfile *outfile_open(const char *path, GError **error)
{
    g_autoptr(Outfile) file = g_new0(struct outfile, 1);
    struct stat status;

    file->path = g_strdup(path ? path : "-");
    if (g_str_equal(file->path, "-") || g_str_equal(file->path, "/dev/stdout"))
        file->stream = stdout;
    else if (stat(file->path, &status) != 0)
        file->stream = open_temporary(file, 0666);
    else if (S_ISREG(status.st_mode) && !g_str_has_prefix(file->path, "/dev/fd/") &&
             !g_str_has_prefix(file->path, "/proc/") && !g_str_equal(file->path, "/dev/stderr"))
        file->stream = open_temporary(file, status.st_mode & 0777);
    else
        file->stream = fopen(file->path, "we");
    return file->stream || fail(file->path, error) ? g_steal_pointer(&file) : NULL;
}

static void forget_temporary(struct outfile *file)
{
    set_unfinished(file->temporary, false);
    g_clear_pointer(&file->temporary, g_free);
}

bool outfile_commit(struct outfile *file, GError **error)
{
    bool is_stdout = file->stream == stdout;

    if (fflush(file->stream) != 0 || ferror(file->stream))
        return fail(is_stdout ? "to standard output" : file->path, error);
    if (is_stdout)
        return true;
    if (fclose(g_steal_pointer(&file->stream)) != 0 ||
        (file->temporary && rename(file->temporary, file->target) != 0))
        return fail(file->path, error);
    if (file->temporary)
        forget_temporary(file);
    return true;
}

void outfile_free(struct outfile *file)
{
    if (!file)
        return;
    if (file->stream && file->stream != stdout)
        fclose(file->stream);
    if (file->temporary) {
        unlink(file->temporary);
        forget_temporary(file);
    }
    g_free(file->target);
    g_free(file->path);
    g_free(file);
}
