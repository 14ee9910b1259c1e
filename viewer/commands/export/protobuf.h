/* Encodes protocol buffers. Each function appends one field, by its number, to `out`.
 * The usual ones are inlined, which makes a field's tag a constant. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_SIZED
};

enum {
    VARINT_MAX_BYTES = 10
};

static inline gssize proto_encode(char *bytes, uint64_t value)
{
    gssize size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (char)(value | 0x80);
    bytes[size++] = (char)value;
    return size;
}

/* Room for `size` more bytes, which proto_commit() then takes in. */
static inline char *proto_reserve(GString *out, size_t size)
{
    size_t length = out->len;

    if (G_UNLIKELY(length + size >= out->allocated_len))
        g_string_truncate(g_string_set_size(out, length + size), length);
    return out->str + length;
}

static inline void proto_commit(GString *out, char *end)
{
    out->len = end - out->str;
    *end = '\0';
}

static inline char *proto_field(GString *out, unsigned field, enum wire_type type)
{
    char *at = proto_reserve(out, 2 * (size_t)VARINT_MAX_BYTES);

    return at + proto_encode(at, field << 3 | type);
}

static inline void proto_varint(GString *out, uint64_t value)
{
    char *at = proto_reserve(out, VARINT_MAX_BYTES);

    proto_commit(out, at + proto_encode(at, value));
}

/* Any integer, boolean or enumeration type but the sint and fixed ones. */
static inline void proto_int(GString *out, unsigned field, int64_t value)
{
    char *at = proto_field(out, field, WIRE_VARINT);

    proto_commit(out, at + proto_encode(at, value));
}

void proto_fixed64(GString *out, unsigned field, uint64_t value);
void proto_text(GString *out, unsigned field, const char *text);

/* What is appended between these two is a nested message, or a packed list of proto_varint().
 * Most messages are short, so one byte is set aside for the size. */
static inline size_t proto_begin(GString *out, unsigned field)
{
    proto_commit(out, proto_field(out, field, WIRE_SIZED) + 1);
    return out->len;
}

static inline void proto_end(GString *out, size_t begun)
{
    char size[VARINT_MAX_BYTES];
    gssize length = proto_encode(size, out->len - begun);

    out->str[begun - 1] = size[0];
    if (length > 1)
        g_string_insert_len(out, (gssize)begun, size + 1, length - 1);
}
