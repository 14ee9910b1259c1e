/* Seeded: what is written is what is read, and damage costs only what it touches. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "tracefile/reader.h"
#include "tracefile/writer.h"

struct sample {
    int fd;
    off_t size;
    char path[32];
    struct catalog *catalog;
    GArray *rows; /* struct gpu_row; each one's index is its correlation */
};

static int64_t random_value(GRand *random, int bits)
{
    uint64_t value = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    return bits ? (int64_t)(value >> (64 - bits)) : 0;
}

static site_id random_site(GRand *random, struct catalog *catalog)
{
    struct site_row site = {0};

    for (int depth = g_rand_int_range(random, 0, 4); depth > 0; depth--) {
        struct frame_row frame = {.kind = FRAME_NATIVE, .offset = random_value(random, 2)};
        site.stack = catalog_push_frame(catalog, site.stack, &frame);
    }
    return catalog_intern(catalog, TABLE_SITE, &site);
}

static struct sample new_sample(void)
{
    struct sample sample = {.fd = memfd_create("trace", 0),
                            .catalog = catalog_new(SIZE_MAX),
                            .rows = g_array_new(FALSE, FALSE, sizeof(struct gpu_row))};

    g_snprintf(sample.path, sizeof sample.path, "/proc/self/fd/%d", sample.fd);
    return sample;
}

static struct sample write_sample(guint32 seed, int count, int rows_per_segment)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct sample sample = new_sample();
    struct writer *writer = writer_new(1);
    int64_t time = random_value(random, 59), scale = seed % 2 ? 1000 : 1;
    int bits = g_rand_int_range(random, 0, 24);

    for (int i = 0; i < count; i++) {
        char name[16];
        g_snprintf(name, sizeof name, "kernel%d", g_rand_int_range(random, 0, 20));
        struct gpu_row row = {.start = time + scale * random_value(random, (int)seed % 9),
                              .duration = scale * random_value(random, bits),
                              .stream = random_value(random, (int)seed % 3),
                              .name = catalog_string(sample.catalog, name, -1),
                              .bytes = random_value(random, 64),
                              .graph = -random_value(random, bits),
                              .correlation = i,
                              .site = random_site(random, sample.catalog)};
        time += row.duration;
        if (i % rows_per_segment == 0)
            writer_begin_segment(writer, sample.fd, sample.catalog);
        writer_add(writer, TABLE_GPU, &row);
        g_array_append_val(sample.rows, row);
    }
    writer_add(writer, TABLE_END, &(struct end_row){time, ENDING_EXIT});
    writer_flush(writer);
    assert_int_equal(writer_error(writer), 0);
    sample.size = (off_t)writer_bytes_written(writer);
    writer_free(writer);
    return sample;
}

static void sample_clear(struct sample *sample)
{
    close(sample->fd);
    catalog_free(sample->catalog);
    g_array_unref(sample->rows);
}

struct outcome {
    size_t exact_rows;
    bool whole, damaged;
};

/* Reads into the catalog that was written from, so equal rows have equal ids. */
static struct outcome read_sample(const struct sample *sample)
{
    static struct gpu_row rows[BLOCK_MAX_ROWS];
    struct trace_file *file = trace_file_open(sample->path, NULL);

    if (!file)
        return (struct outcome){0};

    struct decoder *decoder = decoder_new();
    struct outcome outcome = {.whole = file->whole, .damaged = file->damage};
    for (guint i = 0; i < file->blocks->len; i++) {
        const struct trace_block *block = &g_array_index(file->blocks, struct trace_block, i);
        outcome.damaged |= trace_load_definitions(file, block->segment, decoder, sample->catalog);
        if (table_is_definition(block->table))
            continue;
        bool sound = trace_read_block(file, block, decoder, rows);
        outcome.damaged |= !sound;
        for (size_t row = 0; sound && block->table == TABLE_GPU && row < block->rows; row++)
            outcome.exact_rows += !memcmp(
                &rows[row], &g_array_index(sample->rows, struct gpu_row, rows[row].correlation),
                sizeof *rows);
    }
    decoder_free(decoder);
    trace_file_close(file);
    return outcome;
}

static void every_row_is_read_as_written(void **state)
{
    static const int counts[] = {1, 2, 128, 129, 130, BLOCK_MAX_ROWS, BLOCK_MAX_ROWS + 1, 20000};

    (void)state;
    for (guint32 seed = 0; seed < 45; seed++) {
        int count = counts[seed % G_N_ELEMENTS(counts)];
        struct sample sample = write_sample(seed, count, 12000);
        struct outcome outcome = read_sample(&sample);
        assert_true(outcome.whole && !outcome.damaged);
        assert_int_equal(outcome.exact_rows, count);
        sample_clear(&sample);
    }
}

