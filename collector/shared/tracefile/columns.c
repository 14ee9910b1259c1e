#include "columns.h"

#include <string.h>

#include "block.h"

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
