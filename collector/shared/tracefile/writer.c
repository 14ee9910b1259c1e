#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include "columns.h"
#include "pending.h"

enum {
    SEGMENT_ROWS = 8 << 20,
    SEGMENT_DEFINITION_BYTES = 8 << 20,
    TEXT_BLOCK_BYTES = 1 << 20,
    /* A plane this long repays an entropy table of its own. */
    SEPARATE_PLANE_BYTES = 256,
};

struct writer {
    int fd;
    int error;
    uint64_t bytes_written;

    struct file_counts {
        size_t segments, blocks, definitions;
    } in_file;

    uint32_t segments_begun;
    uint32_t sequence;
    size_t segment_rows, restated_bytes;
    struct catalog *definitions; /* the segment's own: its ids are those in the file */
    struct catalog_copier *copier;
    size_t defined[DEFINITIONS_END]; /* the first id that is not written yet */
    struct pending_rows *pending[TABLES_END];

    ZSTD_CCtx *zstd;
    GByteArray *raw, *packed;
    GArray *plane_starts;
};

int trace_create(const char *directory, const char *stem, char **path, GError **error)
{
    for (unsigned attempt = 1;; attempt++) {
        g_autofree char *name =
            attempt == 1 ? g_strdup_printf("%s/%s" TRACE_SUFFIX, directory, stem)
                         : g_strdup_printf("%s/%s.%u" TRACE_SUFFIX, directory, stem, attempt);
        int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0) {
            *path = g_steal_pointer(&name);
            return fd;
        }
        if (errno != EEXIST) {
            g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot create %s: %s",
                        name, g_strerror(errno));
            return -1;
        }
    }
}

struct writer *writer_new(int level)
{
    struct writer *writer = g_new0(struct writer, 1);

    writer->zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
    writer->raw = g_byte_array_new();
    writer->packed = g_byte_array_new();
    writer->plane_starts = g_array_new(FALSE, FALSE, sizeof(guint));
    for (unsigned table = TABLE_STRING + 1; table < TABLES_END; table++)
        writer->pending[table] = schema_of(table) ? pending_new(table) : NULL;
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    for (unsigned table = 0; table < TABLES_END; table++)
        pending_free(writer->pending[table]);
    catalog_copier_free(writer->copier);
    catalog_free(writer->definitions);
    ZSTD_freeCCtx(writer->zstd);
    g_byte_array_unref(writer->raw);
    g_byte_array_unref(writer->packed);
    g_array_unref(writer->plane_starts);
    g_free(writer);
}

static void append_to_file(struct writer *writer, const uint8_t *bytes, size_t size)
{
    while (size && !writer->error) {
        ssize_t written = write(writer->fd, bytes, size);
        if (written < 0) {
            writer->error = errno == EINTR ? 0 : errno;
            continue;
        }
        bytes += written;
        size -= written;
        writer->bytes_written += written;
    }
}

/* Compresses `raw` into `out`, ending a zstd block where each plane starts. */
static bool pack(struct writer *writer, ZSTD_outBuffer *out)
{
    ZSTD_inBuffer in = {.src = writer->raw->data};

    ZSTD_CCtx_reset(writer->zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setPledgedSrcSize(writer->zstd, writer->raw->len);
    for (guint i = 0; i < writer->plane_starts->len; i++) {
        in.size = g_array_index(writer->plane_starts, guint, i);
        if (in.size - in.pos >= SEPARATE_PLANE_BYTES &&
            ZSTD_compressStream2(writer->zstd, out, &in, ZSTD_e_flush) != 0)
            return false;
    }
    in.size = writer->raw->len;
    return ZSTD_compressStream2(writer->zstd, out, &in, ZSTD_e_end) == 0;
}

/* Writes the columns gathered in `raw` as a block. */
static void write_block(struct writer *writer, struct block_header header)
{
    size_t room = ZSTD_compressBound(writer->raw->len) + 16 * (size_t)writer->plane_starts->len;
    g_byte_array_set_size(writer->packed, sizeof header + room);

    ZSTD_outBuffer out = {.dst = writer->packed->data + sizeof header, .size = room};
    if (!pack(writer, &out) && !writer->error)
        writer->error = ENOMEM;

    writer->in_file.blocks++;
    writer->in_file.definitions += table_is_definition(header.table) ? header.rows : 0;
    header.segment = writer->segments_begun - 1;
    header.sequence = writer->sequence++;
    header.raw_size = writer->raw->len;
    header.packed_size = out.pos;
    block_header_seal(&header);
    memcpy(writer->packed->data, &header, sizeof header);
    append_to_file(writer, writer->packed->data, sizeof header + out.pos);

    g_byte_array_set_size(writer->raw, 0);
    g_array_set_size(writer->plane_starts, 0);
}

static void write_rows(struct writer *writer, enum table table, uint32_t first_id)
{
    struct block_header header =
        pending_encode(writer->pending[table], writer->raw, writer->plane_starts);

    header.first_id = first_id;
    write_block(writer, header);
}

/* Writes up to `header.rows` strings, and returns how many. */
static size_t write_strings(struct writer *writer, struct block_header header)
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint32_t count = 0;

    while (count < header.rows && text->len < TEXT_BLOCK_BYTES) {
        g_string_append(text, catalog_text(writer->definitions, header.first_id + count++));
        g_string_append_c(text, '\0');
    }
    header.rows = count;
    column_encode_text(text->str, text->len, writer->raw);
    write_block(writer, header);
    return count;
}

