#include "kineto_json.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

#include "base/progress.h"
#include "capture.h"
#include "kineto_repair.h"
#include "unpacker.h"

#define JSON_MAX_DEPTH 64
#define JSON_MAX_TOKEN_MIB 4

struct parser {
    record_handler *handler;
    void *data;
    struct progress progress;
    struct kineto_record root, element; /* the element is an event or a device */

    enum kineto_place places[JSON_MAX_DEPTH + 1];
    unsigned depth;
    enum kineto_field field; /* that the next value is for */
    bool progressed;         /* a token has ended in this chunk */

    /* While in a field that is an array, which is kept as JSON text. */
    yajl_gen array;
    unsigned array_depth;
};

static enum kineto_place current_place(const struct parser *parser)
{
    return parser->places[parser->depth];
}

static void set_field(struct parser *parser, const void *text, size_t length)
{
    enum kineto_place place = current_place(parser);
    bool of_root = place == PLACE_ROOT || place == PLACE_DISTRIBUTED;

    record_set(of_root ? &parser->root : &parser->element, parser->field, text, length);
}

/* Whether the token belongs to an array that is being kept. One too long to store is dropped. */
static bool is_for_array(struct parser *parser)
{
    const unsigned char *text;
    size_t length;

    parser->progressed = true;
    if (!parser->array_depth)
        return false;
    yajl_gen_get_buf(parser->array, &text, &length);
    if (length < TRACE_MAX_TEXT)
        return true;
    parser->array_depth = 0;
    parser->field = FIELD_NONE;
    return false;
}

static int on_null(void *data)
{
    struct parser *parser = data;

    if (is_for_array(parser))
        yajl_gen_null(parser->array);
    return true;
}

static int on_boolean(void *data, int value)
{
    struct parser *parser = data;

    if (is_for_array(parser))
        yajl_gen_bool(parser->array, value);
    return true;
}

static int on_number(void *data, const char *text, size_t length)
{
    struct parser *parser = data;

    if (is_for_array(parser))
        yajl_gen_number(parser->array, text, length);
    else if (parser->field)
        set_field(parser, text, length);
    return true;
}

static int on_string(void *data, const unsigned char *text, size_t length)
{
    struct parser *parser = data;

    if (is_for_array(parser))
        yajl_gen_string(parser->array, text, length);
    else if (parser->field)
        set_field(parser, text, length);
    return true;
}

static int on_key(void *data, const unsigned char *text, size_t length)
{
    struct parser *parser = data;

    if (is_for_array(parser))
        yajl_gen_string(parser->array, text, length);
    else
        parser->field = field_for_key(current_place(parser), text, length);
    return true;
}

static bool enter(struct parser *parser, enum kineto_place place)
{
    if (parser->depth == JSON_MAX_DEPTH)
        return false;
    parser->places[++parser->depth] = place;
    if (!parser->array_depth)
        parser->field = FIELD_NONE;
    return true;
}

static enum kineto_place place_of_object(const struct parser *parser)
{
    switch (current_place(parser)) {
    case PLACE_OUTSIDE:
        return PLACE_ROOT;
    case PLACE_EVENTS:
        return PLACE_EVENT;
    case PLACE_DEVICES:
        return PLACE_DEVICE;
    default:
        return parser->field == FIELD_ARGS          ? PLACE_ARGS
               : parser->field == FIELD_DISTRIBUTED ? PLACE_DISTRIBUTED
                                                    : PLACE_OTHER;
    }
}

static int on_object(void *data)
{
    struct parser *parser = data;

    if (!is_for_array(parser))
        return enter(parser, place_of_object(parser));
    yajl_gen_map_open(parser->array);
    return enter(parser, PLACE_OTHER);
}

static int on_object_end(void *data)
{
    struct parser *parser = data;
    enum kineto_place place = parser->places[parser->depth--];

    if (is_for_array(parser)) {
        yajl_gen_map_close(parser->array);
        return true;
    }
    if (place == PLACE_EVENT || place == PLACE_DEVICE) {
        parser->handler(parser->data, place, &parser->element);
        parser->element.present = 0;
    }
    parser->field = FIELD_NONE;
    return true;
}

static int on_array(void *data)
{
    struct parser *parser = data;

    if (current_place(parser) == PLACE_OUTSIDE || parser->field == FIELD_EVENTS)
        return enter(parser, PLACE_EVENTS);
    if (parser->field == FIELD_DEVICES)
        return enter(parser, PLACE_DEVICES);

    if (!is_for_array(parser) && parser->field) {
        yajl_gen_reset(parser->array, NULL);
        yajl_gen_clear(parser->array);
        parser->array_depth = parser->depth + 1;
    }
    if (parser->array_depth)
        yajl_gen_array_open(parser->array);
    return enter(parser, PLACE_OTHER);
}

