/* The numbers of fields and enumerators are those of Parquet's parquet.thrift. */
#include "commands/export/parquet/writer.h"

#include <stdbool.h>
#include <string.h>
#include <zstd.h>

#include "commands/export/parquet/thrift.h"

#define MAGIC "PAR1"
#define CREATED_BY "cutrace version " CUTRACE_VERSION

enum {
    OPTIONAL = 1,
    CONVERTED_UTF8 = 0,
    CODEC_ZSTD = 6,
    ZSTD_LEVEL = 1,
};

enum encoding {
    PLAIN = 0,
    RLE = 3,
    DELTA_BINARY_PACKED = 5,
    RLE_DICTIONARY = 8,
};

enum page_type {
    DATA_PAGE = 0,
    DICTIONARY_PAGE = 2,
};

struct parquet {
    FILE *stream;
    int64_t offset;
    const struct parquet_column *columns;
    size_t column_count;

    union parquet_cell *cells; /* of the group being filled, column by column */
    size_t rows;

    GString *groups; /* the footer's RowGroup for each one written */
    size_t group_count;
    int64_t total_rows;

    GString *page, *dictionary, *packed;
    ZSTD_CCtx *zstd;
};

/* One column of one row group. */
struct chunk {
    const struct parquet_column *column;
    enum encoding encoding;
    int64_t offset, data_offset, raw_size;
    size_t defined;
    int64_t least, most;
};

static void write_bytes(struct parquet *file, const void *bytes, size_t size)
{
    file->offset += (int64_t)fwrite(bytes, 1, size, file->stream);
}

struct parquet *parquet_begin(FILE *stream, const struct parquet_column *columns)
{
    struct parquet *file = g_new(struct parquet, 1);

    *file = (struct parquet){
        .stream = stream,
        .columns = columns,
        .groups = g_string_new(NULL),
        .page = g_string_new(NULL),
        .dictionary = g_string_new(NULL),
        .packed = g_string_new(NULL),
        .zstd = ZSTD_createCCtx(),
    };
    while (columns[file->column_count].name)
        file->column_count++;
    file->cells = g_new(union parquet_cell, file->column_count * PARQUET_GROUP_ROWS);
    write_bytes(file, MAGIC, strlen(MAGIC));
    return file;
}

static void write_page(struct parquet *file, struct chunk *chunk, enum page_type type,
                       const GString *raw, size_t values)
{
    GString *packed = g_string_set_size(file->packed, ZSTD_compressBound(raw->len));
    size_t size =
        ZSTD_compressCCtx(file->zstd, packed->str, packed->len, raw->str, raw->len, ZSTD_LEVEL);
    g_autoptr(GString) bytes = g_string_new(NULL);
    struct thrift header = {.out = bytes};

    if (ZSTD_isError(size)) /* only for lack of memory, which ends any other allocation too */
        g_error("zstd: %s", ZSTD_getErrorName(size));
    thrift_i32(&header, 1, type);
    thrift_i32(&header, 2, (int64_t)raw->len);
    thrift_i32(&header, 3, (int64_t)size);

    struct thrift details = thrift_struct(&header, type == DATA_PAGE ? 5 : 7);
    thrift_i32(&details, 1, (int64_t)values);
    thrift_i32(&details, 2, type == DATA_PAGE ? chunk->encoding : PLAIN);
    if (type == DATA_PAGE) {
        thrift_i32(&details, 3, RLE); /* definition levels */
        thrift_i32(&details, 4, RLE); /* repetition levels */
    }
    thrift_end(&details);
    thrift_end(&header);

    write_bytes(file, bytes->str, bytes->len);
    write_bytes(file, packed->str, size);
    chunk->raw_size += (int64_t)(bytes->len + raw->len);
}

static void find_bounds(struct chunk *chunk, const union parquet_cell *cells)
{
    int64_t least = INT64_MAX, most = INT64_MIN;

    for (size_t i = 0; i < chunk->defined; i++) {
        least = MIN(least, cells[i].number);
        most = MAX(most, cells[i].number);
    }
    chunk->least = least;
    chunk->most = most;
}

static struct chunk write_chunk(struct parquet *file, size_t index)
{
    struct chunk chunk = {.column = &file->columns[index], .offset = file->offset};
    union parquet_cell *cells = file->cells + index * PARQUET_GROUP_ROWS;
    GString *page = g_string_truncate(file->page, 0);

    if (chunk.column->type == PARQUET_TEXT) {
        GString *dictionary = g_string_truncate(file->dictionary, 0);

        chunk.encoding = RLE_DICTIONARY;
        chunk.defined = encode_nulls(page, cells, file->rows, (union parquet_cell){.text = NULL});
        write_page(file, &chunk, DICTIONARY_PAGE, dictionary,
                   encode_texts(page, dictionary, cells, chunk.defined));
    } else {
        chunk.encoding = DELTA_BINARY_PACKED;
        chunk.defined = encode_nulls(page, cells, file->rows, (union parquet_cell){PARQUET_NULL});
        encode_numbers(page, cells, chunk.defined);
        find_bounds(&chunk, cells);
    }
    chunk.data_offset = file->offset;
    write_page(file, &chunk, DATA_PAGE, page, file->rows);
    return chunk;
}