/* Each block has a different column that is constant but for one row, anywhere in it. */
static void column_that_changes_once_is_read_as_written(void **state)
{
    static const size_t changed_rows[] = {0, 1, 100, BLOCK_MAX_ROWS - 1};
    static const size_t changed_fields[] = {
        offsetof(struct gpu_row, start), offsetof(struct gpu_row, duration),
        offsetof(struct gpu_row, stream), offsetof(struct gpu_row, name),
        offsetof(struct gpu_row, graph)};
    struct sample sample = new_sample();
    struct writer *writer = writer_new(1);
    string_id other_name = catalog_string(sample.catalog, "other", -1);
    struct gpu_row usual = {.start = 5,
                            .duration = 5,
                            .stream = 5,
                            .name = catalog_string(sample.catalog, "usual", -1)};

    (void)state;
    writer_begin_segment(writer, sample.fd, sample.catalog);
    for (size_t i = 0;
         i < G_N_ELEMENTS(changed_rows) * G_N_ELEMENTS(changed_fields) * BLOCK_MAX_ROWS; i++) {
        size_t block = i / BLOCK_MAX_ROWS;
        struct gpu_row row = usual;

        row.correlation = (int64_t)i;
        if (i % BLOCK_MAX_ROWS == changed_rows[block % G_N_ELEMENTS(changed_rows)])
            G_STRUCT_MEMBER(int64_t, &row, changed_fields[block / G_N_ELEMENTS(changed_rows)]) =
                other_name;
        writer_add(writer, TABLE_GPU, &row);
        g_array_append_val(sample.rows, row);
    }
    assert_int_equal(read_sample(&sample).exact_rows, sample.rows->len);
    writer_free(writer);
    sample_clear(&sample);
}

static void trace_cut_at_any_byte_reads_to_its_last_whole_block(void **state)
{
    struct sample sample = write_sample(1, 60, 20);
    size_t expected = 60;

    (void)state;
    struct trace_file *intact = trace_file_open(sample.path, NULL);
    for (off_t size = sample.size - 1; size >= 0; size--) {
        for (guint i = 0; i < intact->blocks->len; i++) {
            const struct trace_block *block = &g_array_index(intact->blocks, struct trace_block, i);
            if (block->table == TABLE_GPU && block->offset + block->packed_size == (size_t)size + 1)
                expected -= block->rows;
        }
        assert_int_equal(ftruncate(sample.fd, size), 0);
        struct outcome outcome = read_sample(&sample);
        assert_false(outcome.whole);
        assert_int_equal(outcome.exact_rows, expected);
    }
    assert_int_equal(expected, 0);
    trace_file_close(intact);
    sample_clear(&sample);
}

static void flipped_bit_costs_at_most_its_segment_and_is_reported(void **state)
{
    struct sample sample = write_sample(2, 60, 20);

    (void)state;
    for (off_t at = 0; at < sample.size; at++) {
        uint8_t byte, flipped;
        assert_int_equal(pread(sample.fd, &byte, 1, at), 1);
        flipped = byte ^ 1 << at % 8;
        assert_int_equal(pwrite(sample.fd, &flipped, 1, at), 1);
        struct outcome outcome = read_sample(&sample);
        assert_in_range(outcome.exact_rows, 40, 60);
        assert_true(outcome.damaged || outcome.exact_rows == 60);
        assert_int_equal(pwrite(sample.fd, &byte, 1, at), 1);
    }
    sample_clear(&sample);
}

static void file_is_full_while_it_can_still_be_read(void **state)
{
    struct sample sample = write_sample(1, 1, 1);
    struct writer *writer = writer_new(1);
    size_t rows = 1;

    (void)state;
    for (; !writer_file_is_full(writer) && rows <= FILE_MAX_SEGMENTS; rows++) {
        writer_begin_segment(writer, sample.fd, sample.catalog);
        writer_add(writer, TABLE_GPU, sample.rows->data);
    }
    writer_begin_segment(writer, STDIN_FILENO, sample.catalog);
    assert_false(writer_file_is_full(writer));
    assert_int_equal(read_sample(&sample).exact_rows, rows);
    writer_free(writer);
    sample_clear(&sample);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_read_as_written),
        cmocka_unit_test(column_that_changes_once_is_read_as_written),
        cmocka_unit_test(trace_cut_at_any_byte_reads_to_its_last_whole_block),
        cmocka_unit_test(file_is_full_while_it_can_still_be_read),
        cmocka_unit_test(flipped_bit_costs_at_most_its_segment_and_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