static int on_array_end(void *data)
{
    struct parser *parser = data;
    unsigned depth = parser->depth--;
    const unsigned char *text;
    size_t length;

    if (is_for_array(parser)) {
        yajl_gen_array_close(parser->array);
        if (depth > parser->array_depth)
            return true;
        yajl_gen_get_buf(parser->array, &text, &length);
        set_field(parser, text, length);
        parser->array_depth = 0;
    }
    parser->field = FIELD_NONE;
    return true;
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_map_key = on_key,
    .yajl_start_map = on_object,
    .yajl_end_map = on_object_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_array_end,
};

static bool fail_at(uint64_t offset, const char *cause, GError **error)
{
    g_set_error(error, IMPORT_ERROR, 0,
                "broken JSON at byte %" PRIu64 ": %s; repair it or export the trace again, or to "
                "read the events before that byte: zcat -f FILE | head -c %" PRIu64 " >cut.json",
                offset, cause, offset);
    return false;
}

static bool parse_bytes(yajl_handle yajl, const unsigned char *bytes, size_t size, uint64_t offset,
                        GError **error)
{
    yajl_status status = yajl_parse(yajl, bytes, size);

    if (status == yajl_status_ok)
        return true;
    /* YAJL stops either at the byte that it refuses or just past it. */
    offset += yajl_get_bytes_consumed(yajl);
    offset -= offset > 0;
    if (status == yajl_status_client_canceled)
        return fail_at(offset, "nested more than " G_STRINGIFY(JSON_MAX_DEPTH) " deep", error);

    unsigned char *message = yajl_get_error(yajl, false, NULL, 0);
    fail_at(offset, g_strchomp((char *)message), error);
    yajl_free_error(yajl, message);
    return false;
}

static bool parse_file(struct parser *parser, yajl_handle yajl, struct unpacker *unpacker,
                       char **cut, GError **error)
{
    uint64_t offset = 0, token_start = 0;
    const struct unpacked_chunk *chunk;

    while ((chunk = unpacker_next(unpacker))->size) {
        size_t skip =
            !offset && chunk->size >= 3 && !memcmp(chunk->bytes, BYTE_ORDER_MARK, 3) ? 3 : 0;

        progress_update(&parser->progress, chunk->position);
        parser->progressed = false;
        if (!parse_bytes(yajl, chunk->bytes + skip, chunk->size - skip, offset + skip, error))
            return false;
        offset += chunk->size;
        if (parser->progressed)
            token_start = offset;
        else if (offset - token_start >= JSON_MAX_TOKEN_MIB << 20)
            return fail_at(token_start,
                           "a string or number longer than " G_STRINGIFY(JSON_MAX_TOKEN_MIB) " MiB",
                           error);
    }
    if (chunk->failure) {
        g_set_error(error, IMPORT_ERROR, 0,
                    "cannot read past byte %" PRIu64 ": %s; copy or export the trace again", offset,
                    chunk->failure);
        return false;
    }
    if (parser->depth || chunk->cut)
        *cut = g_strdup_printf("cut short at byte %" PRIu64 "%s", offset,
                               chunk->cut ? " of its JSON, where the gzip data ends too early"
                                          : ", where the JSON ends too early");
    return true;
}

bool kineto_json_read(const char *path, record_handler *handler, void *data, char **cut,
                      GError **error)
{
    struct unpacker *unpacker = unpacker_open(path, kineto_repair, error);
    if (!unpacker)
        return false;

    struct parser parser = {
        .handler = handler, .data = data, .places = {PLACE_OUTSIDE}, .array = yajl_gen_alloc(NULL)};
    yajl_handle yajl = yajl_alloc(&callbacks, NULL, &parser);
    yajl_config(yajl, yajl_dont_validate_strings, true); /* the catalog repairs those we keep */

    struct stat status;
    parser.progress = progress_begin("Importing", stat(path, &status) ? 0 : status.st_size);
    bool parsed = parse_file(&parser, yajl, unpacker, cut, error);
    progress_end(&parser.progress);
    if (parsed)
        handler(data, PLACE_ROOT, &parser.root);

    yajl_free(yajl);
    yajl_gen_free(parser.array);
    record_clear(&parser.root);
    record_clear(&parser.element);
    unpacker_close(unpacker);
    return parsed;
}
