/* YAJL's generator formats each number with sprintf() and calls back for each token, which made it
 * nine tenths of an export. */
#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/terminal.h"

enum {
    BUFFER_BYTES = 960, /* so that malloc()'s fast path serves a writer for each event */
    NUMBER_BYTES = 24,
};

struct json {
    FILE *stream;
    enum json_style style;
    unsigned depth;
    bool is_first; /* in its object or array */
    size_t used;
    char buffer[BUFFER_BYTES];
};

struct json *json_new(FILE *stream, enum json_style style)
{
    struct json *json = g_new(struct json, 1);

    json->stream = stream;
    json->style = style;
    json->depth = json->used = 0;
    json->is_first = true;
    return json;
}

static void flush(struct json *json)
{
    fwrite_unlocked(json->buffer, 1, json->used, json->stream);
    json->used = 0;
}

void json_free(struct json *json)
{
    if (json && json->used)
        flush(json);
    g_free(json);
}

static inline void put_char(struct json *json, char c)
{
    if (G_UNLIKELY(json->used == BUFFER_BYTES))
        flush(json);
    json->buffer[json->used++] = c;
}

static inline void put_bytes(struct json *json, const char *bytes, size_t size)
{
    if (G_UNLIKELY(size > BUFFER_BYTES - json->used)) {
        flush(json);
        fwrite_unlocked(bytes, 1, size, json->stream);
        return;
    }
    memcpy(json->buffer + json->used, bytes, size);
    json->used += size;
}

static bool needs_escape(const struct json *json, gunichar c)
{
    if (c >= 0x7f)
        return c <= 0xffff && (terminal_is_unsafe(c) || c >= 0xfffe);
    return c < ' ' || (json->style == JSON_IN_SCRIPT && (c == '<' || c == '>' || c == '&'));
}

static void put_escaped(struct json *json, const char *text)
{
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        const char *known = strchr(special, *at);
        gunichar c = g_utf8_get_char(at);
        char code[sizeof "\\u0000"];

        if (known)
            put_bytes(json, (char[]){'\\', letters[known - special]}, 2);
        else if (needs_escape(json, c))
            put_bytes(json, code,
                      g_snprintf(code, sizeof code, c < ' ' ? "\\u%04X" : "\\u%04x", c));
        else
            put_bytes(json, at, g_utf8_next_char(at) - at);
    }
}

static inline void put_string(struct json *json, const char *text)
{
    /* By character: the first style in which it may need an escape. */
    static const uint8_t plain_below[256] = {
        [' ' ... '!'] = 3, ['#' ... '%'] = 3, ['&'] = 2,         ['\'' ... ';'] = 3, ['<'] = 2,
        ['='] = 3,         ['>'] = 2,         ['?' ... '['] = 3, [']' ... '~'] = 3};
    _Static_assert(JSON_IN_SCRIPT == 2, "it is the last style");
    uint8_t style = json->style;
    size_t plain = 0;

    while (style < plain_below[(uint8_t)text[plain]])
        plain++;
    put_char(json, '"');
    put_bytes(json, text, plain);
    if (G_UNLIKELY(text[plain]))
        put_escaped(json, text + plain);
    put_char(json, '"');
}

static void begin_line(struct json *json)
{
    put_char(json, '\n');
    for (unsigned i = 0; i < json->depth; i++)
        put_bytes(json, "  ", 2);
}

static void begin_value(struct json *json, const char *key)
{
    bool is_indented = json->style == JSON_INDENTED;

    if (!json->is_first)
        put_char(json, ',');
    json->is_first = false;
    if (is_indented && json->depth)
        begin_line(json);
    if (!key)
        return;
    put_string(json, key);
    put_char(json, ':');
    if (is_indented)
        put_char(json, ' ');
}

static inline void end_value(struct json *json)
{
    if (json->depth)
        return;
    if (json->style == JSON_INDENTED)
        put_char(json, '\n');
    flush(json);
}

static void put_value(struct json *json, const char *key, const char *bytes, size_t size)
{
    begin_value(json, key);
    put_bytes(json, bytes, size);
    end_value(json);
}

static void begin_nested(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    put_char(json, bracket);
    json->depth++;
    json->is_first = true;
}

static void end_nested(struct json *json, char bracket)
{
    json->depth--;
    if (json->style == JSON_INDENTED && json->is_first)
        put_char(json, '\n');
    if (json->style == JSON_INDENTED)
        begin_line(json);
    json->is_first = false;
    put_char(json, bracket);
    end_value(json);
}

void json_begin_object(struct json *json, const char *key)
{
    begin_nested(json, key, '{');
}

void json_end_object(struct json *json)
{
    end_nested(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    begin_nested(json, key, '[');
}

void json_end_array(struct json *json)
{
    end_nested(json, ']');
}

void json_text(struct json *json, const char *key, const char *text)
{
    if (!text) {
        json_null(json, key);
        return;
    }
    begin_value(json, key);
    put_string(json, text);
    end_value(json);
}

static inline void put_decimal(struct json *json, const char *key, int64_t value, unsigned places)
{
    char digits[NUMBER_BYTES], *end = digits + sizeof digits, *at = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    for (unsigned i = 0; i < places; i++, rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (places)
        *--at = '.';
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--at = '-';
    put_value(json, key, at, end - at);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    put_decimal(json, key, value, 0);
}

void json_thousandths(struct json *json, const char *key, int64_t value)
{
    put_decimal(json, key, value, 3);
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
    json_number(json, key, value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
    json_number(json, key, "null");
}

void json_number(struct json *json, const char *key, const char *digits)
{
    put_value(json, key, digits, strlen(digits));
}
