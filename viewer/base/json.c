#include "base/json.h"

#include <math.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "base/terminal.h"

struct json {
    yajl_gen generator;
    FILE *stream;
};

static bool needs_escape(gunichar c)
{
    return c <= 0xffff && (terminal_is_unsafe(c) || c >= 0xfffe);
}

/* What is escaped here can only occur within strings, whose characters YAJL never splits. */
static void print(void *data, const char *text, size_t length)
{
    struct json *json = data;
    const char *end = text + length;

    for (const char *at = text; at < end; at = g_utf8_next_char(at)) {
        if ((unsigned char)*at < 0x7f || !needs_escape(g_utf8_get_char(at)))
            continue;
        fwrite_unlocked(text, 1, at - text, json->stream);
        fprintf(json->stream, "\\u%04x", g_utf8_get_char(at));
        text = g_utf8_next_char(at);
    }
    fwrite_unlocked(text, 1, end - text, json->stream);
}

struct json *json_new(FILE *stream, enum json_style style)
{
    struct json *json = g_new(struct json, 1);

    *json = (struct json){yajl_gen_alloc(NULL), stream};
    yajl_gen_config(json->generator, yajl_gen_print_callback, print, json);
    yajl_gen_config(json->generator, yajl_gen_beautify, style == JSON_INDENTED);
    yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
    return json;
}

void json_free(struct json *json)
{
    if (!json)
        return;
    yajl_gen_free(json->generator);
    g_free(json);
}

static void put_string(struct json *json, const char *text)
{
    g_autofree char *repaired = NULL;

    if (!g_utf8_validate(text, -1, NULL))
        text = repaired = g_utf8_make_valid(text, -1);
    yajl_gen_string(json->generator, (const unsigned char *)text, strlen(text));
}

static yajl_gen after_key(struct json *json, const char *key)
{
    if (key)
        put_string(json, key);
    return json->generator;
}

void json_begin_object(struct json *json, const char *key)
{
    yajl_gen_map_open(after_key(json, key));
}

void json_end_object(struct json *json)
{
    yajl_gen_map_close(json->generator);
}

void json_begin_array(struct json *json, const char *key)
{
    yajl_gen_array_open(after_key(json, key));
}

void json_end_array(struct json *json)
{
    yajl_gen_array_close(json->generator);
}

void json_text(struct json *json, const char *key, const char *text)
{
    after_key(json, key);
    if (text)
        put_string(json, text);
    else
        json_null(json, NULL);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    yajl_gen_integer(after_key(json, key), value);
}

void json_real(struct json *json, const char *key, double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    if (isfinite(value))
        json_number(json, key, g_ascii_formatd(digits, sizeof digits, "%.15g", value));
    else
        json_null(json, key);
}

void json_bool(struct json *json, const char *key, bool value)
{
    yajl_gen_bool(after_key(json, key), value);
}

void json_null(struct json *json, const char *key)
{
    yajl_gen_null(after_key(json, key));
}

void json_number(struct json *json, const char *key, const char *digits)
{
    yajl_gen_number(after_key(json, key), digits, strlen(digits));
}
