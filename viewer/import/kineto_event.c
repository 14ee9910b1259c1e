#include "kineto_event.h"

#include <stdlib.h>
#include <string.h>

#include "base/range_style.h"
#include "kineto_collective.h"
#include "tracefile/range_name.h"

enum {
    DEVICE_TYPE_CPU = 0 /* c10::DeviceType */
};

size_t kineto_label_length(const char *pid)
{
    size_t length = strlen(pid), end = length;

    while (end && g_ascii_isdigit(pid[end - 1]))
        end--;
    if (end == length || strcspn(pid, "0123456789") == end)
        return 0;
    return end && pid[end - 1] == '-' && (end == 1 || pid[end - 2] == ' ') ? end - 1 : end;
}

int64_t kineto_id(const struct kineto_record *record, enum kineto_field field)
{
    const char *text = record_text(record, field);
    int64_t id;

    if (!record_number(record, field, 0, &id))
        id = g_str_has_prefix(text, "stream ") ? g_ascii_strtoll(strchr(text, ' '), NULL, 10)
             : field == FIELD_PID && kineto_label_length(text)
                 ? g_ascii_strtoll(text + kineto_label_length(text), NULL, 10)
             : *text ? g_str_hash(text)
                     : 0;
    /* PyTorch itself cuts thread ids to 32 bits, signed in some events and not in others. */
    return (int32_t)id;
}

string_id kineto_string(struct capture *capture, const struct kineto_record *record,
                        enum kineto_field field)
{
    const struct value *value = &record->values[field];

    return record_has(record, field)
               ? catalog_string(capture->catalog, value->text, (gssize)value->length)
               : 0;
}

int64_t kineto_amount(const struct kineto_record *record, enum kineto_field field)
{
    return capture_amount(record_integer(record, field, 0));
}

void kineto_runtime_call(struct capture *capture, const struct kineto_record *record,
                         struct import_item *item)
{
    item->type = ITEM_CALL;
    item->call.thread = kineto_id(record, FIELD_TID);
    item->call.name = capture_call_name(capture, record_text(record, FIELD_NAME));
    item->call.correlation = record_integer(record, FIELD_CORRELATION, 0);
    item->call.result = record_integer(record, FIELD_RESULT, 0);
}

void kineto_poll(struct capture *capture, const struct kineto_record *record,
                 struct import_item *item)
{
    item->type = ITEM_POLL;
    item->poll.thread = kineto_id(record, FIELD_TID);
    item->poll.name = capture_call_name(capture, record_text(record, FIELD_NAME));
    item->poll.count = kineto_amount(record, FIELD_COUNT);
}

void kineto_driver_call(struct capture *capture, const struct kineto_record *record,
                        struct import_item *item)
{
    kineto_runtime_call(capture, record, item);
    item->call.flags = CALL_DRIVER;
}

static void convert_gpu_work(struct capture *capture, const struct kineto_record *record,
                             enum gpu_kind kind, const struct shape_row *shape,
                             struct import_item *item)
{
    struct gpu_row *work = &item->gpu;

    item->type = ITEM_GPU;
    work->kind = kind;
    work->device = kineto_id(record, record_has(record, FIELD_DEVICE) ? FIELD_DEVICE : FIELD_PID);
    work->stream = record_integer(record, FIELD_STREAM, kineto_id(record, FIELD_TID));
    work->context = record_integer(record, FIELD_CONTEXT, 0);
    work->correlation = record_integer(record, FIELD_CORRELATION, 0);
    work->bytes = kineto_amount(record, FIELD_BYTES);
    work->flags = record_integer(record, FIELD_UNTIMED, 0) ? GPU_UNTIMED : 0;
    work->graph = record_integer(record, FIELD_GRAPH, 0);
    work->graph_node = record_integer(record, FIELD_GRAPH_NODE, 0);
    work->shape = catalog_intern(capture->catalog, TABLE_SHAPE, shape);
}

void kineto_parse_extent(const char *text, int64_t extent[3])
{
    for (size_t i = 0; i < 3 && text && *text; i++, text = strchr(text + 1, ','))
        extent[i] = (uint32_t)strtoul(text + 1 + (text[1] == '"'), NULL, 10);
}

void kineto_kernel(struct capture *capture, const struct kineto_record *record,
                   struct import_item *item)
{
    /* PyTorch gives only the sum of static and dynamic shared memory. */
    struct shape_row shape = {.registers = kineto_amount(record, FIELD_REGISTERS),
                              .static_shared = kineto_amount(record, FIELD_SHARED_MEMORY)};

    kineto_parse_extent(record_text(record, FIELD_GRID), shape.grid);
    kineto_parse_extent(record_text(record, FIELD_BLOCK), shape.block);
    convert_gpu_work(capture, record, GPU_KERNEL, &shape, item);
    item->gpu.name = kineto_string(capture, record, FIELD_NAME);
    item->gpu.collective = kineto_collective(capture, record);
}

