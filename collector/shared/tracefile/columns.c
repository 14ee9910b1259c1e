#include "columns.h"

#include <string.h>

#include "block.h"
#include "gcd.h"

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

struct column {
    const uint64_t *cells, *durations;
    size_t count;
};

static inline uint64_t residual_of(struct column column, size_t row, enum predictor predictor)
{
    uint64_t above = column.cells[row - 1];

    return column.cells[row] - (predictor == PREDICT_NOTHING ? 0
                                : predictor == PREDICT_PREVIOUS
                                    ? above
                                    : above + column.durations[row - 1]);
}

/* Estimates a predictor's cost from a sample: a residual met before is nearly free, because zstd
 * will find it again, and a new one costs its bits, less those that the base takes away. */
static unsigned estimate_bits(struct column column, enum predictor predictor)
{
    enum {
        SAMPLES = 128,
        MEMORY_BITS = 7
    };
    uint64_t seen[1 << MEMORY_BITS] = {0}, previous = 0;
    size_t first = column.count > SAMPLES ? (column.count - SAMPLES) / 2 + 1 : 1;
    uint64_t base = predictor == PREDICT_NOTHING ? column.cells[0] : 0;
    unsigned bits = 0;

    for (size_t row = first; row < MIN(column.count, first + SAMPLES); row++) {
        uint64_t residual = residual_of(column, row, predictor);
        uint64_t *slot = &seen[residual * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MEMORY_BITS)];
        bits += residual == previous ? 0
                : *slot == residual  ? 3
                                     : 4 + bit_length(zigzag(residual - base));
        previous = *slot = residual;
    }
    return bits;
}

static enum predictor choose_predictor(struct column column)
{
    enum predictor best = PREDICT_NOTHING,
                   end = column.durations ? PREDICTORS : PREDICT_PREVIOUS_END;
    /* Plain values recur further apart than the sample reaches, as a tensor's address does. */
    unsigned best_bits = estimate_bits(column, best) * 7 / 8;

    for (enum predictor predictor = PREDICT_PREVIOUS; predictor < end && best_bits; predictor++) {
        unsigned bits = estimate_bits(column, predictor);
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

/* Appends what comes before the column's planes. Nothing, if all its cells are zero. */
static void put_head(size_t number, const struct coding *coding, size_t plane_size, GByteArray *out)
{
    if (!coding->first && !coding->base && !coding->planes &&
        coding->predictor != PREDICT_PREVIOUS_END)
        return;

    g_autoptr(GByteArray) head = g_byte_array_new();
    put_varint(head, coding->predictor);
    put_varint(head, coding->planes);
    put_varint(head, zigzag(coding->first));
    put_varint(head, zigzag(coding->base));
    put_varint(head, coding->scale);

    put_varint(out, number);
    put_varint(out, head->len + coding->planes * plane_size);
    g_byte_array_append(out, head->data, head->len);
}

void column_encode_constant(size_t number, int64_t value, GByteArray *out)
{
    put_head(number, &(struct coding){PREDICT_NOTHING, .first = value, .base = value, .scale = 1},
             0, out);
}

void column_encode(size_t number, const int64_t *cells, const int64_t *durations, size_t count,
                   GByteArray *out, GArray *plane_starts)
{
    struct column column = {(const uint64_t *)cells, (const uint64_t *)durations, count};
    struct coding coding = {.first = cells[0], .predictor = choose_predictor(column)};
    uint64_t residuals[BLOCK_MAX_ROWS];
    size_t rest = count - 1;

    for (size_t i = 0; i < rest; i++)
        residuals[i] = residual_of(column, i + 1, coding.predictor);
    normalise(residuals, rest, &coding);
    put_head(number, &coding, rest, out);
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
