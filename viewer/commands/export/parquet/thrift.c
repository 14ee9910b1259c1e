#include "commands/export/parquet/thrift.h"

#include "commands/export/protobuf.h"

enum {
    LONG_LIST = 15
};

static void begin_field(struct thrift *parent, unsigned field, enum thrift_type type)
{
    g_string_append_c(parent->out, (char)((field - parent->last_field) << 4 | type));
    parent->last_field = field;
}

void thrift_zigzag(GString *out, int64_t value)
{
    proto_varint(out, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void thrift_sized(GString *out, const void *bytes, size_t size)
{
    proto_varint(out, size);
    g_string_append_len(out, bytes, (gssize)size);
}

void thrift_i32(struct thrift *parent, unsigned field, int64_t value)
{
    begin_field(parent, field, THRIFT_I32);
    thrift_zigzag(parent->out, value);
}

void thrift_i64(struct thrift *parent, unsigned field, int64_t value)
{
    begin_field(parent, field, THRIFT_I64);
    thrift_zigzag(parent->out, value);
}

void thrift_bytes(struct thrift *parent, unsigned field, const void *bytes, size_t size)
{
    begin_field(parent, field, THRIFT_BYTES);
    thrift_sized(parent->out, bytes, size);
}

struct thrift thrift_struct(struct thrift *parent, unsigned field)
{
    begin_field(parent, field, THRIFT_STRUCT);
    return (struct thrift){.out = parent->out};
}

void thrift_end(struct thrift *finished)
{
    g_string_append_c(finished->out, 0);
}

void thrift_list(struct thrift *parent, unsigned field, enum thrift_type type, size_t count)
{
    begin_field(parent, field, THRIFT_LIST);
    g_string_append_c(parent->out, (char)(MIN(count, LONG_LIST) << 4 | type));
    if (count >= LONG_LIST)
        proto_varint(parent->out, count);
}
