#include "capture.h"

#include <string.h>

enum {
    CATALOG_TABLE_BYTES = 64 << 20,
    SORTER_BYTES = 48 << 20,
    MAX_RELAYED_WARNINGS = 256,
};

static void process_free(void *data)
{
    struct capture_process *process = data;

    g_hash_table_unref(process->thread_names);
    g_hash_table_unref(process->devices);
    g_hash_table_unref(process->used_threads);
    g_hash_table_unref(process->used_devices);
    g_array_unref(process->windows);
    g_hash_table_unref(process->call_operands);
    g_free(process);
}

static struct capture capture_begin(void)
{
    return (struct capture){.catalog = catalog_new(CATALOG_TABLE_BYTES),
                            .sorter = sorter_new(SORTER_BYTES),
                            .processes = g_ptr_array_new_with_free_func(process_free),
                            .notes = g_array_new(FALSE, FALSE, sizeof(struct note_row))};
}

static void capture_clear(struct capture *capture)
{
    catalog_free(capture->catalog);
    sorter_free(capture->sorter);
    g_ptr_array_unref(capture->processes);
    g_array_unref(capture->notes);
}

struct capture *capture_new(void)
{
    struct capture *capture = g_new(struct capture, 1);

    *capture = capture_begin();
    return capture;
}

void capture_free(struct capture *capture)
{
    capture_clear(capture);
    g_free(capture);
}

void capture_reset(struct capture *capture)
{
    capture_clear(capture);
    *capture = capture_begin();
}

struct capture_process *capture_add_process(struct capture *capture, enum process_source source)
{
    struct capture_process *process = g_new0(struct capture_process, 1);

    process->index = capture->processes->len;
    process->row.source = source;
    process->row.rank = -1;
    process->row.writer = catalog_string(capture->catalog, "cutrace " CUTRACE_VERSION, -1);
    process->thread_names = g_hash_table_new(NULL, NULL);
    process->devices = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    process->used_threads = g_hash_table_new(NULL, NULL);
    process->used_devices = g_hash_table_new(NULL, NULL);
    process->windows = g_array_new(FALSE, FALSE, sizeof(struct window_row));
    process->call_operands = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_ptr_array_add(capture->processes, process);
    return process;
}

static void note_what_is_used(struct capture_process *process, const struct import_item *item)
{
    if (item->type == ITEM_GPU) {
        process->gpu_count++;
        g_hash_table_add(process->used_devices, GINT_TO_POINTER(item->gpu.device));
        return;
    }
    if (item->type == ITEM_MEMORY)
        g_hash_table_add(process->used_devices, GINT_TO_POINTER(item->memory.device));
    /* Every row of the host has its thread in the same column. */
    g_hash_table_add(process->used_threads, GINT_TO_POINTER(item->call.thread));
}

/* CUPTI gives 0 for a time that it could not take. If only the start is, the end is a date. */
static bool has_lost_its_times(const struct import_item *item)
{
    return item->type == ITEM_GPU && !item->event.start &&
           (!item->event.duration || item->event.duration >= YEAR_2001);
}

static void keep(struct capture *capture, struct capture_process *process, struct import_item *item)
{
    note_what_is_used(process, item);
    process->item_count++;
    item->process = process->index;
    sorter_add(capture->sorter, item);
}

static void cover(struct capture_process *process, int64_t start, int64_t end)
{
    process->row.start = process->has_times ? MIN(process->row.start, start) : start;
    process->end = process->has_times ? MAX(process->end, end) : end;
    process->has_times = true;
}

void capture_add(struct capture *capture, struct capture_process *process, struct import_item *item)
{
    struct event *event = &item->event;

    if (has_lost_its_times(item)) {
        *event = (struct event){.start = ITEM_NO_START};
        item->gpu.flags |= GPU_UNTIMED;
        keep(capture, process, item);
        return;
    }
    if (event->duration < 0) {
        capture->reversed_count++;
        event->duration = 0;
        if (item->type == ITEM_GPU)
            item->gpu.flags |= GPU_UNTIMED;
    }
    if (event->start <= -TRACE_MAX_TIME || event->duration >= TRACE_MAX_TIME ||
        event->start >= TRACE_MAX_TIME - event->duration) {
        capture->unusable_count++;
        return;
    }
    cover(process, event->start, event->start + event->duration);
    process->fingerprint += (uint64_t)event->start * (2 * (uint64_t)event->duration + 1);
    keep(capture, process, item);
}

