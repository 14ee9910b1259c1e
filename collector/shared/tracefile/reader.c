#include "reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "liveness.h"

enum {
    SYNC_SIZE = sizeof BLOCK_SYNC - 1
};

struct decoder {
    ZSTD_DCtx *zstd;
    GByteArray *packed, *raw;
};

bool trace_has_signature(const void *bytes, size_t size)
{
    return size >= SYNC_SIZE && memcmp(bytes, BLOCK_SYNC, SYNC_SIZE) == 0;
}

static bool read_at(int fd, void *into, size_t size, uint64_t offset)
{
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

/* The offset of the first sync marker from `offset` on, or `end`. */
static uint64_t find_sync(int fd, uint64_t offset, uint64_t end)
{
    char window[1 << 12];

    while (offset + SYNC_SIZE <= end) {
        size_t size = MIN(sizeof window, end - offset);
        if (!read_at(fd, window, size, offset))
            break;
        const char *found = memmem(window, size, BLOCK_SYNC, SYNC_SIZE);
        if (found)
            return offset + (found - window);
        offset += size - (SYNC_SIZE - 1);
    }
    return end;
}

/* `previous` is the header of the last sound block, if there was one. */
static void list_block(struct trace_file *file, const struct block_header *header,
                       const struct block_header *previous, uint64_t offset)
{
    if (!previous || header->segment != previous->segment ||
        header->sequence <= previous->sequence) {
        struct trace_segment segment = {.number = header->segment,
                                        .first_block = file->blocks->len};
        g_array_append_val(file->segments, segment);
    }
    if (!schema_of(header->table)) {
        file->has_unknown_tables = true;
        return;
    }

    struct trace_block block = {
        .offset = offset,
        .first_time = header->first_time,
        .last_time = header->last_time,
        .segment = file->segments->len - 1,
        .rows = header->rows,
        .first_id = header->first_id,
        .raw_size = header->raw_size,
        .packed_size = header->packed_size,
        .table = header->table,
    };
    g_array_append_val(file->blocks, block);
    g_array_index(file->segments, struct trace_segment, block.segment).block_count++;
}

static bool follows(const struct block_header *header, const struct block_header *previous)
{
    return header->sequence == 0 || (previous && header->segment == previous->segment &&
                                     header->sequence == previous->sequence + 1);
}

static bool can_be_held(const struct trace_file *file, uint64_t definitions, uint64_t offset,
                        GError **error)
{
    const char *excess = file->segments->len > FILE_MAX_SEGMENTS ? "65,536 segments"
                         : file->blocks->len > FILE_MAX_BLOCKS   ? "4,194,304 blocks"
                         : definitions > FILE_MAX_DEFINITIONS    ? "67,108,864 definitions"
                                                                 : NULL;
    if (excess)
        g_set_error(error, TRACE_ERROR, TRACE_ERROR_TOO_LARGE,
                    "%s has more than %s: record with --keep-last, or read it in parts, the first "
                    "from `head -c %" G_GUINT64_FORMAT " FILE >part.cutrace`",
                    file->path, excess, offset);
    return !excess;
}

static bool list_blocks(struct trace_file *file, uint64_t size, GError **error)
{
    /* A foreign file of any size is refused after this much. */
    enum {
        FIRST_BLOCK_WITHIN = 1 << 20
    };
    struct block_header header, last, *previous = NULL;
    uint64_t offset = 0, definitions = 0;
    bool skipped = false;

    while (offset + sizeof header <= size && read_at(file->fd, &header, sizeof header, offset)) {
        bool sound = block_header_is_sound(&header);
        if (sound && header.version > TRACE_FORMAT_VERSION) {
            g_set_error(error, TRACE_ERROR, TRACE_ERROR_NEWER,
                        "%s is in trace format version %u, and this cutrace reads up to version "
                        "%d: upgrade cutrace",
                        file->path, header.version, TRACE_FORMAT_VERSION);
            return false;
        }
        if (!sound || !block_header_is_within_limits(&header)) {
            uint64_t end = previous ? size : MIN(size, FIRST_BLOCK_WITHIN);
            offset = find_sync(file->fd, offset + 1, end);
            skipped = true;
            if (offset == end)
                break;
            continue;
        }
        if (header.packed_size > size - offset - sizeof header)
            break;
        file->damage += skipped || !follows(&header, previous);
        skipped = false;
        list_block(file, &header, previous, offset + sizeof header);
        definitions += table_is_definition(header.table) ? header.rows : 0;
        if (!can_be_held(file, definitions, offset, error))
            return false;
        offset += sizeof header + header.packed_size;
        last = header;
        previous = &last;
    }
    file->damage += skipped;
    file->whole = previous && previous->table == TABLE_END && offset == size && !skipped;
    return true;
}

static void explain_no_blocks(const struct trace_file *file, uint64_t size, GError **error)
{
    char start[SYNC_SIZE];
    size_t known = MIN(size, SYNC_SIZE);

    if (size == 0)
        g_set_error(error, TRACE_ERROR, TRACE_ERROR_EMPTY,
                    "%s is empty: nothing was written to it, so record again", file->path);
    else if (read_at(file->fd, start, known, 0) && memcmp(start, BLOCK_SYNC, known) == 0)
        g_set_error(error, TRACE_ERROR, TRACE_ERROR_DAMAGED,
                    "%s is cut short or damaged before its first whole block: copy or record it "
                    "again",
                    file->path);
    else
        g_set_error(error, TRACE_ERROR, TRACE_ERROR_FOREIGN,
                    "%s is not a cutrace trace: name a run directory or a .cutrace file",
                    file->path);
}

static bool open_and_list(struct trace_file *file, GError **error)
{
    struct stat status;

    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    file->live = file->fd >= 0 && trace_is_being_written(file->fd);
    if (file->fd < 0 || fstat(file->fd, &status) != 0) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot open %s: %s",
                    file->path, g_strerror(errno));
        return false;
    }
    if (!list_blocks(file, status.st_size, error))
        return false;
    if (!file->blocks->len)
        explain_no_blocks(file, status.st_size, error);
    return file->blocks->len;
}

