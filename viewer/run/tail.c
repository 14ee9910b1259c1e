#include "run/tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/private.h"
#include "tracefile/liveness.h"

/* What is known of one file. */
struct followed {
    struct trace_file *recent; /* its list of blocks, cut down; it has no descriptor */
    uint64_t listed_bytes;
    bool is_superseded; /* by the process's later files */
};

struct tail {
    int64_t period_ns;
    GHashTable *files, *earlier; /* struct followed by path: of this opening, and of the last */
};

static void followed_free(void *data)
{
    struct followed *followed = data;

    trace_file_close(followed->recent);
    g_free(followed);
}

struct tail *tail_new(int64_t period_ns)
{
    struct tail *tail = g_new0(struct tail, 1);

    tail->period_ns = period_ns;
    tail->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, followed_free);
    return tail;
}

void tail_free(struct tail *tail)
{
    g_hash_table_unref(tail->files);
    g_free(tail);
}

static void append_block(struct trace_file *file, struct trace_block block, uint32_t segment_number)
{
    GArray *segments = file->segments;

    if (!segments->len || file_segment_number(file, segments->len - 1) != segment_number) {
        struct trace_segment segment = {.number = segment_number, .first_block = file->blocks->len};
        g_array_append_val(segments, segment);
    }
    block.segment = segments->len - 1;
    g_array_append_val(file->blocks, block);
    g_array_index(segments, struct trace_segment, block.segment).block_count++;
}

static int64_t latest_time(const struct trace_file *file)
{
    int64_t latest = -TRACE_MAX_TIME;

    for (guint i = 0; i < file->blocks->len; i++)
        if (table_is_event(file_block(file, i)->table))
            latest = MAX(latest, file_block(file, i)->last_time);
    return latest;
}

/* The recent event blocks, with the definitions and facts of their segments. The last window stays
 * too, since a trace with none was recorded throughout. */
static struct trace_file *copy_recent(const struct trace_file *file, int64_t period_ns)
{
    int64_t since = latest_time(file) - period_ns;
    uint32_t first_segment = file->segments->len - 1;
    const struct trace_block *last_window = NULL;
    struct trace_file *copy = g_memdup2(file, sizeof *file);

    for (guint i = 0; i < file->blocks->len; i++) {
        const struct trace_block *block = file_block(file, i);
        if (table_is_event(block->table) && block->last_time >= since)
            first_segment = MIN(first_segment, block->segment);
        last_window = block->table == TABLE_WINDOW ? block : last_window;
    }

    copy->fd = -1;
    copy->path = g_strdup(file->path);
    copy->blocks = g_array_new(FALSE, FALSE, sizeof(struct trace_block));
    copy->segments = g_array_new(FALSE, FALSE, sizeof(struct trace_segment));
    for (guint i = 0; i < file->blocks->len; i++) {
        const struct trace_block *block = file_block(file, i);
        bool is_old = table_is_event(block->table) && block->last_time < since;
        if (block == last_window || (block->segment >= first_segment && !is_old))
            append_block(copy, *block, file_segment_number(file, block->segment));
    }
    return copy;
}

static uint64_t end_of_last_block(const struct trace_file *file)
{
    const struct trace_block *last = file_block(file, file->blocks->len - 1);

    return last->offset + last->packed_size;
}

static bool is_ordinary(const struct block_header *header)
{
    return block_header_is_sound(header) && header->version == TRACE_FORMAT_VERSION &&
           block_header_is_within_limits(header);
}

/* False if the file must be listed afresh, by the reader that knows what to make of damage. */
static bool list_new_blocks(struct followed *followed, int fd)
{
    struct trace_file *file = followed->recent;
    struct block_header header;
    struct stat status;

    file->live = trace_is_being_written(fd);
    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size < followed->listed_bytes)
        return false;
    while (pread(fd, &header, sizeof header, (off_t)followed->listed_bytes) == sizeof header) {
        uint64_t offset = followed->listed_bytes + sizeof header;

        if (!is_ordinary(&header))
            return false;
        if (offset + header.packed_size > (uint64_t)status.st_size)
            break;
        file->has_unknown_tables |= !schema_of(header.table);
        if (schema_of(header.table))
            append_block(file,
                         (struct trace_block){offset, header.first_time, header.last_time, 0,
                                              header.rows, header.first_id, header.raw_size,
                                              header.packed_size, header.table},
                         header.segment);
        followed->listed_bytes = offset + header.packed_size;
    }
    file->whole = file_block(file, file->blocks->len - 1)->table == TABLE_END &&
                  followed->listed_bytes == (uint64_t)status.st_size;
    return true;
}

static struct followed *resume(struct tail *tail, const char *path)
{
    struct followed *followed = NULL;
    char *key = NULL;

    g_hash_table_steal_extended(tail->earlier, path, (void **)&key, (void **)&followed);
    followed = followed ? followed : g_new0(struct followed, 1);
    g_hash_table_insert(tail->files, key ? key : g_strdup(path), followed);
    return followed;
}

struct trace_file *tail_open_file(struct tail *tail, const char *path, GError **error)
{
    struct followed *followed = resume(tail, path);

    if (followed->is_superseded)
        return NULL;
    if (followed->recent) {
        followed->recent->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (followed->recent->fd < 0 || !list_new_blocks(followed, followed->recent->fd))
            g_clear_pointer(&followed->recent, trace_file_close);
    }
    if (!followed->recent) {
        if (!(followed->recent = trace_file_open(path, error)))
            return NULL;
        followed->listed_bytes = end_of_last_block(followed->recent);
    }

    /* The descriptor goes to the run, so that a file which is deleted frees its space. */
    struct trace_file *listed = followed->recent, *file = copy_recent(listed, tail->period_ns);
    followed->recent = copy_recent(file, tail->period_ns);
    file->fd = listed->fd;
    listed->fd = -1;
    trace_file_close(listed);
    return file;
}

static void note_superseded(struct tail *tail, const struct process *process)
{
    for (guint i = 0; i + 1 < process->files->len; i++) {
        const struct trace_file *file = process->files->pdata[i];
        struct followed *followed = g_hash_table_lookup(tail->files, file->path);

        if (followed && latest_time(file) + process->shift < process->end - tail->period_ns) {
            followed->is_superseded = true;
            g_clear_pointer(&followed->recent, trace_file_close);
        }
    }
}

struct run *tail_open_run(struct tail *tail, char *const *paths, const struct selection *selection,
                          GError **error)
{
    struct selection recent = *selection;

    recent.tail = tail;
    tail->earlier = tail->files;
    tail->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, followed_free);

    struct run *run = run_open(paths, &recent, error);
    g_clear_pointer(&tail->earlier, g_hash_table_unref);
    for (guint i = 0; run && i < run->processes->len; i++)
        note_superseded(tail, run_process(run, i));
    return run;
}