int64_t kineto_word_after(const char *text, const char *marker, const char *const *words)
{
    const char *at = strstr(text, marker);
    int64_t found = 0;

    for (int64_t i = 0; at && words[i]; i++)
        if (g_str_has_prefix(at + strlen(marker), words[i]))
            found = i;
    return found;
}

static const char *const copy_kinds[] = {"Unknown", "HtoD",     "DtoH",     "HtoA",     "AtoH",
                                         "AtoA",    "AtoD",     "DtoA",     "DtoD",     "HtoH",
                                         "PtoP",    "UVM_HtoD", "UVM_DtoH", "UVM_DtoD", NULL};
/* As PyTorch on ROCm once named them: "CopyHostToDevice". */
static const char *const rocm_copy_kinds[] = {
    "?", "HostToDevice", "DeviceToHost", "?", "?", "?", "?", "?", "DeviceToDevice", NULL};
static const char *const memory_kinds[] = {"Unknown",       "Pageable",       "Pinned",
                                           "Device",        "Array",          "Managed",
                                           "Device Static", "Managed Static", NULL};

/* "Memcpy HtoD (Pageable -> Device)" */
void kineto_memcpy(struct capture *capture, const struct kineto_record *record,
                   struct import_item *item)
{
    const char *name = record_text(record, FIELD_NAME);
    struct shape_row shape = {
        .copy_kind = kineto_word_after(name, " ", copy_kinds)
                         ?: kineto_word_after(name, "Copy", rocm_copy_kinds),
        .source_kind = kineto_word_after(name, "(", memory_kinds),
        .target_kind = kineto_word_after(name, "-> ", memory_kinds),
        .source_device = record_integer(record, FIELD_FROM_DEVICE, 0),
        .target_device = record_integer(record, FIELD_TO_DEVICE, 0),
        .migration_cause = record_integer(record, FIELD_MIGRATION_CAUSE, 0),
    };
    convert_gpu_work(capture, record, GPU_MEMCPY, &shape, item);
}

/* "Memset (Device)" */
void kineto_memset(struct capture *capture, const struct kineto_record *record,
                   struct import_item *item)
{
    struct shape_row shape = {
        .target_kind = kineto_word_after(record_text(record, FIELD_NAME), "(", memory_kinds)};
    convert_gpu_work(capture, record, GPU_MEMSET, &shape, item);
}

/* "train.py(12): step". Other text, such as "<built-in function len>", is a function's name. */
static struct frame_row parse_python_frame(struct catalog *catalog, const char *text, size_t length)
{
    struct frame_row frame = {.kind = FRAME_PYTHON};
    const char *close = memmem(text, length, "): ", 3);
    const char *open = close ? memrchr(text, '(', close - text) : NULL;

    if (open && strspn(open + 1, "-0123456789") == (size_t)(close - open - 1)) {
        frame.file = catalog_string(catalog, text, open - text);
        frame.line = (int32_t)strtol(open + 1, NULL, 10);
        length -= close + 3 - text;
        text = close + 3;
    }
    frame.function = catalog_string(catalog, text, (gssize)length);
    return frame;
}

/* Frames joined by semicolons, innermost first. */
static stack_id parse_call_stack(struct catalog *catalog, const char *text)
{
    stack_id stack = 0;

    for (const char *end = text + strlen(text); end > text;) {
        const char *separator = memrchr(text, ';', end - text);
        const char *start = separator ? separator + 1 : text;

        if (start < end) {
            struct frame_row frame = parse_python_frame(catalog, start, end - start);
            stack = catalog_push_frame(catalog, stack, &frame);
        }
        end = separator ? separator : text;
    }
    return stack;
}

static void begin_range(const struct kineto_record *record, enum range_style style,
                        struct import_item *item)
{
    item->type = ITEM_RANGE;
    item->range.style = style;
    item->range.thread = kineto_id(record, FIELD_TID);
}

static void convert_scope(struct capture *capture, const struct kineto_record *record,
                          enum range_style style, struct import_item *item)
{
    const char *name = record_text(record, FIELD_NAME);
    struct inputs_row inputs = {
        .dims = kineto_string(capture, record,
                              record_has(record, FIELD_INPUT_DIMS) ? FIELD_INPUT_DIMS
                                                                   : FIELD_OLD_INPUT_DIMS),
        .types = kineto_string(capture, record, FIELD_INPUT_TYPES),
        .values = kineto_string(capture, record, FIELD_INPUT_VALUES),
    };
    enum range_style stated = range_style_named(record_text(record, FIELD_STYLE));

    begin_range(record, stated ? stated : style, item);
    item->range.domain = kineto_string(capture, record, FIELD_DOMAIN);
    if (style == RANGE_OPERATOR && stated == RANGE_PUSH_POP)
        item->range.flags = RANGE_IS_OPERATOR;
    if (strpbrk(name, "0123456789"))
        range_name_parse(capture->catalog, name, &item->range);
    else
        item->range.name = kineto_string(capture, record, FIELD_NAME);
    if (inputs.dims || inputs.types || inputs.values)
        item->range.inputs = catalog_intern(capture->catalog, TABLE_INPUTS, &inputs);
    item->stack = parse_call_stack(capture->catalog, record_text(record, FIELD_CALL_STACK));
    item->collective = kineto_collective(capture, record);
}

