#include "analysis/attribution/scope.h"

#include <string.h>

#include "analysis/attribution/library.h"
#include "tracefile/range_name.h"

struct scope_reader {
    const struct run *run;
    GHashTable *nvtx_operators; /* their names, as the run has them */
    GPtrArray *path;            /* struct scope_row, innermost first */
};

/* A scope does not say which of its NVTX ranges are emit_nvtx's, but their patterns are among the
 * strings. record_function() gets an op_id too, and it is a range of the user's: what marks an
 * operator is a sequence number, or else its name. */
static char *nvtx_operator_of(const char *text)
{
    static const char *const operators[] = {"*::*", "triton_*", "nccl:*", "record_param_comms",
                                            NULL};
    const char *id = strstr(text, ", op_id = " RANGE_PLACEHOLDER);
    const char *sequence = strstr(text, ", seq = " RANGE_PLACEHOLDER);

    if (sequence)
        return g_strndup(text, sequence - text);

    g_autofree char *name = id ? g_strndup(text, id - text) : NULL;
    return matches_any_glob(operators, name) ? g_steal_pointer(&name) : NULL;
}

static GHashTable *find_nvtx_operators(const struct run *run)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    string_id count = (string_id)catalog_size(run->catalog, TABLE_STRING);

    for (string_id id = 1; id < count; id++) {
        char *name = nvtx_operator_of(run_text(run, id));
        if (name)
            g_hash_table_add(wanted, name);
    }
    for (string_id id = 1; id < count && g_hash_table_size(wanted); id++)
        if (g_hash_table_remove(wanted, run_text(run, id)))
            g_hash_table_add(names, (void *)run_text(run, id));
    return names;
}

struct scope_reader *scope_reader_new(const struct run *run)
{
    struct scope_reader *reader = g_new(struct scope_reader, 1);

    *reader = (struct scope_reader){run, find_nvtx_operators(run), g_ptr_array_new()};
    return reader;
}

const char *scope_operator_name(const struct scope_reader *reader, const char *name)
{
    return g_hash_table_lookup(reader->nvtx_operators, name) ?: name;
}

void scope_reader_free(struct scope_reader *reader)
{
    g_hash_table_unref(reader->nvtx_operators);
    g_ptr_array_unref(reader->path);
    g_free(reader);
}

static void read_path(struct scope_reader *reader, scope_id scope)
{
    g_ptr_array_set_size(reader->path, 0);
    for (const struct scope_row *row; scope; scope = row->outer) {
        row = catalog_scope(reader->run->catalog, scope);
        g_ptr_array_add(reader->path, (void *)row);
    }
}

static struct shown_frame describe(const struct scope_reader *reader, guint index)
{
    const struct scope_row *row = reader->path->pdata[index];
    const char *name = run_text(reader->run, row->name);
    bool is_operator =
        row->style == RANGE_OPERATOR ||
        (row->style == RANGE_PUSH_POP && g_hash_table_contains(reader->nvtx_operators, name));

    return (struct shown_frame){is_operator ? SHOWN_OPERATOR : SHOWN_RANGE, .name = name};
}

void scope_append_ranges(struct scope_reader *reader, scope_id scope, GArray *frames)
{
    read_path(reader, scope);
    for (guint i = reader->path->len; i-- > 0;) {
        struct shown_frame frame = describe(reader, i);
        if (frame.kind == SHOWN_RANGE)
            g_array_append_val(frames, frame);
    }
}

/* Searches `frames[start...end)` from its end, and returns `end` in vain. */
static guint find_operator(const GArray *frames, guint start, guint end, const char *name)
{
    for (guint i = end; i-- > start;)
        if (shown_frame_at(frames, i)->from_native &&
            g_str_equal(shown_frame_at(frames, i)->name, name))
            return i;
    return end;
}

/* Works outwards. An operator that the native frames lack goes just above the one inside it. */
void scope_insert_operators(struct scope_reader *reader, scope_id scope, GArray *frames,
                            guint start)
{
    guint end = frames->len, at = frames->len;

    while (at > start && shown_frame_at(frames, at - 1)->kind != SHOWN_PYTHON &&
           !shown_frame_at(frames, at - 1)->from_native)
        at--;
    read_path(reader, scope);
    for (guint i = 0; i < reader->path->len; i++) {
        struct shown_frame frame = describe(reader, i);
        if (frame.kind != SHOWN_OPERATOR)
            continue;

        guint known = find_operator(frames, start, end, frame.name);
        if (known < end) {
            at = known;
            end = known + 1;
        } else {
            g_array_insert_val(frames, at, frame);
            end++;
        }
    }
}
