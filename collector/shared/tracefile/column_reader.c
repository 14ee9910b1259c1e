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

/* Says whether all rows have one value, and if so codes that in the plainest way. */
static bool simplify_constant(struct coding *coding)
{
    if (!coding->planes && !coding->base && coding->predictor == PREDICT_PREVIOUS)
        *coding = (struct coding){PREDICT_NOTHING, .first = coding->first, .base = coding->first};
    return !coding->planes && coding->predictor == PREDICT_NOTHING && coding->base == coding->first;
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
        if (!simplify_constant(&column->coding))
            reader->varying |= 1U << number;
        if (column->coding.predictor == PREDICT_PREVIOUS_END)
            wanted |= 2U << number;
        if (maps)
            column->map = maps[number];
    }
    return !in.failed && count;
}

/* Reading is mostly the loops below, so the compiler is made to copy them for each coding. */
#define SPECIALISED static inline __attribute__((always_inline))

union residuals {
    uint8_t bytes[TILE_ROWS * sizeof(uint64_t)];
    uint32_t narrow[TILE_ROWS];
    uint64_t wide[TILE_ROWS];
};

/* Makes little-endian numbers of `size` bytes. In this form it becomes a few vector shuffles. */
SPECIALISED void interleave(const uint8_t *const *planes, uint8_t *restrict out, size_t size,
                            size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t plane = 0; plane < size; plane++)
            out[i * size + plane] = planes[plane][i];
}

static void join_planes(const uint8_t *bytes, size_t plane_size, unsigned plane_count,
                        union residuals *out, size_t count)
{
    static const uint8_t zeros[TILE_ROWS];
    const uint8_t *planes[sizeof *out->wide];

    for (unsigned i = 0; i < G_N_ELEMENTS(planes); i++)
        planes[i] = i < plane_count ? bytes + i * plane_size : zeros;
    if (plane_count > sizeof *out->narrow)
        interleave(planes, out->bytes, sizeof *out->wide, count);
    else
        interleave(planes, out->bytes, sizeof *out->narrow, count);
}

/* One column of a tile. */
struct cells {
    uint64_t *first;
    size_t count, stride;
};

static inline uint64_t predict(enum predictor predictor, uint64_t value, const uint64_t *cell)
{
    return predictor == PREDICT_NOTHING    ? 0
           : predictor == PREDICT_PREVIOUS ? value
                                           : value + cell[1];
}

static inline uint64_t translate(struct id_map map, uint64_t value)
{
    return map.ids ? id_map_find(map, value) : value;
}

SPECIALISED void fill_cells(struct stored_column *column, enum predictor predictor, bool is_wide,
                            struct id_map map, const union residuals *residuals, struct cells cells)
{
    uint64_t prediction = predictor == PREDICT_NOTHING ? 0 : column->prediction;
    uint64_t base = column->coding.base, scale = column->coding.scale, *cell = cells.first;

#pragma GCC unroll 8
    for (size_t i = 0; i < cells.count; i++, cell += cells.stride) {
        uint64_t step = base + scale * (is_wide ? residuals->wide[i] : residuals->narrow[i]);
        uint64_t value = prediction + step;

        *cell = translate(map, value);
        prediction = predict(predictor, value, cell);
    }
    column->prediction = prediction;
}

SPECIALISED void fill_as_predicted(struct stored_column *column, bool is_wide, struct id_map map,
                                   const union residuals *residuals, struct cells cells)
{
    if (column->coding.predictor == PREDICT_NOTHING)
        fill_cells(column, PREDICT_NOTHING, is_wide, map, residuals, cells);
    else if (column->coding.predictor == PREDICT_PREVIOUS)
        fill_cells(column, PREDICT_PREVIOUS, is_wide, map, residuals, cells);
    else
        fill_cells(column, PREDICT_PREVIOUS_END, is_wide, map, residuals, cells);
}

static void fill_constant(uint64_t value, struct cells cells)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < cells.count; i++)
        cells.first[i * cells.stride] = value;
}

static void read_column(struct column_reader *reader, size_t number, struct id_map map,
                        struct cells cells)
{
    struct stored_column *column = &reader->columns[number];
    const struct coding *coding = &column->coding;
    union residuals residuals;

    if (!reader->done || !(reader->varying >> number & 1)) {
        fill_constant(translate(map, coding->first), cells);
        column->prediction = predict(coding->predictor, coding->first, cells.first);
        return;
    }
    join_planes(column->planes + reader->done - 1, reader->count - 1, coding->planes, &residuals,
                cells.count);
    if (coding->planes > sizeof *residuals.narrow)
        fill_as_predicted(column, true, map, &residuals, cells);
    else if (map.ids)
        fill_as_predicted(column, false, map, &residuals, cells);
    else
        fill_as_predicted(column, false, (struct id_map){0}, &residuals, cells);
}

/* Then its ids must stay as they were stored until that other column has been read. */
static bool predicts_another(const struct column_reader *reader, size_t number)
{
    return number && reader->columns[number - 1].coding.predictor == PREDICT_PREVIOUS_END;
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
    for (size_t number = width; number-- > 0;)
        if (reader->present >> number & 1)
            read_column(reader, number,
                        predicts_another(reader, number) ? (struct id_map){0}
                                                         : reader->columns[number].map,
                        (struct cells){cells + number, count, width});
    for (size_t number = 0; number < width; number++)
        if (reader->columns[number].map.ids && predicts_another(reader, number))
            for (size_t i = number; i < count * width; i += width)
                cells[i] = id_map_find(reader->columns[number].map, cells[i]);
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