struct trace_file *trace_file_open(const char *path, GError **error)
{
    struct trace_file *file = g_new0(struct trace_file, 1);

    file->path = g_strdup(path);
    file->blocks = g_array_new(FALSE, FALSE, sizeof(struct trace_block));
    file->segments = g_array_new(FALSE, FALSE, sizeof(struct trace_segment));
    if (open_and_list(file, error))
        return file;
    trace_file_close(file);
    return NULL;
}

struct trace_file *trace_file_copy(const struct trace_file *file, GError **error)
{
    int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

    if (fd < 0) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot read %s: %s",
                    file->path, g_strerror(errno));
        return NULL;
    }

    struct trace_file *copy = g_memdup2(file, sizeof *file);
    copy->fd = fd;
    copy->path = g_strdup(file->path);
    copy->blocks = g_array_ref(file->blocks);
    copy->segments = g_array_copy(file->segments);
    for (guint i = 0; i < copy->segments->len; i++) {
        struct trace_segment *segment = &g_array_index(copy->segments, struct trace_segment, i);
        memset(segment->ids, 0, sizeof segment->ids);
    }
    return copy;
}

void trace_file_close(struct trace_file *file)
{
    if (!file)
        return;
    for (guint i = 0; i < file->segments->len; i++)
        for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
            g_clear_pointer(&g_array_index(file->segments, struct trace_segment, i).ids[table],
                            g_array_unref);
    if (file->fd >= 0)
        close(file->fd);
    g_array_unref(file->segments);
    g_array_unref(file->blocks);
    g_free(file->path);
    g_free(file);
}

struct decoder *decoder_new(void)
{
    struct decoder *decoder = g_new(struct decoder, 1);

    *decoder = (struct decoder){ZSTD_createDCtx(), g_byte_array_sized_new(1 << 16),
                                g_byte_array_sized_new(1 << 16)};
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    ZSTD_freeDCtx(decoder->zstd);
    g_byte_array_unref(decoder->packed);
    g_byte_array_unref(decoder->raw);
    g_free(decoder);
}