void capture_note_operands(struct capture_process *process, int64_t correlation,
                           struct call_operands operands)
{
    enum {
        MAX_CALLS = 1 << 20 /* the dependencies of later ones are inferred */
    };
    void *key = GSIZE_TO_POINTER(correlation);
    struct call_operands *known = g_hash_table_lookup(process->call_operands, key);

    if (known)
        *known = (struct call_operands){operands.event ?: known->event,
                                        operands.stream_number ?: known->stream_number,
                                        operands.stream_kind ?: known->stream_kind};
    else if (correlation > 0 && g_hash_table_size(process->call_operands) < MAX_CALLS)
        g_hash_table_insert(process->call_operands, key, g_memdup2(&operands, sizeof operands));
}

void capture_fill_operands(const struct capture_process *process, struct call_row *call)
{
    const struct call_operands *known =
        g_hash_table_lookup(process->call_operands, GSIZE_TO_POINTER(call->correlation));

    if (!known)
        return;
    call->event = known->event;
    call->stream_number = known->stream_number;
    call->stream_kind = known->stream_kind;
}

bool capture_is_empty(const struct capture *capture)
{
    for (guint i = 0; i < capture->processes->len; i++)
        if (((const struct capture_process *)capture->processes->pdata[i])->item_count)
            return false;
    return true;
}

void capture_add_window(struct capture_process *process, int64_t start, int64_t end)
{
    if (start < 0 || end < start || end >= TRACE_MAX_TIME)
        return;
    g_array_append_vals(process->windows, &(struct window_row){start, end - start}, 1);
    cover(process, start, end);
}

void capture_name_thread(struct capture_process *process, int64_t thread, string_id name)
{
    g_hash_table_insert(process->thread_names, GINT_TO_POINTER(thread), GINT_TO_POINTER(name));
}

void capture_describe_device(struct capture_process *process, const struct device_row *device)
{
    g_hash_table_insert(process->devices, GINT_TO_POINTER(device->device),
                        g_memdup2(device, sizeof *device));
}

void capture_note(struct capture *capture, enum note_kind kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    struct note_row note = {.kind = kind, .text = catalog_string(capture->catalog, text, -1)};
    g_array_append_val(capture->notes, note);
}

#define UNREAD_WORK "the imported trace has GPU work that cutrace cannot read"

void capture_note_unread_work(struct capture *capture, const char *what)
{
    capture_note(capture, NOTE_UNREAD_GPU_WORK,
                 UNREAD_WORK ", under '%.100s'; it looks like idle time, so there is no verdict",
                 what);
}

void capture_relay_warning(struct capture *capture, bool is_loss, const char *text)
{
    enum note_kind kind = is_loss ? NOTE_LOSS : NOTE_WARNING;

    if (capture->notes->len < MAX_RELAYED_WARNINGS)
        capture_note(capture, strstr(text, UNREAD_WORK) ? NOTE_UNREAD_GPU_WORK : kind, "%s", text);
}

static bool is_call_suffix(const char *suffix, size_t length)
{
    if (length == 5 && (memcmp(suffix, "_ptsz", 5) == 0 || memcmp(suffix, "_ptds", 5) == 0))
        return true;
    return length > 2 && suffix[1] == 'v' && strspn(suffix + 2, "0123456789") == length - 2;
}

string_id capture_call_name(struct capture *capture, const char *name)
{
    const char *end = name + strlen(name), *suffix;

    while ((suffix = memrchr(name, '_', end - name)) && suffix > name &&
           is_call_suffix(suffix, end - suffix))
        end = suffix;
    /* A call with no name would read as no call at all in the work that it launched. */
    return end > name ? catalog_string(capture->catalog, name, end - name)
                      : catalog_string(capture->catalog, "(unnamed)", -1);
}

string_id capture_command(struct capture *capture, const char *path)
{
    g_autofree char *program = g_strndup(path, strcspn(path, " "));
    const char *slash = strrchr(program, '/');

    return catalog_string(capture->catalog, slash ? slash + 1 : program, -1);
}
