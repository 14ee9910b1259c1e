#include "commands/html/details.h"

#include <inttypes.h>

#include "analysis/attribution/collapse.h"
#include "analysis/host/cause.h"
#include "base/units.h"
#include "commands/html/records.h"
#include "commands/html/texts.h"
#include "commands/html/utilisation.h"
#include "tracefile/range_name.h"
#include "tracefile/wide_hash.h"

enum {
    MOST_STACK_LINKS = 150000,
    MOST_FACTS = 150000,
};

/* The page colours by these. */
enum event_class {
    EVENT_HOST,
    EVENT_COMPUTE,
    EVENT_COMMUNICATION,
    EVENT_COPY,
    EVENT_FAILED,
};

/* Fields that are not numbers are indices of texts or of other records. */
struct event_record {
    int64_t name, class, facts, place, launch_call, launch_thread;
};

/* A stack of 0 with `left_out` set had no room. */
struct place_record {
    int64_t stack, line, left_out;
};

struct stack_details {
    int64_t caller, frame;
};

struct frame_record {
    int64_t kind, name, file, line, library;
};

/* A list of labelled values, last first, so that lists which begin alike share their beginning. */
struct fact_record {
    int64_t previous, label, value;
};

struct details {
    struct page *page;
    struct records *events, *places, *stacks, *frames, *facts;
    GHashTable *known_places; /* site and capture site, to an index in `places` */
    int64_t last_fact;        /* of the event being described; -1 if they have no room */
};

struct details *details_new(struct page *page)
{
    struct details *details = g_new(struct details, 1);

    *details = (struct details){
        .page = page,
        .events = records_new(sizeof(struct event_record), SIZE_MAX),
        .places = records_new(sizeof(struct place_record), SIZE_MAX),
        .stacks = records_new(sizeof(struct stack_details), MOST_STACK_LINKS),
        .frames = records_new(sizeof(struct frame_record), MOST_STACK_LINKS),
        .facts = records_new(sizeof(struct fact_record), MOST_FACTS),
        .known_places = g_hash_table_new_full(wide_hash_at, g_int64_equal, g_free, NULL),
    };
    return details;
}

void details_free(struct details *details)
{
    records_free(details->events);
    records_free(details->places);
    records_free(details->stacks);
    records_free(details->frames);
    records_free(details->facts);
    g_hash_table_unref(details->known_places);
    g_free(details);
}

static int64_t add_frame(struct details *details, const struct shown_frame *frame)
{
    struct page_texts *texts = details->page->texts;
    g_autofree char *label = shown_frame_label(frame, false);
    struct frame_record record = {frame->kind, page_text(texts, label),
                                  page_text(texts, frame->file), frame->line,
                                  page_text(texts, frame->library)};

    return records_add(details->frames, &record);
}

static struct place_record describe_place(struct details *details, const struct launch_place *place)
{
    const struct user_line *line = attribution_launch_line(details->page->attribution, place);
    g_autoptr(GPtrArray) frames = collapsed_frames(details->page->attribution, place);
    struct place_record record = {.line =
                                      page_text(details->page->texts, line ? line->text : NULL)};

    for (guint i = 0; i < frames->len && !record.left_out; i++) {
        struct stack_details link = {record.stack, add_frame(details, frames->pdata[i])};

        record.stack = link.frame ? records_add(details->stacks, &link) : 0;
        record.left_out = !record.stack;
    }
    return record;
}

static int64_t add_place(struct details *details, const struct launch_place *place)
{
    int64_t key = place->capture_site << 32 | place->site;
    void *index = NULL;

    if (!g_hash_table_lookup_extended(details->known_places, &key, NULL, &index)) {
        struct place_record record = describe_place(details, place);

        index = GSIZE_TO_POINTER(records_add(details->places, &record));
        g_hash_table_insert(details->known_places, g_memdup2(&key, sizeof key), index);
    }
    return (int64_t)GPOINTER_TO_SIZE(index);
}

/* An empty value is left out. */
G_GNUC_PRINTF(3, 4)
static void add_fact(struct details *details, const char *label, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!*value || details->last_fact < 0)
        return;

    struct fact_record fact = {details->last_fact, page_text(details->page->texts, label),
                               page_text(details->page->texts, value)};
    int64_t index = records_add(details->facts, &fact);
    details->last_fact = index ? index : -1;
}

static void add_dimensions(struct details *details, const char *label, const int64_t *size)
{
    if (size[0])
        add_fact(details, label, "%" PRId64 " × %" PRId64 " × %" PRId64, size[0], size[1], size[2]);
}

static void add_size(struct details *details, const char *label, int64_t bytes)
{
    if (bytes)
        add_fact(details, label, "%s", human_bytes((double)bytes).text);
}

static void add_shape(struct details *details, shape_id id, int64_t bytes)
{
    const struct shape_row *shape = catalog_shape(details->page->run->catalog, id);

    add_dimensions(details, "Grid", shape->grid);
    add_dimensions(details, "Block", shape->block);
    if (shape->registers)
        add_fact(details, "Registers", "%" PRId64 " a thread", shape->registers);
    add_size(details, "Static shared", shape->static_shared);
    add_size(details, "Dynamic shared", shape->dynamic_shared);
    add_size(details, "Local a thread", shape->local_per_thread);
    if (shape->source_kind || shape->target_kind)
        add_fact(details, "Memory", "%s → %s", memory_kind_name(shape->source_kind),
                 memory_kind_name(shape->target_kind));
    add_size(details, "Size", bytes);
}

