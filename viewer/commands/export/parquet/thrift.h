/* Encodes Thrift's compact protocol, in which Parquet has its page headers and its footer. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum thrift_type {
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_BYTES = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
};

/* A struct being appended to `out`. Its fields come in order, and their ids rise by at most 15. */
struct thrift {
    GString *out;
    unsigned last_field;
};

void thrift_i32(struct thrift *parent, unsigned field, int64_t value);
void thrift_i64(struct thrift *parent, unsigned field, int64_t value);
void thrift_bytes(struct thrift *parent, unsigned field, const void *bytes, size_t size);
struct thrift thrift_struct(struct thrift *parent, unsigned field);
void thrift_end(struct thrift *finished);

/* The elements follow: each a struct thrift of its own, or one of the two below. */
void thrift_list(struct thrift *parent, unsigned field, enum thrift_type type, size_t count);
void thrift_zigzag(GString *out, int64_t value);
void thrift_sized(GString *out, const void *bytes, size_t size);
