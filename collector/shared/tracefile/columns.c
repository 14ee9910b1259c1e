#include "columns.h"

#include <string.h>

#include "block.h"

/* All arithmetic on values wraps, so any 64 bits survive the trip. */

enum predictor {
    PREDICT_NOTHING,
    PREDICT_PREVIOUS,
    PREDICT_PREVIOUS_END, /* the previous row's value, plus its value in the next column */
    PREDICTORS,
};

/* A row's value is its prediction + base + scale * (its bytes from the planes). */
struct coding {
    uint8_t predictor;
    uint8_t planes;
    uint64_t first; /* the first row's value, which has nothing to be predicted from */
    uint64_t base;
    uint64_t scale;
};

static void put_varint(GByteArray *out, uint64_t value)
{
    uint8_t bytes[10];
    guint size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = value | 0x80;
    bytes[size++] = value;
    g_byte_array_append(out, bytes, size);
}

static uint64_t zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

static unsigned bit_length(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static inline uint64_t residual_of(const uint64_t *cell, size_t width, enum predictor predictor)
{
    const uint64_t *above = cell - width;

    return *cell - (predictor == PREDICT_NOTHING    ? 0
                    : predictor == PREDICT_PREVIOUS ? above[0]
                                                    : above[0] + above[1]);
}

/* Estimates a predictor's cost from a sample: a residual met before is nearly free, because zstd
 * will find it again, and a new one costs its bits. */
static unsigned estimate_bits(const uint64_t *cells, size_t count, size_t width,
                              enum predictor predictor)
{
    enum {
        SAMPLES = 128,
        MEMORY_BITS = 7
    };
    uint64_t seen[1 << MEMORY_BITS] = {0}, previous = 0;
    size_t first = count > SAMPLES ? (count - SAMPLES) / 2 + 1 : 1;
    unsigned bits = 0;

    for (size_t row = first; row < MIN(count, first + SAMPLES); row++) {
        uint64_t residual = residual_of(&cells[row * width], width, predictor);
        uint64_t *slot = &seen[residual * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MEMORY_BITS)];
        bits += residual == previous ? 0 : *slot == residual ? 3 : 4 + bit_length(zigzag(residual));
        previous = *slot = residual;
    }
    return bits;
}

static enum predictor choose_predictor(const uint64_t *cells, size_t count, size_t width,
                                       bool precedes_duration)
{
    enum predictor best = PREDICT_NOTHING,
                   end = precedes_duration ? PREDICTORS : PREDICT_PREVIOUS_END;
    unsigned best_bits = estimate_bits(cells, count, width, best);

    for (enum predictor predictor = PREDICT_PREVIOUS; predictor < end && best_bits; predictor++) {
        unsigned bits = estimate_bits(cells, count, width, predictor);
        if (bits < best_bits) {
            best = predictor;
            best_bits = bits;
        }
    }
    return best;
}

/* Makes the residuals as small as a common base and scale allow, and completes the coding. */
static void normalise(uint64_t *residuals, size_t count, struct coding *coding)
{
    int64_t low = count ? (int64_t)residuals[0] : 0, high = low;
    uint64_t scale = 0;

    for (size_t i = 0; i < count; i++) {
        low = MIN(low, (int64_t)residuals[i]);
        high = MAX(high, (int64_t)residuals[i]);
    }
    coding->base = low;
    coding->scale = 1;
    if (low == high)
        return;

    for (size_t i = 0; i < count; i++)
        residuals[i] -= coding->base;
    for (size_t i = 0; i < count && scale != 1; i++)
        if (residuals[i] && residuals[i] != scale)
            scale = gcd(residuals[i], scale);
    if (scale > 1) {
        coding->scale = scale;
        for (size_t i = 0; i < count; i++)
            residuals[i] /= scale;
    }
    coding->planes = (bit_length(((uint64_t)high - coding->base) / coding->scale) + 7) / 8;
}

void column_encode(const int64_t *rows, size_t count, size_t width, size_t column,
                   bool precedes_duration, GByteArray *out, GArray *plane_starts)
{
    const uint64_t *cells = (const uint64_t *)rows + column;
    uint64_t residuals[BLOCK_MAX_ROWS];
    size_t rest = count - 1;
    struct coding coding = {
        .first = cells[0],
        .predictor = choose_predictor(cells, count, width, precedes_duration),
    };

    for (size_t i = 0; i < rest; i++)
        residuals[i] = residual_of(&cells[(i + 1) * width], width, coding.predictor);
    normalise(residuals, rest, &coding);
    if (!coding.first && !coding.base && !coding.planes && coding.predictor != PREDICT_PREVIOUS_END)
        return;

    g_autoptr(GByteArray) head = g_byte_array_new();
    put_varint(head, coding.predictor);
    put_varint(head, coding.planes);
    put_varint(head, zigzag(coding.first));
    put_varint(head, zigzag(coding.base));
    put_varint(head, coding.scale);

    put_varint(out, column);
    put_varint(out, head->len + coding.planes * rest);
    g_byte_array_append(out, head->data, head->len);
    for (unsigned plane = 0; plane < coding.planes; plane++) {
        guint plane_start = out->len;
        g_array_append_val(plane_starts, plane_start);
        uint8_t *bytes = g_byte_array_set_size(out, plane_start + rest)->data + plane_start;
        for (size_t i = 0; i < rest; i++)
            bytes[i] = residuals[i] >> 8 * plane;
    }
}

