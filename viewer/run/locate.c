/* From what the user named to open trace files. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "import/import.h"
#include "run/private.h"
#include "run/tail.h"
#include "tracefile/liveness.h"
#include "tracefile/writer.h"

struct locator {
    struct run *run;
    GPtrArray *files;
    GHashTable *seen; /* "device:inode" */
};

static bool is_trace_name(const char *path)
{
    return g_str_has_suffix(path, TRACE_SUFFIX);
}

static bool is_directory(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

static bool is_foreign_trace(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) && import_recognises(path);
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The entries that are `wanted`, sorted, for g_strfreev(). */
static char **list_directory(const char *directory, bool (*wanted)(const char *path),
                             GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, error);
    GPtrArray *paths = g_ptr_array_new();

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path =
            g_str_equal(directory, ".") ? g_strdup(name) : g_build_filename(directory, name, NULL);
        if (wanted(path))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    g_ptr_array_sort(paths, compare_paths);
    g_ptr_array_add(paths, NULL);
    return (char **)g_ptr_array_free(paths, FALSE);
}

/* When a trace in the directory was last written, or -1 if it has none. */
static int64_t last_written(const char *directory)
{
    g_auto(GStrv) paths = list_directory(directory, is_trace_name, NULL);
    int64_t latest = -1;
    struct stat status;

    for (char **path = paths; *path; path++)
        if (stat(*path, &status) == 0)
            latest = MAX(latest, MAX(status.st_mtim.tv_sec, 0) * G_USEC_PER_SEC +
                                     status.st_mtim.tv_nsec / 1000);
    return latest;
}

/* The directory itself or one of those in it; NULL if none holds traces. */
static char *newest_under(const char *directory)
{
    g_auto(GStrv) children = list_directory(directory, is_directory, NULL);
    int64_t latest = last_written(directory);
    const char *newest = latest < 0 ? NULL : directory;

    for (char **child = children; *child; child++) {
        int64_t written = last_written(*child);
        if (written > latest) {
            latest = written;
            newest = *child;
        }
    }
    return g_strdup(newest);
}

char *run_find_newest(GError **error)
{
    char *newest = newest_under(".");

    if (!newest) {
        g_autofree char *here = g_get_current_dir();
        g_set_error(error, RUN_ERROR, 0,
                    "no run in %s: name a trace, or make one with 'cutrace record -- ./app'", here);
    }
    return newest;
}

static bool add_own(struct locator *locator, const char *path, GError **error)
{
    g_autoptr(GError) failure = NULL;
    struct tail *tail = locator->run->tail;
    struct trace_file *file =
        tail ? tail_open_file(tail, path, &failure) : trace_file_open(path, &failure);

    if (!file && !failure)
        return true;
    if (file)
        g_ptr_array_add(locator->files, file);
    else if (g_error_matches(failure, TRACE_ERROR, TRACE_ERROR_FOREIGN))
        g_set_error(error, TRACE_ERROR, TRACE_ERROR_FOREIGN,
                    "%s is not a trace: name a run directory, a .cutrace file, a PyTorch JSON "
                    "trace or an Nsight Systems SQLite export",
                    path);
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    return file;
}

static bool add_foreign(struct locator *locator, const char *path, GError **error)
{
    g_autofree char *directory = g_dir_make_tmp("cutrace-import-XXXXXX", error);
    g_autoptr(GPtrArray) created = g_ptr_array_new_with_free_func(g_free);

    if (!directory) {
        g_prefix_error(error, "cannot convert %s (set TMPDIR to a writable directory): ", path);
        return false;
    }

    bool done = import_trace(path, directory, created, error);
    for (guint i = 0; i < created->len; i++) {
        done = done && add_own(locator, created->pdata[i], error);
        g_unlink(created->pdata[i]);
        if (done) {
            struct trace_file *file = locator->files->pdata[locator->files->len - 1];
            g_free(file->path);
            file->path = g_strdup(path);
        }
    }
    g_rmdir(directory);
    return done;
}

static bool add_file(struct locator *locator, const char *path, GError **error)
{
    struct stat status;

    if (stat(path, &status) == 0 &&
        !g_hash_table_add(locator->seen, g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev,
                                                         (uintmax_t)status.st_ino)))
        return true;
    return (is_foreign_trace(path) ? add_foreign : add_own)(locator, path, error);
}

/* Its collector has yet to write the first block. */
static bool is_being_begun(const char *path, const GError *failure)
{
    bool is_short = g_error_matches(failure, TRACE_ERROR, TRACE_ERROR_EMPTY) ||
                    g_error_matches(failure, TRACE_ERROR, TRACE_ERROR_DAMAGED);
    int fd = is_short ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    bool is_live = fd >= 0 && trace_is_being_written(fd);

    if (fd >= 0)
        close(fd);
    return is_live;
}