/* With the bounds, a reader can skip the groups outside a query's times or steps. */
static void describe_values(struct thrift statistics, const struct chunk *chunk, size_t rows)
{
    thrift_i64(&statistics, 3, (int64_t)(rows - chunk->defined));
    if (chunk->column->type == PARQUET_NUMBER && chunk->defined) {
        thrift_bytes(&statistics, 5, &chunk->most, sizeof chunk->most);
        thrift_bytes(&statistics, 6, &chunk->least, sizeof chunk->least);
    }
    thrift_end(&statistics);
}

/* A ColumnChunk, for the one that was just written. */
static void describe_chunk(const struct parquet *file, const struct chunk *chunk)
{
    bool has_dictionary = chunk->encoding == RLE_DICTIONARY;
    GString *out = file->groups;
    struct thrift outer = {.out = out};

    thrift_i64(&outer, 2, chunk->offset);

    struct thrift metadata = thrift_struct(&outer, 3);
    thrift_i32(&metadata, 1, chunk->column->type);
    thrift_list(&metadata, 2, THRIFT_I32, 2 + has_dictionary);
    thrift_zigzag(out, RLE);
    thrift_zigzag(out, chunk->encoding);
    if (has_dictionary)
        thrift_zigzag(out, PLAIN);
    thrift_list(&metadata, 3, THRIFT_BYTES, 1);
    thrift_sized(out, chunk->column->name, strlen(chunk->column->name));
    thrift_i32(&metadata, 4, CODEC_ZSTD);
    thrift_i64(&metadata, 5, (int64_t)file->rows);
    thrift_i64(&metadata, 6, chunk->raw_size);
    thrift_i64(&metadata, 7, file->offset - chunk->offset);
    thrift_i64(&metadata, 9, chunk->data_offset);
    if (has_dictionary)
        thrift_i64(&metadata, 11, chunk->offset);
    describe_values(thrift_struct(&metadata, 12), chunk, file->rows);
    thrift_end(&metadata);
    thrift_end(&outer);
}

void parquet_flush(struct parquet *file)
{
    struct thrift group = {.out = file->groups};
    int64_t raw_size = 0;

    if (!file->rows)
        return;
    thrift_list(&group, 1, THRIFT_STRUCT, file->column_count);
    for (size_t i = 0; i < file->column_count; i++) {
        struct chunk chunk = write_chunk(file, i);

        describe_chunk(file, &chunk);
        raw_size += chunk.raw_size;
    }
    thrift_i64(&group, 2, raw_size);
    thrift_i64(&group, 3, (int64_t)file->rows);
    thrift_end(&group);

    file->group_count++;
    file->total_rows += (int64_t)file->rows;
    file->rows = 0;
}

void parquet_add(struct parquet *file, const union parquet_cell *row)
{
    union parquet_cell *cells = file->cells + file->rows;

    for (size_t i = 0, count = file->column_count; i < count; i++)
        cells[i * PARQUET_GROUP_ROWS] = row[i];
    if (++file->rows == PARQUET_GROUP_ROWS)
        parquet_flush(file);
}

static void describe_schema(const struct parquet *file, struct thrift *footer)
{
    struct thrift root = {.out = footer->out};

    thrift_list(footer, 2, THRIFT_STRUCT, 1 + file->column_count);
    thrift_bytes(&root, 4, "schema", strlen("schema"));
    thrift_i32(&root, 5, (int64_t)file->column_count);
    thrift_end(&root);
    for (const struct parquet_column *column = file->columns; column->name; column++) {
        struct thrift element = {.out = footer->out};

        thrift_i32(&element, 1, column->type);
        thrift_i32(&element, 3, OPTIONAL);
        thrift_bytes(&element, 4, column->name, strlen(column->name));
        if (column->type == PARQUET_TEXT)
            thrift_i32(&element, 6, CONVERTED_UTF8);
        thrift_end(&element);
    }
}

/* Readers trust the bounds only if told that each column has its type's usual order. */
static void describe_orders(const struct parquet *file, struct thrift *footer)
{
    thrift_list(footer, 7, THRIFT_STRUCT, file->column_count);
    for (size_t i = 0; i < file->column_count; i++) {
        struct thrift order = {.out = footer->out}, usual = thrift_struct(&order, 1);

        thrift_end(&usual);
        thrift_end(&order);
    }
}

static void write_footer(struct parquet *file)
{
    GString *out = g_string_truncate(file->page, 0);
    struct thrift footer = {.out = out};

    thrift_i32(&footer, 1, 1); /* the format's version */
    describe_schema(file, &footer);
    thrift_i64(&footer, 3, file->total_rows);
    thrift_list(&footer, 4, THRIFT_STRUCT, file->group_count);
    g_string_append_len(out, file->groups->str, (gssize)file->groups->len);
    thrift_bytes(&footer, 6, CREATED_BY, strlen(CREATED_BY));
    describe_orders(file, &footer);
    thrift_end(&footer);

    uint32_t size = out->len;
    write_bytes(file, out->str, size);
    write_bytes(file, &size, sizeof size);
    write_bytes(file, MAGIC, strlen(MAGIC));
}

void parquet_end(struct parquet *file)
{
    parquet_flush(file);
    write_footer(file);
    ZSTD_freeCCtx(file->zstd);
    g_string_free(file->groups, TRUE);
    g_string_free(file->page, TRUE);
    g_string_free(file->dictionary, TRUE);
    g_string_free(file->packed, TRUE);
    g_free(file->cells);
    g_free(file);
}
