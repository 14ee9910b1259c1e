#include "kineto.h"

#include <inttypes.h>
#include <string.h>

#include "jax.h"
#include "kineto_event.h"
#include "kineto_json.h"
#include "kineto_processes.h"

enum {
    MICROSECOND_DIGITS = 3,
    MAX_NAMED = 1 << 16, /* processes, threads or devices */
    MAX_DEVICES = 1024,
    MAX_UNREAD_CATEGORIES = 8,
};

struct kineto {
    struct capture *capture;
    struct kineto_processes *processes;
    struct jax *jax;
    bool is_jax; /* this and the next are what earlier readings found */
    enum file_layout layout;
    GHashTable *commands; /* string ids, by pid */
    GArray *devices;      /* struct device_row */
    GHashTable *unread;   /* the categories of GPU work that have been noted */
    bool timed_by_op;     /* has the autograd profiler's "CUDA functions" */
};

/* Events are chosen by category alone: gpu_user_annotation, cuda_sync and cuda_profiler_range look
 * like GPU work and are not. A key that is NULL matches anything. */
static const struct event_kind {
    char phase;
    const char *category, *name;
    event_converter *convert;
} event_kinds[] = {
    {'X', "cpu_op", NULL, kineto_operator},
    {'X', "cuda_runtime", NULL, kineto_runtime_call},
    {'X', "kernel", NULL, kineto_kernel},
    {'X', "python_function", NULL, kineto_python_call},
    {'X', "cuda_driver", NULL, kineto_driver_call},
    {'X', "gpu_memcpy", NULL, kineto_memcpy},
    {'X', "gpu_memset", NULL, kineto_memset},
    {'X', "user_annotation", NULL, kineto_annotation},
    {'X', "overhead", NULL, kineto_overhead},
    {'i', NULL, "[memory]", kineto_memory},
    {'i', NULL, "[OutOfMemory]", kineto_mark},
    {'i', "user_annotation", NULL, kineto_mark},
    {'s', "fwdbwd", NULL, kineto_forward_flow},
    {'f', "fwdbwd", NULL, kineto_backward_flow},
    /* Other makers' GPUs have the categories above for their work, and these for their calls. */
    {'X', "xpu_runtime", NULL, kineto_runtime_call},
    {'X', "xpu_driver", NULL, kineto_driver_call},
    {'X', "privateuse1_runtime", NULL, kineto_runtime_call},
    {'X', "privateuse1_driver", NULL, kineto_driver_call},
    /* From `cutrace export`. */
    {'b', "nvtx_range", NULL, kineto_annotation},
    {'i', "cuda_poll", NULL, kineto_poll},
    /* Until 2022. */
    {'X', "Operator", NULL, kineto_operator_or_annotation},
    {'X', "Runtime", NULL, kineto_runtime_call},
    {'X', "Kernel", NULL, kineto_kernel},
    {'X', "Memcpy", NULL, kineto_memcpy},
    {'X', "Memset", NULL, kineto_memset},
    {'s', "forward_backward", NULL, kineto_forward_flow},
    {'f', "forward_backward", NULL, kineto_backward_flow},
};

static bool matches(const char *key, const char *text)
{
    return !key || (*key == *text && strcmp(key, text) == 0);
}

static event_converter *find_converter(struct kineto *kineto, char phase,
                                       const struct kineto_record *record)
{
    const char *category = record_text(record, FIELD_CATEGORY);
    const char *name = record_text(record, FIELD_NAME), *pid = record_text(record, FIELD_PID);

    for (const struct event_kind *kind = event_kinds;
         kind < event_kinds + G_N_ELEMENTS(event_kinds); kind++)
        if (kind->phase == phase && matches(kind->category, category) && matches(kind->name, name))
            return kind->convert;

    /* torch.autograd.profiler, before Kineto, had no categories. */
    kineto->timed_by_op |= matches("CUDA functions", pid);
    return phase == 'X' && matches("CPU functions", pid) ? kineto_operator_or_annotation : NULL;
}

