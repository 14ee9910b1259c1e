/* The names and details are those of xla/backends/profiler/gpu/cupti_collector.cc in
 * https://github.com/openxla/xla. */
#include "jax.h"

#include <stdlib.h>
#include <string.h>

#include "kineto_event.h"
#include "tracefile/range_name.h"
#include "tracefile/wide_hash.h"

enum {
    MAX_NAMED = 1 << 16,
    XLA_MAX_EVENTS = 1000000, /* it keeps only the earliest */
    OTHER_DEVICE = -1,        /* such as a TPU */
};

#define GPU_PREFIX "/device:GPU:"
#define STREAM_PREFIX "Stream #"

struct jax {
    GHashTable *devices; /* a GPU's number or OTHER_DEVICE, by pid */
    GHashTable *streams; /* its number, by pid and tid */
    bool is_recognised, has_other_work;
    uint64_t event_count;
};

struct jax *jax_new(void)
{
    struct jax *jax = g_new0(struct jax, 1);

    jax->devices = g_hash_table_new(NULL, NULL);
    jax->streams = g_hash_table_new(wide_hash, NULL);
    return jax;
}

void jax_free(struct jax *jax)
{
    g_hash_table_unref(jax->devices);
    g_hash_table_unref(jax->streams);
    g_free(jax);
}

static void *thread_key(const struct kineto_record *record)
{
    return GSIZE_TO_POINTER((uint64_t)kineto_id(record, FIELD_PID) << 32 |
                            (uint32_t)kineto_id(record, FIELD_TID));
}

/* The number after `key` in a text such as "regs:16 grid:64,1,1", or 0. */
static int64_t number_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);

    return at ? capture_amount(g_ascii_strtoll(at + strlen(key), NULL, 10)) : 0;
}

void jax_learn(struct jax *jax, const struct kineto_record *record)
{
    const char *what = record_text(record, FIELD_NAME),
               *name = record_text(record, FIELD_GIVEN_NAME);

    if (g_hash_table_size(jax->devices) + g_hash_table_size(jax->streams) >= MAX_NAMED)
        return;
    if (g_str_equal(what, "thread_name") && g_str_has_prefix(name, STREAM_PREFIX))
        g_hash_table_insert(jax->streams, thread_key(record),
                            GINT_TO_POINTER(number_after(name, STREAM_PREFIX)));
    if (!g_str_equal(what, "process_name"))
        return;
    if (strstr(name, "/device:"))
        g_hash_table_insert(jax->devices, GINT_TO_POINTER(kineto_id(record, FIELD_PID)),
                            GINT_TO_POINTER(strstr(name, GPU_PREFIX)
                                                ? number_after(name, GPU_PREFIX)
                                                : OTHER_DEVICE));
    jax->is_recognised |= strstr(name, "/device:") || strstr(name, "/host:CPU");
}

bool jax_is_recognised(const struct jax *jax)
{
    return jax->is_recognised;
}

static struct shape_row kernel_shape(const char *details)
{
    struct shape_row shape = {.registers = number_after(details, "regs:"),
                              .static_shared = number_after(details, "static_shared:"),
                              .dynamic_shared = number_after(details, "dynamic_shared:")};

    kineto_parse_extent(strchr(strstr(details, "grid:") ?: "", ':'), shape.grid);
    kineto_parse_extent(strchr(strstr(details, "block:") ?: "", ':'), shape.block);
    return shape;
}

static enum memory_kind memory_kind_after(const char *details, const char *key)
{
    static const char *const kinds[] = {"unknown",       "pageable",       "pinned",
                                        "device",        "array",          "managed",
                                        "device_static", "managed_static", NULL};

    return kineto_word_after(details, key, kinds);
}

static enum copy_kind copy_kind_of(const char *name)
{
    static const char *const kinds[] = {"Other", "H2D", "D2H", "?", "?",   "?",
                                        "?",     "?",   "D2D", "?", "P2P", NULL};

    return kineto_word_after(name, "Memcpy", kinds);
}

static void convert_gpu_work(struct capture *capture, const struct kineto_record *record,
                             struct gpu_row *work)
{
    const char *name = record_text(record, FIELD_NAME);
    const char *copy = record_text(record, FIELD_XLA_MEMCPY),
               *fill = record_text(record, FIELD_XLA_MEMSET);
    struct shape_row shape = {0};

    if (*copy || g_str_has_prefix(name, "Memcpy")) {
        work->kind = GPU_MEMCPY;
        work->bytes = number_after(copy, "size:");
        shape.copy_kind = copy_kind_of(name);
        shape.source_kind = memory_kind_after(copy, "kind_src:");
        shape.target_kind = memory_kind_after(copy, "kind_dst:");
    } else if (*fill || g_str_has_prefix(name, "Memset")) {
        work->kind = GPU_MEMSET;
        work->bytes = number_after(fill, "num_bytes:");
        shape.target_kind = memory_kind_after(fill, "kind:");
    } else {
        work->kind = GPU_KERNEL;
        work->name = kineto_string(capture, record, FIELD_NAME);
        shape = kernel_shape(record_text(record, FIELD_XLA_KERNEL));
    }
    work->shape = catalog_intern(capture->catalog, TABLE_SHAPE, &shape);
    work->correlation = record_integer(record, FIELD_XLA_CORRELATION, 0);
    work->graph = record_integer(record, FIELD_XLA_GRAPH, 0);
    work->graph_node = record_integer(record, FIELD_XLA_GRAPH_NODE, 0);
}

