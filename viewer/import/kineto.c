#include "kineto.h"

#include <string.h>

#include "kineto_event.h"
#include "kineto_json.h"

enum {
    MICROSECOND_DIGITS = 3,
    MAX_NAMED = 1 << 16, /* processes, threads or devices */
};

struct kineto {
    struct capture *capture;
    struct capture_process *process;
    GHashTable *commands; /* string ids, by pid */
    bool pid_is_known, pid_made_calls;
    bool merged;      /* several processes made calls */
    bool timed_by_op; /* has the autograd profiler's "CUDA functions" */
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

static void read_thread_name(struct kineto *kineto, const struct kineto_record *record)
{
    const char *name = record_text(record, FIELD_GIVEN_NAME), *open = strchr(name, '(');
    const char *close = open ? strrchr(open, ')') : NULL;
    gssize length = -1;

    if (g_str_has_prefix(name, "stream ") || g_str_has_prefix(name, "Device "))
        return;
    if (g_str_has_prefix(name, "thread ") && close) { /* "thread 5555 (python)" */
        name = open + 1;
        length = close - name;
    }
    capture_name_thread(kineto->process, kineto_id(record, FIELD_TID),
                        catalog_string(kineto->capture->catalog, name, length));
}

static void read_metadata(struct kineto *kineto, const struct kineto_record *record)
{
    const char *name = record_text(record, FIELD_NAME);

    if (matches("thread_name", name) &&
        g_hash_table_size(kineto->process->thread_names) < MAX_NAMED) {
        read_thread_name(kineto, record);
    } else if (matches("process_name", name) && g_hash_table_size(kineto->commands) < MAX_NAMED) {
        string_id command = capture_command(kineto->capture, record_text(record, FIELD_GIVEN_NAME));
        g_hash_table_insert(kineto->commands, GINT_TO_POINTER(kineto_id(record, FIELD_PID)),
                            GINT_TO_POINTER(command));
    }
}

/* The process is the one that made the CUDA calls, or failing that the first to do anything. */
static void learn_pid(struct kineto *kineto, const struct kineto_record *record,
                      const struct import_item *item)
{
    bool is_call = item->type == ITEM_CALL;
    int64_t pid;

    if (item->type == ITEM_GPU || (kineto->pid_is_known && !is_call) ||
        !record_number(record, FIELD_PID, 0, &pid) || pid < 0)
        return;
    if (kineto->pid_made_calls)
        kineto->merged |= pid != kineto->process->row.pid;
    else
        kineto->process->row.pid = pid;
    kineto->pid_is_known = true;
    kineto->pid_made_calls |= is_call;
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
    event_converter *convert = find_converter(kineto, phase == 'I' ? 'i' : phase, record);
    if (!convert)
        return;

    struct import_item item;
    memset(&item, 0, sizeof item);
    if (!record_number(record, FIELD_START, MICROSECOND_DIGITS, &item.event.start) ||
        ((phase == 'X' || phase == 'b') &&
         !record_number(record, FIELD_DURATION, MICROSECOND_DIGITS, &item.event.duration))) {
        kineto->capture->unusable_count++;
        return;
    }
    convert(kineto->capture, record, &item);
    learn_pid(kineto, record, &item);
    capture_add(kineto->capture, kineto->process, &item);
}

static void read_device(struct kineto *kineto, const struct kineto_record *record)
{
    guint position = g_hash_table_size(kineto->process->devices);
    struct device_row device = {
        .device = (int32_t)record_integer(record, FIELD_DEVICE_NUMBER, position),
        .name = kineto_string(kineto->capture, record, FIELD_DEVICE_NAME),
        .multiprocessors = record_integer(record, FIELD_MULTIPROCESSORS, 0),
        .compute_major = record_integer(record, FIELD_COMPUTE_MAJOR, 0),
        .compute_minor = record_integer(record, FIELD_COMPUTE_MINOR, 0),
        .memory_bytes = record_integer(record, FIELD_DEVICE_MEMORY, 0),
    };

    if (position < MAX_NAMED)
        capture_describe_device(kineto->process, &device);
}

static void read_root(struct kineto *kineto, const struct kineto_record *record)
{
    struct process_row *process = &kineto->process->row;
    int64_t base = record_integer(record, FIELD_BASE_TIME, 0);
    int64_t rank = record_integer(record, FIELD_RANK, -1);
    int64_t world_size = record_integer(record, FIELD_WORLD_SIZE, 0);

    if (process->start < YEAR_2001 && base > 0 && base < TRACE_MAX_TIME)
        process->wall_offset = base;
    process->rank = CLAMP(rank, -1, INT32_MAX);
    process->world_size = CLAMP(world_size, 0, INT32_MAX);
    process->host = kineto_string(kineto->capture, record, FIELD_HOST);
    process->driver_version = record_integer(record, FIELD_DRIVER_VERSION, 0);
    process->cupti_version = record_integer(record, FIELD_CUPTI_VERSION, 0);
    process->command =
        GPOINTER_TO_INT(g_hash_table_lookup(kineto->commands, GINT_TO_POINTER(process->pid)));
}

static void read_record(void *data, enum kineto_place place, const struct kineto_record *record)
{
    if (place == PLACE_EVENT)
        read_event(data, record);
    else if (place == PLACE_DEVICE)
        read_device(data, record);
    else
        read_root(data, record);
}

static bool conclude(const struct kineto *kineto, const char *path, const char *cut, GError **error)
{
    g_autofree char *name = g_path_get_basename(path);

    if (capture_is_empty(kineto->capture)) {
        if (cut)
            g_set_error(error, IMPORT_ERROR, 0,
                        "%s, before any whole event; copy or export the trace again", cut);
        else
            g_set_error(error, IMPORT_ERROR, 0,
                        "it is JSON, but holds no event of PyTorch's profiler; "
                        "give the file that export_chrome_trace() wrote after an active step");
        return false;
    }
    if (cut)
        capture_note(kineto->capture, NOTE_LOSS,
                     "%s is %s; the whole events before that are used, and the rest are missing",
                     name, cut);
    if (kineto->merged)
        capture_note(kineto->capture, NOTE_WARNING,
                     "%s holds the calls of several processes, which are read as one, so GPU work "
                     "may be tied to the wrong launch; give each rank's own file instead",
                     name);
    if (kineto->timed_by_op && !kineto->process->gpu_count)
        capture_note(kineto->capture, NOTE_NO_GPU_TIMES,
                     "torch.autograd.profiler timed whole operators, not kernels; profile again "
                     "with torch.profiler");
    return true;
}

bool kineto_read(const char *path, struct capture *capture, GError **error)
{
    g_autoptr(GHashTable) commands = g_hash_table_new(NULL, NULL);
    g_autofree char *cut = NULL;
    struct kineto kineto = {
        .capture = capture,
        .process = capture_add_process(capture, SOURCE_PYTORCH),
        .commands = commands,
    };

    return kineto_json_read(path, read_record, &kineto, &cut, error) &&
           conclude(&kineto, path, cut, error);
}