/* For an event that has no converter. Whatever else takes time on a stream counts as work. */
static void note_if_gpu_work(struct kineto *kineto, const struct kineto_record *record)
{
    static const char *const not_work[] = {"_user_annotation", "_sync",    "_event",
                                           "_profiler_range",  "_runtime", "_driver"};
    static const char *const work[] = {"mtia_ccp_events", "hpu_op", NULL};
    const char *category = record_text(record, FIELD_CATEGORY);

    if (!record_has(record, FIELD_STREAM) && !g_strv_contains(work, category))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(not_work); i++)
        if (g_str_has_suffix(category, not_work[i]))
            return;
    if (g_hash_table_size(kineto->unread) < MAX_UNREAD_CATEGORIES &&
        g_hash_table_add(kineto->unread, g_strdup(category)))
        capture_note_unread_work(kineto->capture, category);
}

static void read_thread_name(struct kineto *kineto, const struct kineto_record *record)
{
    const char *name = record_text(record, FIELD_GIVEN_NAME), *open = strchr(name, '(');
    const char *close = open ? strrchr(open, ')') : NULL;
    gssize length = -1;

    if (g_str_has_prefix(name, "stream ") || g_str_has_prefix(name, "Device ") ||
        g_str_has_prefix(name, "Stream #"))
        return;
    if (g_str_has_prefix(name, "thread ") && close) { /* "thread 5555 (python)" */
        name = open + 1;
        length = close - name;
    }

    struct capture_process *process = kineto_process_named(kineto->processes, record);
    if (g_hash_table_size(process->thread_names) < MAX_NAMED)
        capture_name_thread(process, kineto_id(record, FIELD_TID),
                            catalog_string(kineto->capture->catalog, name, length));
}

static void read_metadata(struct kineto *kineto, const struct kineto_record *record)
{
    const char *name = record_text(record, FIELD_NAME);

    jax_learn(kineto->jax, record);
    if (matches("thread_name", name)) {
        read_thread_name(kineto, record);
    } else if (matches("cutrace_process", name)) {
        kineto_processes_describe(kineto->processes, record);
    } else if (matches("cutrace_window", name)) {
        capture_add_window(kineto_process_named(kineto->processes, record),
                           record_integer(record, FIELD_WINDOW_START, -1),
                           record_integer(record, FIELD_WINDOW_END, -1));
    } else if (matches("process_name", name) && !kineto->is_jax &&
               g_hash_table_size(kineto->commands) < MAX_NAMED) {
        string_id command = capture_command(kineto->capture, record_text(record, FIELD_GIVEN_NAME));
        g_hash_table_insert(kineto->commands, GINT_TO_POINTER(kineto_id(record, FIELD_PID)),
                            GINT_TO_POINTER(command));
    }
}

/* Whether the file has turned out to be of another layout than it is being read as. */
static bool needs_rereading(const struct kineto *kineto)
{
    return jax_is_recognised(kineto->jax)
               ? !kineto->is_jax
               : kineto_processes_layout(kineto->processes) != kineto->layout;
}

/* False for an event that is of no use. */
static bool convert_event(struct kineto *kineto, char phase, const struct kineto_record *record,
                          struct import_item *item)
{
    if (kineto->is_jax)
        return phase == 'X' && jax_convert(kineto->jax, kineto->capture, record, item);

    event_converter *convert = find_converter(kineto, phase == 'I' ? 'i' : phase, record);
    if (convert)
        convert(kineto->capture, record, item);
    else if (phase == 'X')
        note_if_gpu_work(kineto, record);
    return convert;
}

/* A cuda_sync event tells what the call with its correlation id waited for. The call that recorded
 * an event serves as that event's id. */