void column_encode_text(const char *text, size_t size, GByteArray *out)
{
    put_varint(out, 0);
    put_varint(out, size);
    g_byte_array_append(out, (const guint8 *)text, size);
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

struct decoded_column {
    struct coding coding;
    const uint8_t *planes; /* NULL if the column is absent */
};

static bool parse_column(struct column_input *body, size_t rest, bool has_next_column,
                         struct decoded_column *out)
{
    uint64_t predictor = get_varint(body), planes = get_varint(body);

    out->coding.predictor = predictor;
    out->coding.planes = planes;
    out->coding.first = unzigzag(get_varint(body));
    out->coding.base = unzigzag(get_varint(body));
    out->coding.scale = get_varint(body);
    out->planes = body->at;
    return !body->failed && predictor < (has_next_column ? PREDICTORS : PREDICT_PREVIOUS_END) &&
           planes <= 8 && planes * rest == (size_t)(body->end - body->at);
}

/* Rows are filled a tile at a time, so that all columns find them in the first-level cache. */
enum {
    TILE_ROWS = 128
};

#define SPECIALISED static inline __attribute__((always_inline))

/* Fills `count` cells of a column, from `cell` down. `bytes` is their place in the first plane. */
SPECIALISED void fill_cells(struct coding coding, const uint8_t *bytes, size_t plane_size,
                            uint64_t *cell, size_t count, size_t width)
{
    uint64_t value = *(cell - width);

#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, cell += width) {
        uint64_t residual = 0;

        for (unsigned plane = coding.planes; plane-- > 0;)
            residual = residual << 8 | bytes[plane * plane_size + i];
        if (coding.predictor == PREDICT_NOTHING)
            value = 0;
        else if (coding.predictor == PREDICT_PREVIOUS_END)
            value += (cell - width)[1];
        *cell = value += coding.base + coding.scale * residual;
    }
}

/* Reading is mostly this loop, so the compiler is made to copy it for each usual coding. */
SPECIALISED void fill_by_planes(struct coding coding, enum predictor predictor,
                                const uint8_t *bytes, size_t plane_size, uint64_t *cell,
                                size_t count, size_t width)
{
    coding.predictor = predictor;
    /* NOLINTBEGIN(bugprone-branch-clone) */
    if (coding.planes == 0)
        fill_cells(coding, bytes, plane_size, cell, count, width);
    else if (coding.planes == 1)
        fill_cells(coding, bytes, plane_size, cell, count, width);
    else if (coding.planes == 2)
        fill_cells(coding, bytes, plane_size, cell, count, width);
    else if (coding.planes == 3)
        fill_cells(coding, bytes, plane_size, cell, count, width);
    else
        fill_cells(coding, bytes, plane_size, cell, count, width);
    /* NOLINTEND(bugprone-branch-clone) */
}

static void decode_tile(const struct decoded_column *column, size_t plane_size, size_t offset,
                        uint64_t *cell, size_t count, size_t width)
{
    const struct coding coding = column->coding;
    const uint8_t *bytes = column->planes + offset;

    if (coding.predictor == PREDICT_NOTHING)
        fill_by_planes(coding, PREDICT_NOTHING, bytes, plane_size, cell, count, width);
    else if (coding.predictor == PREDICT_PREVIOUS)
        fill_by_planes(coding, PREDICT_PREVIOUS, bytes, plane_size, cell, count, width);
    else
        fill_by_planes(coding, PREDICT_PREVIOUS_END, bytes, plane_size, cell, count, width);
}

static void translate_rows(const struct decoded_column *columns, const struct id_map *maps,
                           uint64_t *row, size_t count, size_t width)
{
    for (size_t column = 0; maps && column < width; column++) {
        const struct id_map map = maps[column];
        uint64_t *cell = row + column;

        if (!columns[column].planes || !map.ids)
            continue;
#pragma GCC unroll 8
        for (size_t i = 0; i < count; i++, cell += width)
            *cell = id_map_find(map, *cell);
    }
}

bool columns_decode(const uint8_t *data, size_t size, int64_t *rows, size_t count, size_t width,
                    const struct id_map *maps)
{
    struct decoded_column columns[SCHEMA_MAX_COLUMNS] = {0};
    struct column_input in = {.at = data, .end = data + size}, body;
    uint64_t number, *cells = (uint64_t *)rows;
    size_t rest = count - 1;

    while (next_column(&in, &number, &body))
        if (number < width && !parse_column(&body, rest, number + 1 < width, &columns[number]))
            return false;
    if (in.failed || count == 0)
        return false;

    for (size_t column = 0; column < width; column++)
        cells[column] = columns[column].coding.first;
    for (size_t offset = 0; offset < rest; offset += TILE_ROWS) {
        size_t tile = MIN(TILE_ROWS, rest - offset);
        uint64_t *row = cells + (offset + 1) * width;

        memset(row, 0, tile * width * sizeof *row);
        /* Right to left, since a predictor may need the next column. */
        for (size_t column = width; column-- > 0;)
            if (columns[column].planes)
                decode_tile(&columns[column], rest, offset, row + column, tile, width);
        /* One row behind, since the next tile is predicted from the last row as it was stored. */
        translate_rows(columns, maps, row - width, tile, width);
    }
    translate_rows(columns, maps, cells + rest * width, 1, width);
    return true;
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
