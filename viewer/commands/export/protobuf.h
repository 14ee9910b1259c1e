/* Encodes protocol buffers. Each function appends one field, by its number, to `out`. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Any integer, boolean or enumeration type but the sint and fixed ones. */
void proto_int(GString *out, unsigned field, int64_t value);
void proto_fixed64(GString *out, unsigned field, uint64_t value);
void proto_text(GString *out, unsigned field, const char *text);

/* What is appended between these two is a nested message, or a packed list of proto_varint(). */
size_t proto_begin(GString *out, unsigned field);
void proto_end(GString *out, size_t begun);
void proto_varint(GString *out, uint64_t value);