/* One bad file must not hide the other ranks, so it is an error only if there is no good one. */
static bool add_listed(struct locator *locator, char **paths, GError **error)
{
    g_autoptr(GError) first_failure = NULL;
    bool any = false;

    for (; *paths; paths++) {
        g_autoptr(GError) failure = NULL;
        if (add_file(locator, *paths, &failure)) {
            any = true;
            continue;
        }
        if (g_error_matches(failure, TRACE_ERROR, TRACE_ERROR_NEWER)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        /* A flight recorder may delete a file at any time; the segment numbers will show it. */
        bool was_deleted = g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_NOENT) &&
                           !g_file_test(*paths, G_FILE_TEST_IS_SYMLINK);
        if (is_being_begun(*paths, failure)) {
            locator->run->is_growing = true;
            warning_add(locator->run, &(struct warning){.is_loss = true, .text = STILL_RUNNING});
        } else if (!was_deleted) {
            warning_add(locator->run, &(struct warning){.is_loss = true,
                                                        .text = "a file was left out",
                                                        .detail = failure->message});
        }
        if (!first_failure)
            first_failure = g_steal_pointer(&failure);
    }
    if (!any)
        g_propagate_error(error, g_steal_pointer(&first_failure));
    return any;
}

/* A collector may go on in a new file at any time: while we wait for it, or while we open. */
static bool add_own_listed(struct locator *locator, const char *directory, char **first_seen,
                           GError **error)
{
    trace_await_collectors(first_seen);

    g_auto(GStrv) before = list_directory(directory, is_trace_name, NULL);
    bool done = add_listed(locator, before[0] ? before : first_seen, error);
    g_auto(GStrv) after = list_directory(directory, is_trace_name, NULL);

    locator->run->is_growing |=
        !g_strv_equal((const char *const *)before, (const char *const *)after);
    return done;
}

/* A directory's own traces or, if it has none, other profilers'. */
static char **list_traces(const char *directory, GError **error)
{
    g_auto(GStrv) own = list_directory(directory, is_trace_name, error);

    return own[0] ? g_steal_pointer(&own) : list_directory(directory, is_foreign_trace, NULL);
}

static bool add_directory(struct locator *locator, const char *directory, GError **error)
{
    g_autoptr(GError) unreadable = NULL;
    g_auto(GStrv) traces = list_traces(directory, &unreadable);

    if (unreadable) {
        g_propagate_error(error, g_steal_pointer(&unreadable));
        return false;
    }
    if (traces[0])
        return is_trace_name(traces[0]) ? add_own_listed(locator, directory, traces, error)
                                        : add_listed(locator, traces, error);

    g_autofree char *inner = newest_under(directory);
    if (inner)
        g_set_error(error, RUN_ERROR, 0, "%s holds runs, not traces: name one, such as %s",
                    directory, inner);
    else
        g_set_error(error, RUN_ERROR, 0,
                    "%s holds no traces: a program leaves one only if it makes CUDA or NVTX calls",
                    directory);
    return false;
}

static bool is_file(const char *path, const struct stat *file)
{
    struct stat status;

    return !stat(path, &status) && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool names_file(char *const *paths, const struct stat *file)
{
    for (; *paths; paths++) {
        g_auto(GStrv) listed = is_directory(*paths) ? list_traces(*paths, NULL) : NULL;
        for (char **path = listed; path && *path; path++)
            if (is_file(*path, file))
                return true;
        if (is_file(*paths, file))
            return true;
    }
    return false;
}

bool run_would_read(char *const *paths, const char *path)
{
    struct stat file;

    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return false;

    g_autofree char *newest = paths[0] ? NULL : newest_under(".");
    return names_file(newest ? (char *[]){newest, NULL} : paths, &file);
}

bool is_trace_file(const char *path)
{
    FILE *stream = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
    char start[64];
    size_t size = stream ? fread(start, 1, sizeof start, stream) : 0;

    if (stream)
        fclose(stream);
    return trace_has_signature(start, size);
}

/* Every file stays open, so that it can be read even after it is deleted. */
static void allow_many_files(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

GPtrArray *locate_files(struct run *run, char *const *paths, GError **error)
{
    g_autofree char *newest = paths[0] ? NULL : run_find_newest(error);
    char *const by_default[] = {newest, NULL};
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)trace_file_close);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct locator locator = {run, files, seen};

    if (!paths[0] && !newest)
        return NULL;
    if (newest)
        paths = by_default;
    run->name = paths[1]
                    ? g_strdup_printf("%s and %u more", paths[0], g_strv_length((char **)paths) - 1)
                    : g_strdup(paths[0]);

    allow_many_files();
    trace_await_collectors(paths);
    for (; *paths; paths++)
        if (!(is_directory(*paths) ? add_directory : add_file)(&locator, *paths, error))
            return NULL;
    if (!files->len) {
        g_set_error(error, RUN_ERROR, 0, "%s holds no events", run->name);
        return NULL;
    }
    return g_steal_pointer(&files);
}
