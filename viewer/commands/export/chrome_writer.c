#include "commands/export/chrome_writer.h"

#include <glib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum {
    MAX_LIST_DEPTH = 16
};

void chrome_begin(struct chrome_writer *writer, const struct chrome_event *event)
{
    struct json *json = writer->json = json_new(writer->stream, JSON_COMPACT);

    fputs_unlocked(writer->has_events ? ",\n" : "\n", writer->stream);
    writer->has_events = true;
    json_begin_object(json, NULL);
    json_text(json, "ph", event->phase);
    if (event->category)
        json_text(json, "cat", event->category);
    json_text(json, "name", event->name);
    json_int(json, "pid", event->pid);
    json_int(json, "tid", event->thread);
    if (event->category)
        chrome_time(writer, "ts", event->time);
}

struct json *chrome_args(struct chrome_writer *writer)
{
    json_begin_object(writer->json, "args");
    writer->in_args = true;
    return writer->json;
}

void chrome_end(struct chrome_writer *writer)
{
    if (writer->in_args)
        json_end_object(writer->json);
    writer->in_args = false;
    json_end_object(writer->json);
    json_free(g_steal_pointer(&writer->json));
}

void chrome_time(struct chrome_writer *writer, const char *key, int64_t nanoseconds)
{
    json_thousandths(writer->json, key, nanoseconds);
}

static int descend(void *depth)
{
    return ++*(int *)depth <= MAX_LIST_DEPTH;
}

static int ascend(void *depth)
{
    --*(int *)depth;
    return true;
}

static int refuse(G_GNUC_UNUSED void *depth)
{
    return false;
}

static bool is_list(const char *text)
{
    static const yajl_callbacks callbacks = {
        .yajl_start_map = refuse, .yajl_start_array = descend, .yajl_end_array = ascend};
    int depth = 0;
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &depth);
    /* YAJL takes two more characters for white space than JSON does. */
    bool valid = *text == '[' && !strpbrk(text, "\v\f") &&
                 yajl_parse(parser, (const unsigned char *)text, strlen(text)) == yajl_status_ok &&
                 yajl_complete_parse(parser) == yajl_status_ok;

    yajl_free(parser);
    return valid;
}

void chrome_list(struct chrome_writer *writer, const char *key, const char *text)
{
    if (!*text)
        return;
    if (is_list(text))
        json_number(writer->json, key, text); /* which writes any text as it is */
    else
        json_text(writer->json, key, text);
}
