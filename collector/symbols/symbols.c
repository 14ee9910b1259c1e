#include "symbols.h"

#include "modules.h"

/* Goes to the symbolizer and back. */
struct question {
    struct module_frame *frame;
    enum symbol_source source;
    GArray *places;
};

struct symbols {
    struct tables *tables;
    struct facts *facts;
    char *debug_path;
    struct module_cache *modules;
    uint64_t segment;
    size_t frames_seen; /* of the segment's */
    size_t unanswered;
    bool is_backed_up; /* a frame waits for its module to be opened */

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
            binary_open(module->name, module->fd, module->build_id, &symbols->debug_path);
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

static void question_free(void *data)
{
    g_clear_pointer(&((struct question *)data)->places, g_array_unref);
    g_free(data);
}

struct symbols *symbols_new(struct tables *tables, struct facts *facts, const char *debug_dirs)
{
    struct symbols *symbols = g_new0(struct symbols, 1);

    symbols->tables = tables;
    symbols->facts = facts;
    symbols->debug_path =
        g_strdup_printf(":.debug:%s%s/usr/lib/debug", debug_dirs, *debug_dirs ? ":" : "");
    symbols->modules = module_cache_new();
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
    module_cache_free(symbols->modules);
    g_free(symbols->debug_path);
    g_free(symbols);
}

void symbols_open_module(struct symbols *symbols, const char *path, const char *name,
                         const char *build_id)
{
    if (*path == '/')
        module_cache_open(symbols->modules, module_cache_get(symbols->modules, name, build_id),
                          path);
}

static void ask(struct symbols *symbols, struct module_frame *frame, enum symbol_source source)
{
    struct question *question = g_new(struct question, 1);

    *question = (struct question){frame, source, NULL};
    symbols->unanswered++;
    frame->module->unanswered++;
    if (source == SYMBOL_ELF)
        g_async_queue_push_front(symbols->questions, question);
    else
        g_async_queue_push(symbols->questions, question);
}

static void write_frame(struct symbols *symbols, struct module_frame *frame)
{
    struct module_row module = {tables_string(symbols->tables, frame->module->name),
                                tables_string(symbols->tables, frame->module->build_id)};
    struct frame_row row = {.kind = FRAME_NATIVE,
                            .module = tables_intern(symbols->tables, TABLE_MODULE, &module),
                            .offset = frame->offset};
    frame_id id = tables_intern(symbols->tables, TABLE_FRAME, &row);

    for (guint depth = 0; depth < frame->places->len; depth++) {
        const struct place *place = &g_array_index(frame->places, struct place, depth);
        struct symbol_row symbol = {id,
                                    frame->source,
                                    depth,
                                    tables_string(symbols->tables, place->function),
                                    tables_string(symbols->tables, place->file),
                                    place->line};
        tables_add(symbols->tables, TABLE_SYMBOL, &symbol);
    }
    frame->written_in = symbols->segment;
}

/* False if it must be tried again once the symbolizer has answered. */
static bool name_frame(struct symbols *symbols, const struct catalog *definitions,
                       const struct frame_row *row)
{
    const struct module_row *module_row = catalog_module(definitions, row->module);
    const char *name = catalog_text(definitions, module_row->path);

    if (*name != '/' || !symbols->thread)
        return true;

    struct module *module =
        module_cache_get(symbols->modules, name, catalog_text(definitions, module_row->build_id));
    struct module_frame *frame = g_hash_table_lookup(module->frames, &row->offset);
    if (frame) {
        if (frame->places && frame->written_in != symbols->segment)
            write_frame(symbols, frame);
        return true;
    }
    /* By now the path may be another file's, which only a build id would show. */
    if (*module->build_id && !module_cache_open(symbols->modules, module, name))
        return false;
    frame = module_add_frame(module, row->offset);
    ask(symbols, frame, SYMBOL_ELF);
    ask(symbols, frame, SYMBOL_DWARF);
    return true;
}

static void take_answer(struct symbols *symbols, struct question *question)
{
    struct module_frame *frame = question->frame;

    symbols->unanswered--;
    frame->module->unanswered--;
    if (question->places) {
        g_clear_pointer(&frame->places, g_array_unref);
        frame->places = g_steal_pointer(&question->places);
        frame->source = question->source;
        write_frame(symbols, frame);
    }
    question_free(question);
}

void symbols_write_new(struct symbols *symbols)
{
    const struct catalog *definitions = writer_definitions(symbols->tables->writer);
    struct question *question;

    while (symbols->unanswered && (question = g_async_queue_try_pop(symbols->answers)))
        take_answer(symbols, question);
    symbols->is_backed_up = false;
    while (!symbols->is_backed_up &&
           symbols->frames_seen < catalog_size(definitions, TABLE_FRAME)) {
        struct frame_row row = *catalog_frame(definitions, (frame_id)symbols->frames_seen);
        symbols->is_backed_up = row.kind == FRAME_NATIVE && !name_frame(symbols, definitions, &row);
        symbols->frames_seen += !symbols->is_backed_up;
    }
}

bool symbols_are_idle(const struct symbols *symbols)
{
    return !symbols->unanswered;
}

void symbols_restate(struct symbols *symbols)
{
    if (symbols->is_backed_up)
        facts_note(symbols->facts, NOTE_WARNING,
                   "Libraries were loaded faster than they could be read, so some frames are shown "
                   "as module and offset.");
    symbols->segment++;
    symbols->frames_seen = 0;
}
