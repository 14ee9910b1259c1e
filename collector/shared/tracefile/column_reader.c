#include "column_reader.h"

#include <string.h>

static uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

struct column_input {
    const uint8_t *at, *end;
    bool failed;
};

static uint64_t get_varint(struct column_input *in)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

static bool next_column(struct column_input *in, uint64_t *number, struct column_input *body)
{
    if (in->at == in->end)
        return false;
    *number = get_varint(in);

    uint64_t size = get_varint(in);
    in->failed |= size > (size_t)(in->end - in->at);
    if (in->failed)
        return false;
    *body = (struct column_input){.at = in->at, .end = in->at + size};
    in->at += size;
    return true;
}

static bool parse_column(struct column_input *body, size_t plane_size, bool has_next_column,
                         struct stored_column *out)
{
    uint64_t predictor = get_varint(body), planes = get_varint(body);

    out->coding.predictor = predictor;
    out->coding.planes = planes;
    out->coding.first = unzigzag(get_varint(body));
    out->coding.base = unzigzag(get_varint(body));
    out->coding.scale = get_varint(body);
    out->planes = body->at;
    return !body->failed && predictor < (has_next_column ? PREDICTORS : PREDICT_PREVIOUS_END) &&
           planes <= 8 && planes * plane_size == (size_t)(body->end - body->at);
}

bool column_reader_open(struct column_reader *reader, const uint8_t *data, size_t size,
                        size_t count, size_t width, const struct id_map *maps, column_set wanted)
{
    struct column_input in = {.at = data, .end = data + size}, body;
    uint64_t number;

    *reader = (struct column_reader){.width = width, .count = count};
    while (next_column(&in, &number, &body))
        if (number < width &&
            !parse_column(&body, count - 1, number + 1 < width, &reader->columns[number]))
            return false;
    for (number = 0; number < width; number++) {
        struct stored_column *column = &reader->columns[number];

        if (!column->planes || !(wanted >> number & 1))
            continue;
        reader->present |= 1U << number;
        if (column->coding.predictor == PREDICT_PREVIOUS_END)
            wanted |= 2U << number;
        if (maps)
            column->map = maps[number];
    }
    return !in.failed && count;
}

/* Reading is mostly these loops, so the compiler is made to copy them for each usual coding. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void join_planes(const uint8_t *restrict bytes, size_t plane_size, unsigned planes,
                             uint64_t *restrict residuals, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t residual = 0;

        for (unsigned plane = 0; plane < planes; plane++)
            residual |= (uint64_t)bytes[plane * plane_size + i] << 8 * plane;
        residuals[i] = residual;
    }
}

static void read_residuals(const uint8_t *bytes, size_t plane_size, unsigned planes,
                           uint64_t *residuals, size_t count)
{
    switch (planes) {
#define CASE(planes)                                              \
    case planes:                                                  \
        join_planes(bytes, plane_size, planes, residuals, count); \
        break;
        CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
    }
}

static inline uint64_t predict_from(const uint64_t *cell, enum predictor predictor)
{
    return predictor == PREDICT_NOTHING    ? 0
           : predictor == PREDICT_PREVIOUS ? cell[0]
                                           : cell[0] + cell[1];
}

SPECIALISED void fill_cells(struct stored_column *column, enum predictor predictor,
                            const uint64_t *residuals, uint64_t *cell, size_t count, size_t width)
{
    uint64_t prediction = predictor == PREDICT_NOTHING ? 0 : column->prediction;
    uint64_t base = column->coding.base, scale = column->coding.scale;

#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, cell += width) {
        *cell = prediction + (base + scale * residuals[i]);
        prediction = predict_from(cell, predictor);
    }
    column->prediction = prediction;
}

static void fill_constant(uint64_t value, uint64_t *cell, size_t count, size_t width)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, cell += width)
        *cell = value;
}

static void read_column(const struct column_reader *reader, struct stored_column *column,
                        uint64_t *cell, size_t count)
{
    const struct coding *coding = &column->coding;
    uint64_t residuals[TILE_ROWS];

    if (!reader->done) {
        *cell = coding->first;
        column->prediction = predict_from(cell, coding->predictor);
        return;
    }
    if (!coding->planes && coding->predictor == PREDICT_NOTHING) {
        fill_constant(coding->base, cell, count, reader->width);
        return;
    }
    read_residuals(column->planes + reader->done - 1, reader->count - 1, coding->planes, residuals,
                   count);
    if (coding->predictor == PREDICT_NOTHING)
        fill_cells(column, PREDICT_NOTHING, residuals, cell, count, reader->width);
    else if (coding->predictor == PREDICT_PREVIOUS)
        fill_cells(column, PREDICT_PREVIOUS, residuals, cell, count, reader->width);
    else
        fill_cells(column, PREDICT_PREVIOUS_END, residuals, cell, count, reader->width);
}

static void translate_column(struct id_map map, uint64_t *cell, size_t count, size_t width)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, cell += width)
        *cell = id_map_find(map, *cell);
}

size_t column_reader_next(struct column_reader *reader, int64_t *rows)
{
    /* The first row is stored apart, and so is a tile by itself. */
    size_t count = reader->done ? MIN(TILE_ROWS, reader->count - reader->done) : 1;
    size_t width = reader->width;
    uint64_t *cells = (uint64_t *)rows;

    if (!count)
        return 0;
    memset(cells, 0, count * width * sizeof *cells);
    /* Right to left, and ids last, since a predictor may need the next column as it was stored. */
    for (size_t number = width; number-- > 0;)
        if (reader->present >> number & 1)
            read_column(reader, &reader->columns[number], cells + number, count);
    for (size_t number = 0; number < width; number++)
        if (reader->columns[number].map.ids)
            translate_column(reader->columns[number].map, cells + number, count, width);
    reader->done += count;
    return count;
}

bool columns_find_text(const uint8_t *data, size_t size, const char **text, size_t *text_size)
{
    struct column_input in = {.at = data, .end = data + size}, body;
    uint64_t number;

    while (next_column(&in, &number, &body)) {
        if (number == 0) {
            *text = (const char *)body.at;
            *text_size = body.end - body.at;
            return *text_size && body.end[-1] == '\0';
        }
    }
    return false;
}
