/* Streams JSON. Every value takes a key, which is NULL inside an array and at the top. Any text may
 * be given: it is made valid UTF-8, and what could steer a terminal is escaped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum json_style {
    JSON_INDENTED,
    JSON_COMPACT,
};

struct json;

struct json *json_new(FILE *stream, enum json_style style);

/* Write errors are left in the stream. */
void json_free(struct json *json);

/* At most 127 deep. */
void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

void json_text(struct json *json, const char *key, const char *text); /* NULL is null */
void json_int(struct json *json, const char *key, int64_t value);
void json_real(struct json *json, const char *key, double value); /* null unless finite */
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

/* A number that the caller has formatted, such as microseconds with three exact decimals. */
void json_number(struct json *json, const char *key, const char *digits);
