#include "commands/export/parquet/encodings.h"

#include <stdbool.h>
#include <string.h>

#include "commands/export/parquet/thrift.h"
#include "commands/export/protobuf.h"

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN && sizeof(char *) == sizeof(int64_t));

enum {
    DELTA_BLOCK = 128,
    MINIBLOCKS = 4,
    MINIBLOCK = DELTA_BLOCK / MINIBLOCKS,
    PACKED_GROUP = 8,
    RECENT_BITS = 11,
};

size_t encode_nulls(GString *out, union parquet_cell *cells, size_t count, union parquet_cell null)
{
    size_t length_at = out->len, kept = 0;

    g_string_set_size(out, length_at + sizeof(uint32_t));
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool is_defined = cells[first].number != null.number;

        while (end < count && (cells[end].number != null.number) == is_defined)
            end++;
        proto_varint(out, (end - first) << 1);
        g_string_append_c(out, (char)is_defined);
        if (is_defined && kept < first)
            memmove(cells + kept, cells + first, (end - first) * sizeof *cells);
        kept += is_defined ? end - first : 0;
    }

    uint32_t length = out->len - length_at - sizeof length;
    memcpy(out->str + length_at, &length, sizeof length);
    return kept;
}

/* Of the `count` cells after the first. The arithmetic wraps, as the format says. */
static void encode_delta_block(GString *out, const union parquet_cell *cells, size_t count)
{
    int64_t deltas[DELTA_BLOCK], least = INT64_MAX, most = INT64_MIN;
    size_t width = 0, padded = (count + MINIBLOCK - 1) / MINIBLOCK * MINIBLOCK;

    /* Most columns hardly change, and memcmp() finds that far sooner than the loop does. */
    if (memcmp(cells, cells + 1, count * sizeof *cells) == 0) {
        thrift_zigzag(out, 0);
        g_string_append_len(out, (const char[MINIBLOCKS]){0}, MINIBLOCKS);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        deltas[i] = (int64_t)((uint64_t)cells[i + 1].number - (uint64_t)cells[i].number);
        least = MIN(least, deltas[i]);
        most = MAX(most, deltas[i]);
    }
    for (uint64_t spread = (uint64_t)most - (uint64_t)least; spread; spread >>= 8)
        width++;
    thrift_zigzag(out, least);
    for (size_t i = 0; i < MINIBLOCKS; i++)
        g_string_append_c(out, (char)(i * MINIBLOCK < count ? 8 * width : 0));
    if (!width)
        return;

    char packed[sizeof deltas] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t excess = (uint64_t)deltas[i] - (uint64_t)least;
        memcpy(packed + i * width, &excess, sizeof excess);
    }
    g_string_append_len(out, packed, (gssize)(padded * width));
}

void encode_numbers(GString *out, const union parquet_cell *cells, size_t count)
{
    proto_varint(out, DELTA_BLOCK);
    proto_varint(out, MINIBLOCKS);
    proto_varint(out, count);
    thrift_zigzag(out, count ? cells[0].number : 0);
    for (size_t i = 0; i + 1 < count; i += DELTA_BLOCK)
        encode_delta_block(out, cells + i, MIN(count - 1 - i, DELTA_BLOCK));
}

static uint16_t dictionary_index(GHashTable *indices, GString *dictionary, const char *text)
{
    void *index;

    if (!g_hash_table_lookup_extended(indices, text, NULL, &index)) {
        g_autofree char *valid = g_utf8_make_valid(text, -1); /* or readers refuse the file */
        uint32_t length = strlen(valid);

        g_string_append_len(dictionary, (const char *)&length, sizeof length);
        g_string_append_len(dictionary, valid, length);
        index = GUINT_TO_POINTER(g_hash_table_size(indices));
        g_hash_table_insert(indices, (void *)text, index);
    }
    return GPOINTER_TO_UINT(index);
}

size_t encode_texts(GString *out, GString *dictionary, const union parquet_cell *cells,
                    size_t count)
{
    g_autoptr(GHashTable) indices = g_hash_table_new(NULL, NULL);
    size_t groups = (count + PACKED_GROUP - 1) / PACKED_GROUP;
    g_autofree uint16_t *packed = g_new0(uint16_t, groups * PACKED_GROUP);
    struct recent {
        const char *text;
        uint16_t index;
    } recent[1 << RECENT_BITS] = {0};

    for (size_t i = 0; i < count; i++) {
        const char *text = cells[i].text;
        struct recent *slot =
            &recent[(uintptr_t)text * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS)];

        if (slot->text != text)
            *slot = (struct recent){text, dictionary_index(indices, dictionary, text)};
        packed[i] = slot->index;
    }
    g_string_append_c(out, 8 * sizeof *packed);
    if (count) {
        proto_varint(out, groups << 1 | 1);
        g_string_append_len(out, (char *)packed, (gssize)(groups * PACKED_GROUP * sizeof *packed));
    }
    return g_hash_table_size(indices);
}
