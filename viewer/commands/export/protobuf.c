#include "commands/export/protobuf.h"

#include <string.h>

void proto_fixed64(GString *out, unsigned field, uint64_t value)
{
    value = GUINT64_TO_LE(value);
    proto_commit(out, mempcpy(proto_field(out, field, WIRE_FIXED64), &value, sizeof value));
}

void proto_text(GString *out, unsigned field, const char *text)
{
    proto_commit(out, proto_field(out, field, WIRE_SIZED));
    proto_varint(out, strlen(text));
    g_string_append(out, text);
}
