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

static gssize encode(char *bytes, uint64_t value)
{
    gssize size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (char)(value | 0x80);
    bytes[size++] = (char)value;
    return size;
}

void proto_varint(GString *out, uint64_t value)
{
    char bytes[VARINT_MAX_BYTES];

    for (gssize i = 0, size = encode(bytes, value); i < size; i++)
        g_string_append_c(out, bytes[i]);
}

static void put_key(GString *out, unsigned field, enum wire_type type)
{
    proto_varint(out, field << 3 | type);
}

void proto_int(GString *out, unsigned field, int64_t value)
{
    put_key(out, field, WIRE_VARINT);
    proto_varint(out, value);
}

void proto_fixed64(GString *out, unsigned field, uint64_t value)
{
    value = GUINT64_TO_LE(value);
    put_key(out, field, WIRE_FIXED64);
    g_string_append_len(out, (const char *)&value, sizeof value);
}

void proto_text(GString *out, unsigned field, const char *text)
{
    put_key(out, field, WIRE_SIZED);
    proto_varint(out, strlen(text));
    g_string_append(out, text);
}

/* Most messages are short, so one byte is set aside for the size. */
size_t proto_begin(GString *out, unsigned field)
{
    put_key(out, field, WIRE_SIZED);
    g_string_append_c(out, 0);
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
