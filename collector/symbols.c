#include "symbols.h"

#include <fcntl.h>
#include <unistd.h>

#include "binary.h"
#include "tracefile/wide_hash.h"

struct module {
    char *name, *path, *build_id;
    GHashTable *frames; /* struct frame, by offset */
    int fd;             /* these two are the symbolizer's once a frame has been asked about */
    struct binary *binary;
};

struct frame {
    int64_t offset;
    struct module *module;
    enum symbol_source source; /* of `places`; 0 while there are none */
    GArray *places;
    uint64_t written_in; /* a segment's count */
};

/* Goes to the symbolizer and back. */
struct question {
    struct frame *frame;
    enum symbol_source source;
    GArray *places;
};

struct symbols {
    char *debug_path;
    GHashTable *modules; /* by build id and name */
    uint64_t segment;
    size_t frames_seen; /* of the segment's */
    size_t unanswered;

    GThread *thread;
    GAsyncQueue *questions, *answers;
};

static struct question stop_question;

static void answer(struct symbols *symbols, struct question *question)
{
    struct module *module = question->frame->module;
    uint64_t address = question->frame->offset;

    if (module->fd >= 0)
        module->binary =
            binary_open(module->path, module->fd, module->build_id, &symbols->debug_path);
    module->fd = -1;
    if (module->binary)
        question->places = question->source == SYMBOL_ELF ? binary_symbol(module->binary, address)
                                                          : binary_lines(module->binary, address);
}

static void *symbolize(void *argument)
{
    struct symbols *symbols = argument;
    struct question *question;

    while ((question = g_async_queue_pop(symbols->questions)) != &stop_question) {
        answer(symbols, question);
        g_async_queue_push(symbols->answers, question);
    }
    return NULL;
}

static void frame_free(void *data)
{
    g_clear_pointer(&((struct frame *)data)->places, g_array_unref);
    g_free(data);
}

static void question_free(void *data)
{
    g_clear_pointer(&((struct question *)data)->places, g_array_unref);
    g_free(data);
}

static void module_free(void *data)
{
    struct module *module = data;

    if (module->fd >= 0)
        close(module->fd);
    binary_close(module->binary);
    g_hash_table_unref(module->frames);
    g_free(module->name);
    g_free(module->path);
    g_free(module->build_id);
    g_free(module);
}

struct symbols *symbols_new(const char *debug_dirs)
{
    struct symbols *symbols = g_new0(struct symbols, 1);

    symbols->debug_path =
        g_strdup_printf(":.debug:%s%s/usr/lib/debug", debug_dirs, *debug_dirs ? ":" : "");
    symbols->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, module_free);
    symbols->questions = g_async_queue_new_full(question_free);
    symbols->answers = g_async_queue_new_full(question_free);
    /* Without it, frames stay as module and offset. */
    symbols->thread = g_thread_try_new("symbols", symbolize, symbols, NULL);
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (symbols->thread) {
        g_async_queue_push_front(symbols->questions, &stop_question);
        g_thread_join(symbols->thread);
    }
    g_async_queue_unref(symbols->questions);
    g_async_queue_unref(symbols->answers);
    g_hash_table_unref(symbols->modules);
    g_free(symbols->debug_path);
    g_free(symbols);
}

static char *module_key(const char *name, const char *build_id)
{
    return g_strconcat(build_id, " ", name, NULL);
}

void symbols_open_module(struct symbols *symbols, const char *path, const char *name,
                         const char *build_id)
{
    g_autofree char *key = module_key(name, build_id);

    if (*path != '/' || g_hash_table_contains(symbols->modules, key))
        return;

    struct module *module = g_new(struct module, 1);
    *module = (struct module){
        .name = g_strdup(name),
        .path = g_strdup(path),
        .build_id = g_strdup(build_id),
        .frames = g_hash_table_new_full(wide_hash_at, g_int64_equal, NULL, frame_free),
        .fd = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_NONBLOCK) : -1,
    };
    g_hash_table_insert(symbols->modules, g_steal_pointer(&key), module);
}

static void ask(struct symbols *symbols, struct frame *frame, enum symbol_source source)
{
    struct question *question = g_new(struct question, 1);

    *question = (struct question){frame, source, NULL};
    symbols->unanswered++;
    if (source == SYMBOL_ELF)
        g_async_queue_push_front(symbols->questions, question);
    else
        g_async_queue_push(symbols->questions, question);
}

static void write_frame(struct collector *collector, struct frame *frame)
{
    struct module_row module = {collector_string(collector, frame->module->name),
                                collector_string(collector, frame->module->build_id)};
    struct frame_row row = {.kind = FRAME_NATIVE,
                            .module = catalog_intern(collector->catalog, TABLE_MODULE, &module),
                            .offset = frame->offset};
    frame_id id = catalog_intern(collector->catalog, TABLE_FRAME, &row);

    for (guint depth = 0; depth < frame->places->len; depth++) {
        const struct place *place = &g_array_index(frame->places, struct place, depth);
        struct symbol_row symbol = {id,
                                    frame->source,
                                    depth,
                                    collector_string(collector, place->function),
                                    collector_string(collector, place->file),
                                    place->line};
        collector_write(collector, TABLE_SYMBOL, &symbol);
    }
    frame->written_in = collector->symbols->segment;
}

static void name_frame(struct collector *collector, const struct catalog *definitions,
                       const struct frame_row *row)
{
    struct symbols *symbols = collector->symbols;
    const struct module_row *module_row = catalog_module(definitions, row->module);
    g_autofree char *key = module_key(catalog_text(definitions, module_row->path),
                                      catalog_text(definitions, module_row->build_id));
    struct module *module = g_hash_table_lookup(symbols->modules, key);
    struct frame *frame = module ? g_hash_table_lookup(module->frames, &row->offset) : NULL;

    if (frame && frame->places && frame->written_in != symbols->segment) {
        write_frame(collector, frame);
    } else if (module && !frame && symbols->thread) {
        frame = g_new(struct frame, 1);
        *frame = (struct frame){.offset = row->offset, .module = module};
        g_hash_table_insert(module->frames, &frame->offset, frame);
        ask(symbols, frame, SYMBOL_ELF);
        ask(symbols, frame, SYMBOL_DWARF);
    }
}

static void take_answer(struct collector *collector, struct question *question)
{
    struct frame *frame = question->frame;

    collector->symbols->unanswered--;
    if (question->places) {
        g_clear_pointer(&frame->places, g_array_unref);
        frame->places = g_steal_pointer(&question->places);
        frame->source = question->source;
        write_frame(collector, frame);
    }
    question_free(question);
}

void symbols_write_new(struct collector *collector)
{
    struct symbols *symbols = collector->symbols;
    const struct catalog *definitions = writer_definitions(collector->writer);
    struct question *question;

    while (symbols->frames_seen < catalog_size(definitions, TABLE_FRAME)) {
        struct frame_row row = *catalog_frame(definitions, (frame_id)symbols->frames_seen++);
        if (row.kind == FRAME_NATIVE)
            name_frame(collector, definitions, &row);
    }
    while (symbols->unanswered && (question = g_async_queue_try_pop(symbols->answers)))
        take_answer(collector, question);
}

bool symbols_are_idle(const struct symbols *symbols)
{
    return !symbols->unanswered;
}

void symbols_restate(struct collector *collector)
{
    collector->symbols->segment++;
    collector->symbols->frames_seen = 0;
}