static bool unpack(const struct trace_file *file, const struct trace_block *block,
                   struct decoder *decoder)
{
    GByteArray *packed = g_byte_array_set_size(decoder->packed, block->packed_size);
    GByteArray *raw = g_byte_array_set_size(decoder->raw, block->raw_size);

    return read_at(file->fd, packed->data, packed->len, block->offset) &&
           ZSTD_decompressDCtx(decoder->zstd, raw->data, raw->len, packed->data, packed->len) ==
               raw->len;
}

static struct id_map map_of(const struct trace_segment *segment, enum table table)
{
    static const uint32_t none;
    const GArray *ids = segment->ids[table];

    return ids ? (struct id_map){(const uint32_t *)ids->data, ids->len} : (struct id_map){&none, 1};
}

static bool load_strings(const struct trace_file *file, const struct trace_block *block,
                         struct decoder *decoder, struct catalog *catalog, GArray *ids)
{
    const char *text;
    size_t size;

    if (!unpack(file, block, decoder) ||
        !columns_find_text(decoder->raw->data, decoder->raw->len, &text, &size))
        return false;

    const char *end = text + size;
    for (uint32_t row = 0; row < block->rows; row++, text += strlen(text) + 1) {
        if (text == end)
            return false;
        uint32_t id = catalog_string(catalog, text, -1);
        g_array_append_val(ids, id);
    }
    return true;
}

static void open_columns(const struct trace_file *file, const struct trace_block *block,
                         struct decoder *decoder, const struct id_map *maps, column_set wanted,
                         struct block_reader *reader)
{
    reader->block = block;
    reader->is_damaged =
        !unpack(file, block, decoder) ||
        !column_reader_open(&reader->columns, decoder->raw->data, decoder->raw->len, block->rows,
                            schema_of(block->table)->columns, maps, wanted);
}

static bool read_all_rows(struct block_reader *reader, int64_t *rows)
{
    for (size_t count; (count = block_reader_next(reader, rows));)
        rows += count * reader->columns.width;
    return !reader->is_damaged;
}

static bool load_rows(const struct trace_file *file, const struct trace_block *block,
                      struct decoder *decoder, struct catalog *catalog,
                      struct trace_segment *segment)
{
    GArray *ids = segment->ids[block->table];
    const struct schema *schema = schema_of(block->table);
    g_autofree int64_t *rows = g_new(int64_t, (size_t)block->rows * schema->columns);
    struct block_reader reader;

    open_columns(file, block, decoder, NULL, ALL_COLUMNS, &reader);
    if (!read_all_rows(&reader, rows))
        return false;
    /* A row at a time, since each may refer to the one before it. */
    for (size_t i = 0; i < block->rows; i++) {
        int64_t *row = rows + i * schema->columns;
        for (const struct reference *ref = schema->references; ref->table; ref++)
            row[ref->column] = id_map_find(map_of(segment, ref->table), row[ref->column]);
        uint32_t id = catalog_intern(catalog, block->table, row);
        g_array_append_val(ids, id);
    }
    return true;
}

/* Makes way for a block's ids. They may skip as many as the blocks that were lost could hold. */
static bool skip_to_first_id(GArray *ids, const struct trace_block *block, size_t lost_blocks)
{
    if (block->first_id < ids->len || block->first_id - ids->len > lost_blocks * BLOCK_MAX_ROWS)
        return false;
    g_array_set_size(ids, block->first_id);
    return true;
}

/* Fills in the ids of `segment`, and returns the number of damaged blocks. */
static size_t load_segment(const struct trace_file *file, struct trace_segment *segment,
                           struct decoder *decoder, struct catalog *catalog)
{
    size_t damaged = 0;

    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
        segment->ids[table] = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint32_t)), 1);

    for (size_t i = 0; i < segment->block_count; i++) {
        const struct trace_block *block =
            &g_array_index(file->blocks, struct trace_block, segment->first_block + i);
        if (!table_is_definition(block->table))
            continue;

        GArray *ids = segment->ids[block->table];
        damaged +=
            !skip_to_first_id(ids, block, damaged || file->damage) ||
            !(block->table == TABLE_STRING ? load_strings(file, block, decoder, catalog, ids)
                                           : load_rows(file, block, decoder, catalog, segment));
    }
    return damaged;
}