static void write_new_definitions(struct writer *writer)
{
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++) {
        size_t *next = &writer->defined[table], end = catalog_size(writer->definitions, table);

        while (*next < end) {
            struct block_header header = {
                .table = table, .first_id = *next, .rows = MIN(end - *next, BLOCK_MAX_ROWS)};
            if (table == TABLE_STRING) {
                *next += write_strings(writer, header);
            } else {
                for (size_t row = 0; row < header.rows; row++)
                    pending_add(writer->pending[table],
                                catalog_row(writer->definitions, table, (int64_t)(*next)++), NULL);
                write_rows(writer, table, header.first_id);
            }
        }
    }
}

static void write_pending(struct writer *writer, enum table table)
{
    if (!writer->pending[table] || pending_is_empty(writer->pending[table]))
        return;
    write_new_definitions(writer);
    write_rows(writer, table, 0);
}

void writer_flush(struct writer *writer)
{
    for (unsigned table = TABLE_PROCESS; table < TABLES_END; table++)
        if (table != TABLE_END)
            write_pending(writer, table);
    write_pending(writer, TABLE_END);
}

void writer_begin_segment(struct writer *writer, int fd, const struct catalog *catalog)
{
    writer_flush(writer);
    catalog_copier_free(writer->copier);
    catalog_free(writer->definitions);

    if (fd != writer->fd)
        writer->in_file = (struct file_counts){0};
    writer->in_file.segments++;
    writer->fd = fd;
    writer->segments_begun++;
    writer->sequence = 0;
    writer->segment_rows = writer->restated_bytes = 0;
    writer->definitions = catalog_new(SIZE_MAX);
    writer->copier = catalog_copier_new(catalog, writer->definitions);
    for (enum table table = TABLE_STRING; table < DEFINITIONS_END; table++)
        writer->defined[table] = 1;
}

void writer_mark_restated(struct writer *writer)
{
    writer->restated_bytes = catalog_bytes(writer->definitions);
}

bool writer_segment_is_full(const struct writer *writer)
{
    return writer->segment_rows >= SEGMENT_ROWS ||
           catalog_bytes(writer->definitions) >= writer->restated_bytes + SEGMENT_DEFINITION_BYTES;
}

bool writer_file_is_full(const struct writer *writer)
{
    return writer->in_file.segments >= FILE_MAX_SEGMENTS / 4 ||
           writer->in_file.blocks >= FILE_MAX_BLOCKS / 4 ||
           writer->in_file.definitions >= FILE_MAX_DEFINITIONS / 4;
}

void writer_add(struct writer *writer, enum table table, const void *row)
{
    size_t count = pending_add(writer->pending[table], row, writer->copier);

    writer->segment_rows++;
    /* The process row goes out at once: no later block means anything without it. */
    if (count == BLOCK_MAX_ROWS || table == TABLE_PROCESS)
        write_pending(writer, table);
}

const struct catalog *writer_definitions(const struct writer *writer)
{
    return writer->definitions;
}

uint64_t writer_bytes_written(const struct writer *writer)
{
    return writer->bytes_written;
}

int writer_error(const struct writer *writer)
{
    return writer->error;
}
