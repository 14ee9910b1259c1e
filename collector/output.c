#include "output.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracefile/liveness.h"

enum {
    PARTS = 8
};

#define ELSEWHERE "; record elsewhere with --output or CUTRACE_OUTPUT"

struct finished_file {
    char *path;
    uint64_t bytes;
    int64_t ended;
};

struct output {
    const struct process_info *process;
    const struct writer *writer;
    char *stem, *path, *failure;
    int late_error;
    GMutex lock; /* over these two */
    int fd;
    bool program_ended;

    unsigned number;
    int64_t begun;
    uint64_t bytes_before, restated_bytes;
    GQueue finished; /* oldest first */
    uint64_t finished_bytes;
};

static char *name_stem(const struct process_info *process)
{
    g_autofree char *rank = process->rank.rank < 0
                                ? g_strdup("")
                                : g_strdup_printf(".rank%" G_GINT64_FORMAT, process->rank.rank);
    char *stem = g_strdup_printf("%.64s.%.64s.%d%s", process->command, g_get_host_name(),
                                 process->pid, rank);

    g_strcanon(stem, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-+", '_');
    if (*stem == '.' || *stem == '-')
        *stem = '_';
    return stem;
}

static bool keeps_only_the_last(const struct options *options)
{
    return options->keep_last.bytes || options->keep_last.ns;
}

static bool create_file(struct output *output, int64_t now, GError **error)
{
    g_autofree char *stem = keeps_only_the_last(&output->process->options)
                                ? g_strdup_printf("%s.part%06u", output->stem, output->number++)
                                : g_strdup(output->stem);
    char *path;
    int fd = trace_create(output->process->options.output, stem, &path, error);

    if (fd < 0)
        return false;
    g_mutex_lock(&output->lock);
    trace_mark_live(fd);
    if (output->program_ended)
        trace_mark_program_ended(fd);
    if (output->fd >= 0)
        close(output->fd);
    output->fd = fd;
    g_mutex_unlock(&output->lock);

    g_free(output->path);
    output->path = path;
    output->begun = now;
    output->bytes_before = writer_bytes_written(output->writer);
    return true;
}

struct output *output_open(const struct process_info *process, const struct writer *writer,
                           int64_t now, GError **error)
{
    const char *directory = process->options.output;
    struct output *output = g_new0(struct output, 1);
    g_autoptr(GError) cause = NULL;

    output->process = process;
    output->writer = writer;
    output->fd = -1;
    output->stem = name_stem(process);
    if (g_mkdir_with_parents(directory, 0700) != 0)
        g_set_error(&cause, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot create %s: %s",
                    directory, g_strerror(errno));
    else if (create_file(output, now, &cause))
        return output;
    g_set_error(error, cause->domain, cause->code, "%s" ELSEWHERE, cause->message);
    output_close(output);
    return NULL;
}

static void finished_file_free(void *data)
{
    g_free(((struct finished_file *)data)->path);
    g_free(data);
}

void output_close(struct output *output)
{
    if (!output)
        return;
    if (output->fd >= 0)
        close(output->fd);
    g_queue_clear_full(&output->finished, finished_file_free);
    g_free(output->stem);
    g_free(output->path);
    g_free(output->failure);
    g_free(output);
}

int output_descriptor(const struct output *output)
{
    return output->fd;
}

const char *output_path(const struct output *output)
{
    return output->path;
}

static uint64_t file_bytes(const struct output *output)
{
    return writer_bytes_written(output->writer) - output->bytes_before;
}

void output_mark_restated(struct output *output)
{
    if (!output->restated_bytes)
        output->restated_bytes = file_bytes(output);
}

bool output_needs_new_file(const struct output *output, int64_t now)
{
    const struct retention *keep = &output->process->options.keep_last;
    if (writer_file_is_full(output->writer))
        return true;
    if (keep->ns)
        return now - output->begun >= keep->ns / PARTS;
    /* A file of little but restatement would be followed by another like it, for ever. */
    return keep->bytes &&
           file_bytes(output) >= MAX((uint64_t)keep->bytes / PARTS, 2 * output->restated_bytes);
}

/* Room is left for the new file, and for the blocks by which it may overshoot. */
static bool oldest_is_surplus(struct output *output, int64_t now)
{
    const struct retention *keep = &output->process->options.keep_last;
    const struct finished_file *oldest = g_queue_peek_head(&output->finished);

    if (!keeps_only_the_last(&output->process->options) || output->finished.length <= 1)
        return false;
    return keep->ns ? now - oldest->ended > keep->ns
                    : output->finished_bytes > (uint64_t)keep->bytes / PARTS * (PARTS - 3);
}

void output_next_file(struct output *output, int64_t now)
{
    struct finished_file *file = g_new(struct finished_file, 1);
    g_autoptr(GError) error = NULL;

    *file = (struct finished_file){g_strdup(output->path), file_bytes(output), now};
    g_queue_push_tail(&output->finished, file);
    output->finished_bytes += file->bytes;
    output->restated_bytes = 0;
    while (oldest_is_surplus(output, now)) {
        file = g_queue_pop_head(&output->finished);
        unlink(file->path);
        output->finished_bytes -= file->bytes;
        finished_file_free(file);
    }
    if (!output_failure(output) && !create_file(output, now, &error))
        output->failure = g_strdup_printf("%s" ELSEWHERE, error->message);
}

void output_mark_program_ended(struct output *output)
{
    g_mutex_lock(&output->lock);
    output->program_ended = true;
    trace_mark_program_ended(output->fd);
    g_mutex_unlock(&output->lock);
}

/* Making the directory again could get in the way of whatever removed it. */
void output_check_not_deleted(struct output *output)
{
    struct stat status;

    if (!output->failure && fstat(output->fd, &status) == 0 && status.st_nlink == 0)
        output->failure = g_strdup_printf("%s was deleted, with all that it held; record into a "
                                          "directory that the job leaves alone",
                                          output->path);
}

char *output_find_if_moved(const struct output *output)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", output->fd);
    struct stat ours, there;

    if (fstat(output->fd, &ours) != 0 ||
        (stat(output->path, &there) == 0 && there.st_ino == ours.st_ino))
        return NULL;
    return g_file_read_link(link, NULL);
}

/* NFS may report a full disk or quota only when a descriptor is closed. */
void output_check_written(struct output *output)
{
    int copy = dup(output->fd);

    if (copy >= 0 && close(copy) != 0 && errno != EINTR)
        output->late_error = errno;
}

const char *output_failure(struct output *output)
{
    int error = output->late_error ? output->late_error : writer_error(output->writer);

    if (error && !output->failure)
        output->failure = g_strdup_printf("cannot write %s: %s. What it holds is readable; %s, or "
                                          "bound the trace with --keep-last",
                                          output->path, g_strerror(error),
                                          error == EFBIG ? "raise `ulimit -f`"
                                                         : "record elsewhere with --output");
    return output->failure;
}
