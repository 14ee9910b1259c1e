#include "commands/export/chrome_writer.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum {
    MAX_LIST_DEPTH = 16,
    MAX_BLANKS = 8,
    MAX_TEMPLATE_BYTES = 32 << 20, /* of them all */
};

/* JSON has this character only escaped. */
#define BLANK "\1"

struct template_key {
    const char *phase, *category;
    int64_t pid, thread;
    struct chrome_kind kind;
};

struct template
{
    struct template_key key;
    size_t size;
    char *text;
};

struct blank {
    int64_t value;
    bool is_time;
};

struct chrome_writer {
    FILE *stream;
    bool has_events;
    GHashTable *templates; /* a set */
    size_t template_bytes;

    /* Of the open event. */
    struct template *template;
    FILE *memory; /* this and `json` only while the template is being made */
    struct json *json;
    bool has_kind, in_args;
    struct blank blanks[MAX_BLANKS];
    size_t blank_count;
};

static guint hash_key(const void *data)
{
    const struct template_key *key = data;
    uint64_t hash = (uint64_t)key->thread << 32 ^ (uint64_t)key->pid << 8 ^ *key->phase;

    for (size_t i = 0; i < G_N_ELEMENTS(key->kind.ids); i++)
        hash = (hash + key->kind.ids[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 32;
}

static gboolean keys_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct template_key)) == 0;
}

static void template_free(void *template)
{
    free(((struct template *)template)->text);
    g_free(template);
}

struct chrome_writer *chrome_writer_new(FILE *stream)
{
    struct chrome_writer *writer = g_new0(struct chrome_writer, 1);

    writer->stream = stream;
    writer->templates = g_hash_table_new_full(hash_key, keys_equal, template_free, NULL);
    return writer;
}

void chrome_writer_free(struct chrome_writer *writer)
{
    g_hash_table_unref(writer->templates);
    g_free(writer);
}

static void begin_template(struct chrome_writer *writer, const struct chrome_event *event,
                           const struct template_key *key)
{
    writer->template = g_new0(struct template, 1);
    writer->template->key = *key;
    writer->memory = open_memstream(&writer->template->text, &writer->template->size);
    if (!writer->memory)
        g_error("out of memory");

    struct json *json = writer->json = json_new(writer->memory, JSON_COMPACT);
    json_begin_object(json, NULL);
    json_text(json, "ph", event->phase);
    if (event->category)
        json_text(json, "cat", event->category);
    json_text(json, "name", event->name);
    json_int(json, "pid", event->pid);
    json_int(json, "tid", event->thread);
}

static void end_template(struct chrome_writer *writer)
{
    if (writer->in_args)
        json_end_object(writer->json);
    json_end_object(writer->json);
    json_free(g_steal_pointer(&writer->json));
    if (fclose(writer->memory) != 0)
        g_error("out of memory");
    if (!writer->has_kind)
        return;
    if (writer->template_bytes > MAX_TEMPLATE_BYTES) {
        g_hash_table_remove_all(writer->templates);
        writer->template_bytes = 0;
    }
    g_hash_table_add(writer->templates, writer->template);
    writer->template_bytes += sizeof *writer->template + writer->template->size;
}

struct json *chrome_begin(struct chrome_writer *writer, const struct chrome_event *event,
                          const struct chrome_kind *kind)
{
    struct template_key key = {event->phase, event->category, event->pid, event->thread,
                               kind ? *kind : *CHROME_KIND(0)};

    writer->has_kind = kind;
    writer->in_args = false;
    writer->blank_count = 0;
    writer->template = kind ? g_hash_table_lookup(writer->templates, &key) : NULL;
    if (!writer->template)
        begin_template(writer, event, &key);
    if (event->category)
        chrome_time(writer, "ts", event->time);
    return writer->json;
}

void chrome_args(struct chrome_writer *writer)
{
    if (writer->json)
        json_begin_object(writer->json, "args");
    writer->in_args = true;
}

static void add_blank(struct chrome_writer *writer, const char *key, struct blank blank)
{
    g_assert(writer->blank_count < MAX_BLANKS);
    writer->blanks[writer->blank_count++] = blank;
    if (writer->json)
        json_number(writer->json, key, BLANK);
}

void chrome_int(struct chrome_writer *writer, const char *key, int64_t value)
{
    add_blank(writer, key, (struct blank){value, false});
}

void chrome_time(struct chrome_writer *writer, const char *key, int64_t nanoseconds)
{
    add_blank(writer, key, (struct blank){nanoseconds, true});
}

static void write_blank(FILE *stream, struct blank blank)
{
    uint64_t size = blank.value < 0 ? -(uint64_t)blank.value : (uint64_t)blank.value;

    if (blank.value < 0)
        fputc_unlocked('-', stream);
    if (blank.is_time)
        fprintf(stream, "%" PRIu64 ".%03" PRIu64, size / 1000, size % 1000);
    else
        fprintf(stream, "%" PRIu64, size);
}

void chrome_end(struct chrome_writer *writer)
{
    if (writer->json)
        end_template(writer);

    const char *text = writer->template->text;
    fputs_unlocked(writer->has_events ? ",\n" : "\n", writer->stream);
    writer->has_events = true;
    for (size_t i = 0; i < writer->blank_count; i++) {
        const char *blank = strchr(text, *BLANK);

        fwrite_unlocked(text, 1, blank - text, writer->stream);
        write_blank(writer->stream, writer->blanks[i]);
        text = blank + 1;
    }
    fputs_unlocked(text, writer->stream);
    if (!writer->has_kind)
        template_free(writer->template);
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

void chrome_list(struct json *json, const char *key, const char *text)
{
    if (!*text)
        return;
    if (is_list(text))
        json_number(json, key, text); /* which writes any text as it is */
    else
        json_text(json, key, text);
}