static void add_collective(struct details *details, collective_id id)
{
    const struct run *run = details->page->run;
    const struct collective_row *collective = catalog_collective(run->catalog, id);

    add_fact(details, "Collective", "%s", run_text(run, collective->kind));
    if (collective->elements_in)
        add_fact(details, "Elements", "%s %s", human_count(collective->elements_in).text,
                 run_text(run, collective->element_type));
    if (collective->bytes)
        add_fact(details, "Message", "%s", human_bytes(collective->bytes).text);
    if (collective->group_size)
        add_fact(details, "Group", "%" PRId64 " ranks", collective->group_size);
}

static struct event_record describe_work(struct details *details, const struct gpu_row *work)
{
    const struct page *page = details->page;
    const char *name = names_gpu_work(page->run->names, work);

    add_shape(details, work->shape, work->bytes);
    add_collective(details, work->collective);
    if (work->graph)
        add_fact(details, "Graph", "%" PRId64, work->graph);
    if (!gpu_is_timed(work))
        add_fact(details, "Note", "it ran at about this time, but its own times were lost");
    return (struct event_record){
        .name = page_symbol(page->texts, name),
        .class = EVENT_COMPUTE + usage_of(kernel_class_of(page->kernel_classes, work)),
        .place = add_place(details, &(struct launch_place){work->site, work->capture_site, name}),
        .launch_call = page_text(page->texts, run_text(page->run, work->launch_call)),
        .launch_thread = work->launch_thread,
    };
}

static struct event_record describe_call(struct details *details, const struct call_row *call)
{
    const struct page *page = details->page;
    const char *kernel = call->kernel ? names_demangled(page->run->names, call->kernel) : NULL;
    const char *result = cuda_result_name(call->result, call->flags);

    if (call->result)
        add_fact(details, "Result", "%s (%" PRId64 ")", result ? result : "unknown", call->result);
    if (kernel)
        add_fact(details, "Kernel", "%s", kernel);
    add_shape(details, call->shape, call->bytes);
    if (call->flags & CALL_CAPTURED)
        add_fact(details, "Note", "captured into a graph, so it ran nothing");
    return (struct event_record){
        .name = page_text(page->texts, run_text(page->run, call->name)),
        .class = call_failed(call) ? EVENT_FAILED : EVENT_HOST,
        .place = add_place(details, &(struct launch_place){call->site, .kernel = kernel}),
    };
}

static struct event_record describe_range(struct details *details, const struct range_row *range)
{
    const struct run *run = details->page->run;
    const struct inputs_row *inputs = catalog_inputs(run->catalog, range->inputs);
    g_autoptr(GString) name = g_string_new(NULL);

    if (range->flags & RANGE_IS_OPERATOR)
        g_string_append(name, run_text(run, range->name));
    else
        range_name_expand(run->catalog, range, name);
    add_fact(details, "Domain", "%s", run_text(run, range->domain));
    add_fact(details, "Input types", "%s", run_text(run, inputs->types));
    add_fact(details, "Input shapes", "%s", run_text(run, inputs->dims));
    if (range->flags & RANGE_UNFINISHED)
        add_fact(details, "Note", "still open when recording stopped");
    return (struct event_record){.name = page_text(details->page->texts, name->str)};
}

static struct event_record describe_sample(struct details *details, const struct sample_row *sample)
{
    const struct page *page = details->page;
    const struct user_line *holder = attribution_line(page->attribution, sample->holder_site);

    add_fact(details, "Samples", "%" PRId64, sample->count);
    if (sample->runnable)
        add_fact(details, "Without a core", "%s", human_duration(sample->runnable).text);
    if (holder)
        add_fact(details, "GIL held at", "%s", holder->text);
    return (struct event_record){
        .name = page_text(page->texts, sample_row_text(sample)),
        .place = add_place(details, &(struct launch_place){.site = sample->site}),
    };
}

int64_t details_add(struct details *details, const struct track *track, const struct slice *slice)
{
    struct event_record record;

    details->last_fact = 0;
    if (track->kind == TRACK_STREAM)
        record = describe_work(details, &slice->longest.gpu);
    else if (track->kind == TRACK_CALLS)
        record = describe_call(details, &slice->longest.call);
    else if (track->kind == TRACK_SAMPLES)
        record = describe_sample(details, &slice->longest.sample);
    else
        record = describe_range(details, &slice->longest.range);
    record.facts = details->last_fact;
    return records_add(details->events, &record);
}

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

void details_write(const struct details *details, struct json *json)
{
    records_write(details->events, json, "events",
                  FIELDS("name", "class", "facts", "place", "launch_call", "launch_thread"));
    records_write(details->places, json, "places", FIELDS("stack", "line", "left_out"));
    records_write(details->stacks, json, "stacks", FIELDS("caller", "frame"));
    records_write(details->frames, json, "frames",
                  FIELDS("kind", "name", "file", "line", "library"));
    records_write(details->facts, json, "facts", FIELDS("previous", "label", "value"));
}
