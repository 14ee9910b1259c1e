#include "output.h"

#include <errno.h>
#include <unistd.h>

#include "tracefile/liveness.h"

enum {
    PARTS = 8
};

struct finished_file {
    char *path;
    uint64_t bytes;
    int64_t ended;
};

struct output {
    char *stem, *path, *failure;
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

static bool create_file(struct collector *collector, struct output *output, GError **error)
{
    g_autofree char *stem = keeps_only_the_last(collector->options)
                                ? g_strdup_printf("%s.part%06u", output->stem, output->number++)
                                : g_strdup(output->stem);
    char *path;
    int fd = trace_create(collector->options->output, stem, &path, error);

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
    output->begun = collector->now;
    output->bytes_before = writer_bytes_written(collector->writer);
    g_strlcpy(collector->channel->path, path, sizeof collector->channel->path);
    return true;
}

struct output *output_open(struct collector *collector, GError **error)
{
    const char *directory = collector->options->output;
    struct output *output = g_new0(struct output, 1);
    g_autoptr(GError) cause = NULL;

    output->fd = -1;
    output->stem = name_stem(&collector->process);
    if (g_mkdir_with_parents(directory, 0700) != 0)
        g_set_error(&cause, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot create %s: %s",
                    directory, g_strerror(errno));
    else if (create_file(collector, output, &cause))
        return output;
    g_set_error(error, cause->domain, cause->code,
                "%s; record elsewhere with --output or CUTRACE_OUTPUT", cause->message);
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

static uint64_t file_bytes(const struct collector *collector)
{
    return writer_bytes_written(collector->writer) - collector->output->bytes_before;
}

void output_mark_restated(struct collector *collector)
{
    if (!collector->output->restated_bytes)
        collector->output->restated_bytes = file_bytes(collector);
}

bool output_needs_new_file(const struct collector *collector)
{
    const struct retention *keep = &collector->options->keep_last;
    const struct output *output = collector->output;

    if (writer_file_is_full(collector->writer))
        return true;
    if (keep->ns)
        return collector->now - output->begun >= keep->ns / PARTS;
    /* A file of little but restatement would be followed by another like it, for ever. */
    return keep->bytes &&
           file_bytes(collector) >= MAX((uint64_t)keep->bytes / PARTS, 2 * output->restated_bytes);
}

/* Room is left for the new file, and for the blocks by which it may overshoot. */
static bool oldest_is_surplus(const struct collector *collector)
{
    const struct retention *keep = &collector->options->keep_last;
    struct output *output = collector->output;
    const struct finished_file *oldest = g_queue_peek_head(&output->finished);

    if (!keeps_only_the_last(collector->options) || output->finished.length <= 1)
        return false;
    return keep->ns ? collector->now - oldest->ended > keep->ns
                    : output->finished_bytes > (uint64_t)keep->bytes / PARTS * (PARTS - 3);
}

void output_next_file(struct collector *collector)
{
    struct output *output = collector->output;
    struct finished_file *file = g_new(struct finished_file, 1);
    g_autoptr(GError) error = NULL;

    *file = (struct finished_file){g_strdup(output->path), file_bytes(collector), collector->now};
    g_queue_push_tail(&output->finished, file);
    output->finished_bytes += file->bytes;
    output->restated_bytes = 0;
    while (oldest_is_surplus(collector)) {
        file = g_queue_pop_head(&output->finished);
        unlink(file->path);
        output->finished_bytes -= file->bytes;
        finished_file_free(file);
    }
    if (!create_file(collector, output, &error) && !output->failure)
        output->failure = g_strdup(error->message);
}

void output_mark_program_ended(struct output *output)
{
    g_mutex_lock(&output->lock);
    output->program_ended = true;
    trace_mark_program_ended(output->fd);
    g_mutex_unlock(&output->lock);
}

const char *output_failure(struct collector *collector)
{
    struct output *output = collector->output;
    int error = writer_error(collector->writer);

    if (error && !output->failure)
        output->failure = g_strdup_printf("cannot write %s: %s. What it holds is readable; %s, or "
                                          "bound the trace with --keep-last",
                                          output->path, g_strerror(error),
                                          error == EFBIG ? "raise `ulimit -f`"
                                                         : "record elsewhere with --output");
    return output->failure;
}
