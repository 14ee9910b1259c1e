/* Streams JSON. Every value takes a key, which is NULL inside an array and at the top. Any text may
 * be given: it is made valid UTF-8, and what could steer a terminal is escaped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum json_style {
    JSON_INDENTED,
    JSON_COMPACT,
    JSON_IN_SCRIPT, /* compact, and without any "<", so it can stand in HTML's or SVG's script */
};

struct json;

/* It keeps text back from the stream until the outermost value ends. */
struct json *json_new(FILE *stream, enum json_style style);

/* Write errors are left in the stream. */
void json_free(struct json *json);

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

void json_text(struct json *json, const char *key, const char *text); /* NULL is null */
void json_int(struct json *json, const char *key, int64_t value);
void json_thousandths(struct json *json, const char *key, int64_t value); /* 1500 is 1.500 */
void json_real(struct json *json, const char *key, double value);         /* null unless finite */
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

/* A number that the caller has formatted. */
void json_number(struct json *json, const char *key, const char *digits);
