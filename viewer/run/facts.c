/* Loads what a process's files say besides its events. */
#include "base/intervals.h"
#include "base/stats.h"
#include "run/private.h"

enum {
    MAX_INLINE_DEPTH = 256,
    MAX_NOTICES = 20,
    /* A few bytes of a file can stand for any number of these. */
    MAX_SYMBOL_ROWS = 1 << 20,
    MAX_THREAD_NAMES = 1 << 20,
    MAX_WINDOWS = 1 << 22,
};

struct loader {
    struct run *run;
    struct process *process;
    int64_t unrecorded_launches;
    const char *unrecorded_cause;
};

static void take_symbol(struct run *run, const struct symbol_row *symbol)
{
    GArray *chain = g_hash_table_lookup(run->symbols, GSIZE_TO_POINTER(symbol->frame));

    if (!symbol->frame || (uint64_t)symbol->depth >= MAX_INLINE_DEPTH)
        return;
    if (!chain) {
        chain = g_array_new(FALSE, TRUE, sizeof *symbol);
        g_hash_table_insert(run->symbols, GSIZE_TO_POINTER(symbol->frame), chain);
    }

    /* Gaps are zeros, but the last is always a real row. */
    int64_t source =
        chain->len ? g_array_index(chain, struct symbol_row, chain->len - 1).source : 0;
    if (symbol->source < source)
        return;
    run->symbol_rows += MAX(symbol->depth + 1 - chain->len, 0);
    if (symbol->source > source)
        g_array_set_size(chain, 0);
    g_array_set_size(chain, MAX(chain->len, symbol->depth + 1));
    g_array_index(chain, struct symbol_row, symbol->depth) = *symbol;
}

static void take_note(struct loader *loader, const struct note_row *note)
{
    static const char *const counted[][2] = {
        [NOTE_DROPPED_EVENTS] = {"host event was dropped", "host events were dropped"},
        [NOTE_DROPPED_GPU_RECORDS] = {"GPU record was dropped", "GPU records were dropped"},
    };
    struct run *run = loader->run;
    const char *text = run_text(run, note->text);
    struct warning warning = {.subject = warning_subject(run, loader->process), .text = text};

    switch (note->kind) {
    case NOTE_INFO:
        if (run->notices->len < MAX_NOTICES && !g_ptr_array_find(run->notices, text, NULL))
            g_ptr_array_add(run->notices, (char *)text);
        return;
    case NOTE_UNRECORDED_LAUNCHES:
        add_saturating(&loader->unrecorded_launches, MAX(note->count, 0));
        loader->unrecorded_cause = *text ? text : NULL;
        return;
    case NOTE_DROPPED_EVENTS:
    case NOTE_DROPPED_GPU_RECORDS:
        if (note->count <= 0)
            return;
        add_saturating(&loader->process->dropped_count, note->count);
        warning = (struct warning){true,        warning.subject,        counted[note->kind][0],
                                   note->count, counted[note->kind][1], text};
        break;
    case NOTE_NO_GPU_TIMES:
        run->no_gpu_times = warning.detail = text;
        warning.text = "no GPU times";
        break;
    case NOTE_UNREAD_GPU_WORK:
        run->has_unread_gpu_work = warning.is_loss = true;
        break;
    case NOTE_LOSS:
    case NOTE_WARNING:
        warning.is_loss = note->kind == NOTE_LOSS;
        break;
    default:
        warning.is_loss = true; /* it may be one */
        warning.text = "the trace has a note from a later cutrace";
        warning.detail = *text ? text : "upgrade cutrace to read it";
        break;
    }
    warning_add(run, &warning);
}

static void take_window(struct process *process, const struct window_row *window)
{
    struct interval piece = {window->start + process->shift,
                             window->start + process->shift + window->duration};

    g_array_append_val(process->windows, piece);
}

static void take_fact(struct loader *loader, enum table table, const void *row)
{
    struct process *process = loader->process;

    if (table == TABLE_DEVICE)
        devices_describe(process, row);
    else if (table == TABLE_THREAD)
        g_hash_table_add(process->thread_names, g_memdup2(row, sizeof(struct thread_row)));
    else if (table == TABLE_SYMBOL)
        take_symbol(loader->run, row);
    else if (table == TABLE_NOTE)
        take_note(loader, row);
    else
        take_window(process, row);
}

/* What there is no more room for, or NULL. */
static const char *find_excess(const struct loader *loader, enum table table)
{
    const struct process *process = loader->process;

    if (table == TABLE_SYMBOL && loader->run->symbol_rows >= MAX_SYMBOL_ROWS)
        return "too many symbols: some native frames are shown as addresses";
    if (table == TABLE_THREAD && g_hash_table_size(process->thread_names) >= MAX_THREAD_NAMES)
        return "too many thread names: some threads are shown by number";
    if (table == TABLE_WINDOW && process->windows->len >= MAX_WINDOWS)
        return "too many windows: the later ones count as time that was not recorded";
    return NULL;
}

static bool is_wanted(enum table table)
{
    return table == TABLE_DEVICE || table == TABLE_THREAD || table == TABLE_SYMBOL ||
           table == TABLE_NOTE || table == TABLE_WINDOW;
}

static void load_file(struct loader *loader, struct trace_file *file)
{
    size_t damage = file->damage;

    for (guint i = 0; i < file->segments->len; i++)
        damage += trace_load_definitions(file, i, thread_decoder(), loader->run->catalog);
    if (damage)
        warning_add_damage(loader->run, file);
    if (file->has_unknown_tables)
        run_warn(loader->run,
                 "the trace holds data that this cutrace cannot show; upgrade cutrace to see it");

    for (guint i = 0; i < file->blocks->len; i++) {
        const struct trace_block *block = file_block(file, i);
        if (!is_wanted(block->table))
            continue;

        const char *excess = find_excess(loader, block->table);
        if (excess) {
            warning_add(loader->run, &(struct warning){.is_loss = true, .text = excess});
            continue;
        }

        g_autofree char *rows = read_stored_rows(loader->run, file, block);
        for (size_t row = 0; rows && row < block->rows; row++)
            take_fact(loader, block->table, rows + row * row_size(block->table));
    }
}

void facts_load(struct run *run, struct process *process)
{
    struct loader loader = {run, process, 0, NULL};

    for (guint i = 0; i < process->files->len; i++)
        load_file(&loader, process->files->pdata[i]);
    intervals_unite(process->windows);
    ending_load(run, process, loader.unrecorded_launches, loader.unrecorded_cause);
}

string_id process_thread_name(const struct process *process, int64_t thread)
{
    const struct thread_row *row = g_hash_table_lookup(process->thread_names, &thread);

    return row ? row->name : 0;
}

const struct symbol_row *run_symbols(const struct run *run, frame_id frame, size_t *count)
{
    const GArray *chain = g_hash_table_lookup(run->symbols, GSIZE_TO_POINTER(frame));

    *count = chain ? chain->len : 0;
    return chain ? (const struct symbol_row *)chain->data : NULL;
}
