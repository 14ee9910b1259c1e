/* The trace reader, and every command behind it.
 *
 * Mutating a real file would only ever break its checksums. So an input describes a run, and this
 * packs it: three bytes for view_run(), then for each block a table number, a byte of `enum twist`
 * and a field. That holds the strings, or the rows' cells as svarints. */
#include <string.h>
#include <zstd.h>

#include "fuzz.h"
#include "tracefile/block.h"
#include "tracefile/columns.h"

enum twist {
    NEW_SEGMENT = 1 << 0,
    NEW_FILE = 1 << 1,
    RAW_COLUMNS = 1 << 2,  /* the field is a count of rows, then the frame's content */
    WRONG_HEADER = 1 << 3, /* two bytes follow: an offset in the header and what to add there */
    UNSEALED = 1 << 4,     /* the field goes into the file as it is */
};

enum {
    MAX_FILES = 4
};

struct packer {
    GByteArray *file;
    unsigned files;
    uint32_t segment, sequence, defined[DEFINITIONS_END];
};

static void encode_strings(struct tape field, struct block_header *header, GByteArray *content)
{
    column_encode_text((const char *)field.at, field.end - field.at, content);
    while (tape_has_more(&field))
        header->rows += tape_byte(&field) == '\0';
}

static void cover_time(struct block_header *header, int64_t start, int64_t duration)
{
    start = CLAMP(start, -TRACE_MAX_TIME, TRACE_MAX_TIME);
    header->first_time = MIN(header->first_time, start);
    header->last_time = MAX(header->last_time, start + CLAMP(duration, 0, 2 * TRACE_MAX_TIME));
}

static void cover_rows(struct block_header *header, const int64_t *row, size_t width)
{
    header->first_time = INT64_MAX;
    header->last_time = INT64_MIN;
    for (size_t i = 0; i < header->rows; i++, row += width) {
        const struct gpu_row *gpu = (const struct gpu_row *)row;
        cover_time(header, row[0], row[1]);
        if (header->table == TABLE_GPU && gpu->launch_call)
            cover_time(header, gpu->launch_start, gpu->launch_duration);
    }
}

static void encode_rows(struct tape field, struct block_header *header, GByteArray *content)
{
    static int64_t cells[BLOCK_MAX_ROWS * SCHEMA_MAX_COLUMNS];
    static int64_t columns[SCHEMA_MAX_COLUMNS][BLOCK_MAX_ROWS];
    size_t width = schema_of(header->table)->columns;
    bool is_event = table_is_event(header->table);
    g_autoptr(GArray) seams = g_array_new(FALSE, FALSE, sizeof(guint));

    do {
        for (size_t column = 0; column < width; column++)
            columns[column][header->rows] = cells[header->rows * width + column] =
                tape_svarint(&field);
    } while (++header->rows < BLOCK_MAX_ROWS && tape_has_more(&field));
    for (size_t column = 0; column < width; column++)
        column_encode(column, columns[column], is_event && column == 0 ? columns[1] : NULL,
                      header->rows, content, seams);
    if (is_event)
        cover_rows(header, cells, width);
}

static GByteArray *encode(struct tape field, enum twist twist, struct block_header *header)
{
    GByteArray *content = g_byte_array_new();

    if (twist & RAW_COLUMNS || !schema_of(header->table)) {
        header->rows = tape_varint(&field);
        header->last_time = TRACE_MAX_TIME;
        g_byte_array_append(content, field.at, field.end - field.at);
    } else {
        (header->table == TABLE_STRING ? encode_strings : encode_rows)(field, header, content);
    }
    return content;
}

static void add_block(struct packer *packer, uint8_t table, enum twist twist, struct tape field,
                      struct tape *tape)
{
    static ZSTD_CCtx *zstd;
    struct block_header header = {
        .table = table, .segment = packer->segment, .sequence = packer->sequence++};
    g_autoptr(GByteArray) content = encode(field, twist, &header);
    size_t room = ZSTD_compressBound(content->len);
    g_autofree uint8_t *frame = g_malloc(room);

    zstd = zstd ? zstd : ZSTD_createCCtx();
    size_t size = ZSTD_compressCCtx(zstd, frame, room, content->data, content->len, -5);
    header.raw_size = content->len;
    header.packed_size = size;
    if (table_is_definition(table)) {
        header.first_id = packer->defined[table] + 1;
        packer->defined[table] += header.rows;
    }
    if (twist & WRONG_HEADER) {
        uint8_t *victim = (uint8_t *)&header + tape_byte(tape) % sizeof header;
        *victim += tape_byte(tape);
    }
    block_header_seal(&header);
    g_byte_array_append(packer->file, (const uint8_t *)&header, sizeof header);
    g_byte_array_append(packer->file, frame, size);
}

static void end_file(struct packer *packer)
{
    g_autofree char *name = g_strdup_printf("%u.cutrace", packer->files++);

    g_free(scratch_write(name, packer->file->data, packer->file->len));
    g_byte_array_set_size(packer->file, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *directory = scratch_begin();
    g_autoptr(GByteArray) file = g_byte_array_sized_new(4096);
    struct packer packer = {.file = file};
    struct tape tape = {data, data + size};
    uint32_t choice = 0;

    for (int shift = 0; shift < 24; shift += 8)
        choice |= tape_byte(&tape) << shift;
    while (tape_has_more(&tape)) {
        uint8_t table = tape_byte(&tape), twist = tape_byte(&tape);
        struct tape field = tape_field(&tape);

        if (twist & NEW_FILE && packer.files + 1 < MAX_FILES)
            end_file(&packer);
        if (twist & (NEW_SEGMENT | NEW_FILE))
            packer = (struct packer){.file = file,
                                     .files = packer.files,
                                     .segment = twist & NEW_SEGMENT ? packer.segment + 1 : 0};
        if (twist & UNSEALED)
            g_byte_array_append(file, field.at, field.end - field.at);
        else
            add_block(&packer, table, twist, field, &tape);
    }
    end_file(&packer);
    view_run(directory, choice);
    return 0;
}
