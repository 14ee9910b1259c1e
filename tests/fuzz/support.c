#include <glib/gstdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "tracefile/reader.h"

uint8_t tape_byte(struct tape *tape)
{
    return tape_has_more(tape) ? *tape->at++ : 0;
}

uint64_t tape_varint(struct tape *tape)
{
    uint64_t value = 0;
    uint8_t byte = 0x80;

    for (unsigned shift = 0; shift < 64 && byte >= 0x80; shift += 7) {
        byte = tape_byte(tape);
        value |= (uint64_t)(byte & 0x7f) << shift;
    }
    return value;
}

int64_t tape_svarint(struct tape *tape)
{
    uint64_t value = tape_varint(tape);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

struct tape tape_field(struct tape *tape)
{
    uint64_t size = tape_varint(tape);
    const uint8_t *start = tape->at;

    tape->at += MIN(size, (uint64_t)(tape->end - start));
    return (struct tape){start, tape->at};
}

static char *scratch;

static void empty_scratch(void)
{
    g_autoptr(GDir) listing = g_dir_open(scratch, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(scratch, name, NULL);
        g_unlink(path);
    }
}

static void remove_scratch(void)
{
    empty_scratch();
    g_rmdir(scratch);
}

const char *scratch_begin(void)
{
    if (!scratch) {
        g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
        scratch = g_dir_make_tmp("cutrace-fuzz-XXXXXX", NULL);
        g_assert_nonnull(scratch);
        atexit(remove_scratch);
    }
    empty_scratch();
    return scratch;
}

char *scratch_write(const char *name, const void *bytes, size_t size)
{
    char *path = g_build_filename(scratch, name, NULL);

    if (!g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        g_error("cannot write %s", path);
    return path;
}

static bool blocks_all_read(struct trace_file *file)
{
    struct decoder *decoder = decoder_new();
    struct catalog *catalog = catalog_new(SIZE_MAX);
    size_t damaged = 0;

    for (guint i = 0; i < file->segments->len; i++)
        damaged += trace_load_definitions(file, i, decoder, catalog);
    for (guint i = 0; i < file->blocks->len; i++) {
        const struct trace_block *block = &g_array_index(file->blocks, struct trace_block, i);
        g_autofree void *rows = g_malloc_n(block->rows, row_size(block->table));
        if (!table_is_definition(block->table))
            damaged += !trace_read_block(file, block, decoder, rows);
    }
    catalog_free(catalog);
    decoder_free(decoder);
    return !damaged;
}

void require_sound_trace(const char *path)
{
    struct trace_file *file = trace_file_open(path, NULL);

    if (!file || !file->whole || file->damage || !blocks_all_read(file))
        g_error("we wrote %s, and cannot read all of it", path);
    trace_file_close(file);
}