void kineto_annotation(struct capture *capture, const struct kineto_record *record,
                       struct import_item *item)
{
    convert_scope(capture, record, RANGE_ANNOTATION, item);
}

static bool is_backward(const struct kineto_record *record)
{
    const char *name = record_text(record, FIELD_NAME);

    return record_integer(record, FIELD_FORWARD_THREAD, 0) > 0 ||
           g_str_has_prefix(name, "autograd::engine::evaluate_function") ||
           g_str_has_prefix(name, "torch::autograd::");
}

void kineto_operator(struct capture *capture, const struct kineto_record *record,
                     struct import_item *item)
{
    int64_t sequence = record_integer(record, FIELD_SEQUENCE, -1);
    bool is_step = g_str_has_prefix(record_text(record, FIELD_NAME), "ProfilerStep#");

    convert_scope(capture, record, is_step ? RANGE_ANNOTATION : RANGE_OPERATOR, item);
    if (sequence >= 0 && sequence < TRACE_MAX_TIME)
        item->range.sequence = sequence + 1;
    if (is_backward(record))
        item->range.flags |= RANGE_IS_BACKWARD;
}

/* Older traces have one category for both. An operator has a namespace, or is autograd's. */
void kineto_operator_or_annotation(struct capture *capture, const struct kineto_record *record,
                                   struct import_item *item)
{
    const char *name = record_text(record, FIELD_NAME);

    if (strstr(name, "::") || strstr(name, "Backward") || g_str_has_prefix(name, "detach") ||
        record_has(record, FIELD_SEQUENCE))
        kineto_operator(capture, record, item);
    else
        kineto_annotation(capture, record, item);
}

void kineto_python_call(struct capture *capture, const struct kineto_record *record,
                        struct import_item *item)
{
    const char *name = record_text(record, FIELD_NAME);
    const char *address = *name == '<' ? strstr(name, " at 0x") : NULL;
    g_autofree char *without_address = NULL;

    /* "<built-in method get of dict object at 0x7fe0>" is one function, whatever the object. */
    if (address)
        name = without_address = g_strdup_printf("%.*s>", (int)(address - name), name);

    struct frame_row frame = parse_python_frame(capture->catalog, name, strlen(name));
    begin_range(record, RANGE_PYTHON, item);
    item->range.name = catalog_string(capture->catalog, name, -1);
    item->frame = catalog_intern(capture->catalog, TABLE_FRAME, &frame);
}

void kineto_overhead(struct capture *capture, const struct kineto_record *record,
                     struct import_item *item)
{
    begin_range(record, RANGE_OVERHEAD, item);
    item->range.name = kineto_string(capture, record, FIELD_NAME);
}

void kineto_mark(struct capture *capture, const struct kineto_record *record,
                 struct import_item *item)
{
    convert_scope(capture, record, RANGE_MARK, item);
}

void kineto_memory(G_GNUC_UNUSED struct capture *capture, const struct kineto_record *record,
                   struct import_item *item)
{
    struct memory_row *memory = &item->memory;
    bool on_host = record_integer(record, FIELD_MEMORY_DEVICE_TYPE, 0) == DEVICE_TYPE_CPU;
    int64_t bytes = record_integer(record, FIELD_MEMORY_BYTES, 0);

    item->type = ITEM_MEMORY;
    memory->thread = kineto_id(record, FIELD_TID);
    memory->device = on_host ? -1 : kineto_id(record, FIELD_MEMORY_DEVICE);
    memory->kind = on_host ? MEMORY_PAGEABLE : MEMORY_DEVICE;
    memory->flags = MEMORY_FRAMEWORK;
    memory->address = record_integer(record, FIELD_MEMORY_ADDRESS, 0);
    memory->bytes = bytes < 0 ? -capture_amount(-bytes) : capture_amount(bytes);
    if (record_has(record, FIELD_TOTAL_ALLOCATED)) {
        memory->flags |= MEMORY_HAS_TOTALS;
        memory->total_allocated = kineto_amount(record, FIELD_TOTAL_ALLOCATED);
        memory->total_reserved = kineto_amount(record, FIELD_TOTAL_RESERVED);
    }
}

void kineto_forward_flow(G_GNUC_UNUSED struct capture *capture, const struct kineto_record *record,
                         struct import_item *item)
{
    item->type = ITEM_FORWARD_FLOW;
    item->flow.thread = kineto_id(record, FIELD_TID);
    item->flow.id = kineto_id(record, FIELD_FLOW);
}

void kineto_backward_flow(struct capture *capture, const struct kineto_record *record,
                          struct import_item *item)
{
    kineto_forward_flow(capture, record, item);
    item->type = ITEM_BACKWARD_FLOW;
}