/* A GPU's other threads, such as "XLA Ops", only sum up its streams. */
static bool convert_on_gpu(const struct jax *jax, struct capture *capture,
                           const struct kineto_record *record, struct import_item *item)
{
    void *stream = GINT_TO_POINTER(kineto_id(record, FIELD_TID));
    bool on_stream = g_hash_table_lookup_extended(jax->streams, thread_key(record), NULL, &stream);

    if (!(on_stream && record_has(record, FIELD_XLA_CORRELATION)) &&
        !record_has(record, FIELD_XLA_KERNEL) && !record_has(record, FIELD_XLA_MEMCPY) &&
        !record_has(record, FIELD_XLA_MEMSET))
        return false;
    item->type = ITEM_GPU;
    item->gpu.stream = GPOINTER_TO_INT(stream);
    convert_gpu_work(capture, record, &item->gpu);
    return true;
}

static bool is_call_name(const char *name, const char *prefix)
{
    return g_str_has_prefix(name, prefix) && g_ascii_isupper(name[strlen(prefix)]);
}

/* A launch bears the name of what it launched, so the call's own is inferred. */
static char *call_name(const struct kineto_record *record)
{
    const char *name = record_text(record, FIELD_NAME);

    if (is_call_name(name, "cu") || is_call_name(name, "cuda") || is_call_name(name, "hip"))
        return g_strndup(name, strcspn(name, " ")); /* "cuGraphLaunch (CudaGraph:12)" */
    if (g_str_has_prefix(name, "Memcpy"))
        return g_strdup(strstr(record_text(record, FIELD_XLA_MEMCPY), "async:0") ? "cuMemcpy"
                                                                                 : "cuMemcpyAsync");
    if (g_str_has_prefix(name, "Memset"))
        return g_strdup("cuMemsetAsync");
    return g_strdup("cuLaunchKernel");
}

static void convert_call(struct capture *capture, const struct kineto_record *record,
                         struct import_item *item)
{
    g_autofree char *name = call_name(record);

    item->type = ITEM_CALL;
    item->call.name = capture_call_name(capture, name);
    item->call.correlation = record_integer(record, FIELD_XLA_CORRELATION, 0);
    item->call.flags = is_call_name(name, "cu") ? CALL_DRIVER : 0;
}

/* "$train.py:12 step", or "$builtins len". */
static void convert_python_call(struct catalog *catalog, const char *text, struct import_item *item)
{
    const char *space = strrchr(text, ' ');
    const char *colon = space ? memrchr(text, ':', space - text) : NULL;
    struct frame_row frame = {.kind = FRAME_PYTHON,
                              .function = catalog_string(catalog, colon ? space + 1 : text, -1)};

    if (colon) {
        frame.file = catalog_string(catalog, text, colon - text);
        frame.line = (int32_t)strtol(colon + 1, NULL, 10);
    }
    item->range.style = RANGE_PYTHON;
    item->range.name = frame.function;
    item->frame = catalog_intern(catalog, TABLE_FRAME, &frame);
}

static void convert_range(struct catalog *catalog, const struct kineto_record *record,
                          struct import_item *item)
{
    const char *name = record_text(record, FIELD_NAME);
    g_autofree char *step = NULL;

    item->type = ITEM_RANGE;
    if (*name == '$') {
        convert_python_call(catalog, name + 1, item);
        return;
    }
    if (record_has(record, FIELD_XLA_STEP)) /* a StepTraceAnnotation */
        name = step = g_strconcat("step ", record_text(record, FIELD_XLA_STEP), NULL);
    item->range.style = RANGE_ANNOTATION;
    range_name_parse(catalog, name, &item->range);
}

bool jax_convert(struct jax *jax, struct capture *capture, const struct kineto_record *record,
                 struct import_item *item)
{
    void *device;

    jax->event_count++;
    if (g_hash_table_lookup_extended(jax->devices, GINT_TO_POINTER(kineto_id(record, FIELD_PID)),
                                     NULL, &device)) {
        item->gpu.device = GPOINTER_TO_INT(device);
        jax->has_other_work |= item->gpu.device == OTHER_DEVICE;
        return item->gpu.device != OTHER_DEVICE && convert_on_gpu(jax, capture, record, item);
    }
    if (record_has(record, FIELD_XLA_KERNEL)) {
        jax->has_other_work = true;
        return false;
    }
    /* Every row of the host has its thread in the same column. */
    item->call.thread = kineto_id(record, FIELD_TID);
    if (record_has(record, FIELD_XLA_CORRELATION))
        convert_call(capture, record, item);
    else
        convert_range(capture->catalog, record, item);
    return true;
}

void jax_conclude(const struct jax *jax, struct capture *capture)
{
    if (jax->has_other_work)
        capture_note_unread_work(capture, "a device that is not named as a GPU");
    if (jax->event_count == XLA_MAX_EVENTS)
        capture_note(capture, NOTE_LOSS,
                     "JAX kept only the first 1,000,000 events; profile fewer steps, or raise "
                     "TF_PROFILER_TRACE_VIEWER_MAX_EVENTS");
}
