#include "commands/export/protobuf.h"

#include <string.h>

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_SIZED
};

enum {
    VARINT_MAX_BYTES = 10
};

static inline gssize encode(char *bytes, uint64_t value)
{
    gssize size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (char)(value | 0x80);
    bytes[size++] = (char)value;
    return size;
}

/* Room for `size` more bytes, which end_append() then takes in. */
static inline char *begin_append(GString *out, size_t size)
{
    size_t length = out->len;

    if (G_UNLIKELY(length + size >= out->allocated_len))
        g_string_truncate(g_string_set_size(out, length + size), length);
    return out->str + length;
}

static inline void end_append(GString *out, char *end)
{
    out->len = end - out->str;
    *end = '\0';
}

static inline char *begin_field(GString *out, unsigned field, enum wire_type type)
{
    char *at = begin_append(out, 2 * (size_t)VARINT_MAX_BYTES);

    return at + encode(at, field << 3 | type);
}

void proto_varint(GString *out, uint64_t value)
{
    char *at = begin_append(out, VARINT_MAX_BYTES);

    end_append(out, at + encode(at, value));
}

void proto_int(GString *out, unsigned field, int64_t value)
{
    char *at = begin_field(out, field, WIRE_VARINT);

    end_append(out, at + encode(at, value));
}

void proto_fixed64(GString *out, unsigned field, uint64_t value)
{
    value = GUINT64_TO_LE(value);
    end_append(out, mempcpy(begin_field(out, field, WIRE_FIXED64), &value, sizeof value));
}

void proto_text(GString *out, unsigned field, const char *text)
{
    end_append(out, begin_field(out, field, WIRE_SIZED));
    proto_varint(out, strlen(text));
    g_string_append(out, text);
}

/* Most messages are short, so one byte is set aside for the size. */
size_t proto_begin(GString *out, unsigned field)
{
    end_append(out, begin_field(out, field, WIRE_SIZED) + 1);
    return out->len;
}

void proto_end(GString *out, size_t begun)
{
    char size[VARINT_MAX_BYTES];
    gssize length = encode(size, out->len - begun);

    out->str[begun - 1] = size[0];
    if (length > 1)
        g_string_insert_len(out, (gssize)begun, size + 1, length - 1);
}