static void read_synchronisation(struct kineto *kineto, const struct kineto_record *record)
{
    int64_t event = MAX(record_integer(record, FIELD_EVENT_RECORD, 0), 0);
    int64_t stream = capture_stream_number(record_integer(record, FIELD_STREAM, -1));
    int64_t event_stream = capture_stream_number(record_integer(record, FIELD_EVENT_STREAM, -1));
    struct import_item like_work = {ITEM_GPU, .gpu.correlation =
                                                  record_integer(record, FIELD_CORRELATION, 0)};
    struct capture_process *process = kineto_process_of(kineto->processes, record, &like_work);

    capture_note_operands(process, like_work.gpu.correlation,
                          (struct call_operands){.event = event, .stream_number = stream});
    capture_note_operands(process, event,
                          (struct call_operands){.event = event, .stream_number = event_stream});
}

static void read_event(struct kineto *kineto, const struct kineto_record *record)
{
    char phase = *record_text(record, FIELD_PHASE);
    const char *category = record_text(record, FIELD_CATEGORY);

    if (phase == 'M') {
        read_metadata(kineto, record);
        return;
    }
    if (phase == 'i' && g_str_has_prefix(category, "cutrace_")) {
        capture_relay_warning(kineto->capture, g_str_equal(category, "cutrace_loss"),
                              record_text(record, FIELD_NAME));
        return;
    }

    if (matches("cuda_sync", category)) {
        read_synchronisation(kineto, record);
        return;
    }

    struct import_item item;
    memset(&item, 0, sizeof item);
    if (needs_rereading(kineto) || !convert_event(kineto, phase, record, &item))
        return;
    if (!record_number(record, FIELD_START, MICROSECOND_DIGITS, &item.event.start) ||
        ((phase == 'X' || phase == 'b') &&
         !record_number(record, FIELD_DURATION, MICROSECOND_DIGITS, &item.event.duration)))
        kineto->capture->unusable_count++;
    else
        capture_add(kineto->capture, kineto_process_of(kineto->processes, record, &item), &item);
}

static void read_device(struct kineto *kineto, const struct kineto_record *record)
{
    struct device_row device = {
        .device = (int32_t)record_integer(record, FIELD_DEVICE_NUMBER, kineto->devices->len),
        .name = kineto_string(kineto->capture, record, FIELD_DEVICE_NAME),
        .uuid = kineto_string(kineto->capture, record, FIELD_DEVICE_UUID),
        .multiprocessors = record_integer(record, FIELD_MULTIPROCESSORS, 0),
        .compute_major = record_integer(record, FIELD_COMPUTE_MAJOR, 0),
        .compute_minor = record_integer(record, FIELD_COMPUTE_MINOR, 0),
        .memory_bytes = record_integer(record, FIELD_DEVICE_MEMORY, 0),
    };

    if (kineto->devices->len < MAX_DEVICES)
        g_array_append_val(kineto->devices, device);
}

/* A merged file has the first rank's root. */
static void read_identity(struct kineto *kineto, const struct kineto_record *root,
                          struct process_row *process)
{
    int64_t rank = record_integer(root, FIELD_RANK, -1);
    int64_t world_size = record_integer(root, FIELD_WORLD_SIZE, 0);

    process->world_size = CLAMP(world_size, 0, INT32_MAX);
    if (kineto->layout != LAYOUT_ONE_PROCESS)
        return;
    process->rank = CLAMP(rank, -1, INT32_MAX);
    process->host = kineto_string(kineto->capture, root, FIELD_HOST);
}

static void read_root(struct kineto *kineto, const struct kineto_record *root,
                      struct capture_process *process)
{
    struct capture *capture = kineto->capture;
    struct process_row *row = &process->row;
    int64_t base = record_integer(root, FIELD_BASE_TIME, 0);