size_t trace_load_definitions(struct trace_file *file, size_t index, struct decoder *decoder,
                              struct catalog *catalog)
{
    struct trace_segment *segment = &g_array_index(file->segments, struct trace_segment, index);

    return segment->ids[TABLE_STRING] ? 0 : load_segment(file, segment, decoder, catalog);
}

/* Whether each pair of a start and a duration, from `pair` down, lies within the block's times. If
 * one does not, one of the differences is negative. */
static bool all_lie_within(const struct trace_block *block, const int64_t *pair, size_t count,
                           size_t width)
{
    uint64_t first = block->first_time, last = block->last_time, signs = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++, pair += width) {
        uint64_t start = pair[0], duration = pair[1];
        signs |= (start - first) | (last - start) | duration | (last - start - duration);
    }
    return !(signs >> 63);
}

static bool launches_lie_within(const struct trace_block *block, const struct gpu_row *rows,
                                size_t count)
{
    if (all_lie_within(block, &rows->launch_start, count, sizeof *rows / sizeof(int64_t)))
        return true;
    for (const struct gpu_row *work = rows; work < rows + count; work++)
        if (work->launch_call && !all_lie_within(block, &work->launch_start, 1, 0))
            return false;
    return true;
}

size_t block_reader_next(struct block_reader *reader, void *rows)
{
    const struct trace_block *block = reader->block;
    size_t count = reader->is_damaged ? 0 : column_reader_next(&reader->columns, rows);

    if (count && table_is_event(block->table))
        reader->is_damaged =
            !all_lie_within(block, rows, count, reader->columns.width) ||
            (block->table == TABLE_GPU && !launches_lie_within(block, rows, count));
    return reader->is_damaged ? 0 : count;
}

column_set kind_and_flag_columns(enum table table)
{
    const struct known_values *known = &schema_of(table)->known;

    return (1U << known->kind_column | 1U << known->flags_column) & ~1U; /* 0 is for none */
}

/* A row is checked by these, so they are read whatever is wanted. */
static column_set checked_columns(enum table table)
{
    column_set launch = COLUMN_BIT(gpu, launch_call) | COLUMN_BIT(gpu, launch_start) |
                        COLUMN_BIT(gpu, launch_duration);

    return COLUMN_BIT(window, start) | COLUMN_BIT(window, duration) | kind_and_flag_columns(table) |
           (table == TABLE_GPU ? launch : 0);
}

static void open_in_segment(struct block_reader *reader, const struct trace_file *file,
                            const struct trace_block *block, const struct trace_segment *segment,
                            struct decoder *decoder, column_set wanted)
{
    struct id_map maps[SCHEMA_MAX_COLUMNS] = {0};

    for (const struct reference *ref = schema_of(block->table)->references; ref->table; ref++)
        maps[ref->column] = map_of(segment, ref->table);
    open_columns(file, block, decoder, maps, wanted | checked_columns(block->table), reader);
}

void block_reader_open(struct block_reader *reader, const struct trace_file *file,
                       const struct trace_block *block, struct decoder *decoder, column_set wanted)
{
    open_in_segment(reader, file, block,
                    &g_array_index(file->segments, struct trace_segment, block->segment), decoder,
                    wanted);
}

bool trace_read_block(const struct trace_file *file, const struct trace_block *block,
                      struct decoder *decoder, void *rows)
{
    struct block_reader reader;

    block_reader_open(&reader, file, block, decoder, ALL_COLUMNS);
    return read_all_rows(&reader, rows);
}

bool trace_peek_block(const struct trace_file *file, size_t index, struct decoder *decoder,
                      struct catalog *catalog, void *rows)
{
    const struct trace_block *block = &g_array_index(file->blocks, struct trace_block, index);
    size_t first = g_array_index(file->segments, struct trace_segment, block->segment).first_block;
    struct trace_segment preceding = {.first_block = first, .block_count = index - first};
    struct block_reader reader;

    load_segment(file, &preceding, decoder, catalog);
    open_in_segment(&reader, file, block, &preceding, decoder, ALL_COLUMNS);

    bool sound = read_all_rows(&reader, rows);
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
        g_array_unref(preceding.ids[table]);
    return sound;
}