    if (row->start < YEAR_2001 && base > 0 && base < TRACE_MAX_TIME)
        row->wall_offset = base;
    if (kineto->layout != LAYOUT_ONE_PROCESS || capture->is_our_export) {
        g_autofree char *clock = g_strdup_printf("imported from %" PRId64, row->wall_offset);
        row->clock = catalog_string(capture->catalog, clock, -1);
    }
    if (!capture->is_our_export)
        read_identity(kineto, root, row);
    row->driver_version = record_integer(root, FIELD_DRIVER_VERSION, 0);
    row->cupti_version = record_integer(root, FIELD_CUPTI_VERSION, 0);
    row->command =
        GPOINTER_TO_INT(g_hash_table_lookup(kineto->commands, GINT_TO_POINTER(row->pid)));
    for (guint i = 0; i < kineto->devices->len; i++) {
        const struct device_row *device = &g_array_index(kineto->devices, struct device_row, i);
        if (g_hash_table_contains(process->used_devices, GINT_TO_POINTER(device->device)))
            capture_describe_device(process, device);
    }
}

static void read_record(void *data, enum kineto_place place, const struct kineto_record *record)
{
    struct kineto *kineto = data;

    if (place == PLACE_EVENT)
        read_event(kineto, record);
    else if (place == PLACE_DEVICE)
        read_device(kineto, record);
    else
        for (guint i = 0; i < kineto->capture->processes->len; i++)
            read_root(kineto, record, kineto->capture->processes->pdata[i]);
}

static bool conclude(const struct kineto *kineto, const char *path, const char *cut, GError **error)
{
    g_autofree char *name = g_path_get_basename(path);

    if (capture_is_empty(kineto->capture)) {
        if (cut)
            g_set_error(error, IMPORT_ERROR, 0,
                        "%s, before any whole event; copy or export the trace again", cut);
        else
            g_set_error(
                error, IMPORT_ERROR, 0,
                "it is JSON, but holds no event of PyTorch's profiler or JAX's; give the file "
                "that export_chrome_trace() wrote after an active step, or JAX's trace.json.gz");
        return false;
    }
    if (cut)
        capture_note(kineto->capture, NOTE_LOSS,
                     "%s is %s; the whole events before that are used, and the rest are missing",
                     name, cut);
    jax_conclude(kineto->jax, kineto->capture);

    const struct capture_process *first = kineto->capture->processes->pdata[0];
    if (kineto->timed_by_op && !first->gpu_count)
        capture_note(kineto->capture, NOTE_NO_GPU_TIMES,
                     "torch.autograd.profiler timed whole operators, not kernels; profile again "
                     "with torch.profiler");
    return kineto_processes_finish(kineto->processes, error);
}

/* Sets `again` if the file must be read once more, as `kineto` then says. */
static bool read_once(struct kineto *kineto, const char *path, bool *again, GError **error)
{
    g_autoptr(GHashTable) commands = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) unread = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(struct device_row));
    g_autofree char *cut = NULL;

    kineto->commands = commands;
    kineto->unread = unread;
    kineto->devices = devices;
    kineto->processes = kineto_processes_new(
        kineto->capture, kineto->is_jax ? SOURCE_JAX : SOURCE_PYTORCH, kineto->layout);

    bool done = kineto_json_read(path, read_record, kineto, &cut, error);
    *again = done && needs_rereading(kineto);
    done = done && (*again || conclude(kineto, path, cut, error));
    kineto->is_jax = jax_is_recognised(kineto->jax);
    kineto->layout =
        kineto->is_jax ? LAYOUT_ONE_PROCESS : kineto_processes_layout(kineto->processes);
    kineto_processes_free(kineto->processes);
    return done;
}

/* A file is taken for one process of PyTorch's until it shows otherwise, which may be at its end.
 */
bool kineto_read(const char *path, struct capture *capture, GError **error)
{
    g_autoptr(Jax) jax = jax_new();
    struct kineto kineto = {.capture = capture, .jax = jax};
    bool again;

    while (read_once(&kineto, path, &again, error)) {
        if (!again)
            return true;
        capture_reset(capture);
    }
    return false;
}
