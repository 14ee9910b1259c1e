/* The tables that have a row for each event, and the stacks that those name. */
#include "commands/export/parquet/tables.h"

#include "analysis/collective_kind.h"
#include "analysis/kernel_class.h"
#include "commands/export/stacks.h"

enum {
    STACK_ID_DIGITS = 16,
    STACKS_PER_GROUP = 512, /* each may be tens of kilobytes */
};

#define EVENT_COLUMNS \
    NUMBER("start_ns"), NUMBER("duration_ns"), TEXT("name"), NUMBER("pid"), NUMBER("step")
#define PLACE_COLUMNS TEXT("source"), TEXT("source_file"), NUMBER("source_line"), TEXT("stack_id")
#define GPU_COLUMNS EVENT_COLUMNS, PLACE_COLUMNS, NUMBER("gpu"), NUMBER("stream")

static const struct parquet_column *const columns[FLEET_STACKS + 1] = {
    [FLEET_KERNELS] =
        (const struct parquet_column[]){GPU_COLUMNS, NUMBER("launch_ns"), NUMBER("blocks"), {0}},
    [FLEET_COPIES] =
        (const struct parquet_column[]){GPU_COLUMNS, TEXT("kind"), NUMBER("bytes"), {0}},
    [FLEET_COLLECTIVES] = (const struct parquet_column[]){GPU_COLUMNS,
                                                          TEXT("kind"),
                                                          NUMBER("bytes"),
                                                          TEXT("communicator"),
                                                          NUMBER("number"),
                                                          {0}},
    [FLEET_CALLS] =
        (const struct parquet_column[]){
            EVENT_COLUMNS, PLACE_COLUMNS, NUMBER("thread"), NUMBER("result"), NUMBER("count"), {0}},
    [FLEET_RANGES] =
        (const struct parquet_column[]){
            EVENT_COLUMNS, NUMBER("thread"), TEXT("kind"), TEXT("domain"), {0}},
    [FLEET_STACKS] =
        (const struct parquet_column[]){TEXT("stack_id"), NUMBER("pid"), TEXT("frames"), {0}},
};

/* The cells of PLACE_COLUMNS, and what they were worked out for. */
struct place {
    const char *source, *file;
    int64_t line;
    const char *stack_id;

    bool is_known;
    site_id site;
};

struct event_writer {
    struct run *run;
    const struct process *process;
    const struct steps *steps;
    const struct step *last_step; /* which the next row is most likely in too */
    struct attribution *attribution;
    struct kernel_classes *classes;
    struct collective_kinds *kinds;
    struct stacks *stacks;
    struct parquet *files[FLEET_STACKS + 1];

    struct place *by_site, *by_capture_site;
    GHashTable *stack_ids; /* by the id in `stacks` */
    GHashTable *written_ids;
    GPtrArray *frames; /* the texts that the file of stacks has yet to write */
};

/* Outermost first, one to a line. */
static char *stack_text(const struct stacks *stacks, stack_id stack)
{
    GString *text = g_string_new(NULL);
    g_autoptr(GString) frame = g_string_new(NULL);

    for (; stack; stack = catalog_stack(stacks->catalog, stack)->caller) {
        stacks_describe(stacks, stack, g_string_truncate(frame, 0));
        g_strdelimit(frame->str, "\n", ' ');
        if (text->len)
            g_string_append_c(frame, '\n');
        g_string_prepend(text, frame->str);
    }
    return g_string_free(text, FALSE);
}

/* A hash of the frames, so that it is the same in every process. */
static const char *add_stack(struct event_writer *writer, stack_id stack)
{
    char *id = g_hash_table_lookup(writer->stack_ids, GSIZE_TO_POINTER(stack));

    if (id || !stack)
        return id;

    g_autofree char *frames = stack_text(writer->stacks, stack);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, frames, -1);

    hash[STACK_ID_DIGITS] = '\0';
    id = g_hash_table_lookup(writer->written_ids, hash); /* stacks may differ only in a module */
    if (!id) {
        g_hash_table_add(writer->written_ids, id = g_steal_pointer(&hash));
        if (writer->frames->len == STACKS_PER_GROUP) {
            parquet_flush(writer->files[FLEET_STACKS]);
            g_ptr_array_set_size(writer->frames, 0);
        }
        ADD_ROW(writer->files[FLEET_STACKS], as_text(id), as_number(writer->process->row.pid),
                as_text(frames));
        g_ptr_array_add(writer->frames, g_steal_pointer(&frames));
    }
    g_hash_table_insert(writer->stack_ids, GSIZE_TO_POINTER(stack), id);
    return id;
}

static const struct place *find_place(struct event_writer *writer, site_id site,
                                      site_id capture_site, string_id kernel)
{
    struct place *place =
        capture_site ? &writer->by_capture_site[capture_site] : &writer->by_site[site];

    if (place->is_known && place->site == site)
        return place;

    struct launch_place launch = {site, capture_site,
                                  kernel ? names_demangled(writer->run->names, kernel) : NULL};
    const char *stack = add_stack(writer, stacks_whole(writer->stacks, &launch));
    const struct user_line *line = attribution_launch_line(writer->attribution, &launch);

    *place = (struct place){.stack_id = stack, .is_known = true, .site = site};
    if (line) {
        place->source = line->text;
        place->file = line->frame.file;
        place->line = line->frame.line;
    }
    return place;
}

static union parquet_cell step_of(struct event_writer *writer, enum table table, const void *row)
{
    const struct step *step = writer->last_step;
    struct host_place place = {.time = ((const struct event *)row)->start};

    if (table == TABLE_GPU && !event_host_place(table, row, &place))
        return as_number(PARQUET_NULL);
    if (!step || place.time < step->start || place.time >= step->start + step->host_ns)
        step = writer->last_step = steps_holding(writer->steps, writer->process, table, row);
    return as_number(step ? step->number : PARQUET_NULL);
}

#define EVENT_CELLS(writer, event, duration, name, step)             \
    as_time((writer)->run, (event)->start), duration, as_text(name), \
        as_number((writer)->process->row.pid), step
#define PLACE_CELLS(place)                                                                        \
    as_text((place)->source), as_text((place)->file), as_number_if((place)->line, (place)->line), \
        as_text((place)->stack_id)

static int64_t block_count(const struct shape_row *shape)
{
    return (int64_t)((uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2]);
}

static void add_gpu_work(struct event_writer *writer, const struct gpu_row *work)
{
    const struct run *run = writer->run;
    const struct place *place = find_place(writer, work->site, work->capture_site, work->name);
    const char *name = names_gpu_work(run->names, work);
    union parquet_cell step = step_of(writer, TABLE_GPU, work);

#define GPU_CELLS                                                                            \
    EVENT_CELLS(writer, work, as_number_if(gpu_is_timed(work), work->duration), name, step), \
        PLACE_CELLS(place), as_gpu(run, work->device), as_number(work->stream)

    if (work->kind != GPU_KERNEL) {
        ADD_ROW(writer->files[FLEET_COPIES], GPU_CELLS,
                as_text(work->kind == GPU_MEMCPY ? "memcpy" : "memset"), as_number(work->bytes));
        return;
    }

    int64_t blocks = block_count(catalog_shape(run->catalog, work->shape));
    ADD_ROW(writer->files[FLEET_KERNELS], GPU_CELLS,
            as_number_if(work->launch_call, run->origin + work->launch_start),
            as_number_if(blocks, blocks));
    if (!kernel_communicates(kernel_class_of(writer->classes, work)))
        return;

    const struct collective_row *collective = catalog_collective(run->catalog, work->collective);
    int64_t bytes = collective->bytes ? collective->bytes : collective_bytes(run, work);
    ADD_ROW(writer->files[FLEET_COLLECTIVES], GPU_CELLS,
            as_text(collective_kind_of(writer->kinds, work)->name), as_number_if(bytes, bytes),
            as_text(run_text_or_null(run, collective->group)),
            as_number_if(work->collective_number, work->collective_number));
}

static void add_call(struct event_writer *writer, const struct call_row *call)
{
    const struct place *place = find_place(writer, call->site, 0, call->kernel);

    ADD_ROW(writer->files[FLEET_CALLS],
            EVENT_CELLS(writer, call, as_number(call->duration), run_text(writer->run, call->name),
                        step_of(writer, TABLE_CALL, call)),
            PLACE_CELLS(place), as_number(call->thread), as_number(call->result), as_number(1));
}

static void add_poll(struct event_writer *writer, const struct poll_row *poll)
{
    static const struct place nowhere;

    ADD_ROW(writer->files[FLEET_CALLS],
            EVENT_CELLS(writer, poll, as_number(PARQUET_NULL), run_text(writer->run, poll->name),
                        step_of(writer, TABLE_POLL, poll)),
            PLACE_CELLS(&nowhere), as_number(poll->thread), as_number(PARQUET_NULL),
            as_number(poll_call_count(poll)));
}

static const char *range_kind(const struct range_row *range)
{
    static const char *const others[] = {[RANGE_MARK] = "mark",
                                         [RANGE_PYTHON] = "python",
                                         [RANGE_STEP] = "step",
                                         [RANGE_OVERHEAD] = "overhead"};

    if (range_is_operator(range))
        return "operator";
    return range_is_annotation(range) ? "range" : others[range->style];
}

static void add_range(struct event_writer *writer, const struct range_row *range)
{
    const struct run *run = writer->run;

    ADD_ROW(writer->files[FLEET_RANGES],
            EVENT_CELLS(writer, range, as_number(range->duration), names_range(run->names, range),
                        step_of(writer, TABLE_RANGE, range)),
            as_number(range->thread), as_text(range_kind(range)),
            as_text(run_text_or_null(run, range->domain)));
}

static void add_batch(const struct batch *batch, void *writer)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->table == TABLE_GPU)
            add_gpu_work(writer, &batch->gpu[i]);
        else if (batch->table == TABLE_CALL)
            add_call(writer, &batch->call[i]);
        else if (batch->table == TABLE_POLL)
            add_poll(writer, &batch->poll[i]);
        else
            add_range(writer, &batch->range[i]);
    }
}

/* With one worker, since attribution is for one thread, and the rows' order is then fixed. */
static void scan(struct event_writer *writer)
{
    struct query query = {.events = CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS | POLL_EVENTS};
    unsigned workers = writer->run->workers;

    writer->run->workers = 1;
    run_scan(writer->run, &query, add_batch, writer);
    writer->run->workers = workers;
}

void fleet_write_events(struct input *input, FILE *const *streams)
{
    struct run *run = input->run;
    size_t sites = catalog_size(run->catalog, TABLE_SITE);
    g_autoptr(KernelClasses) classes = kernel_classes_new(run);
    g_autoptr(CollectiveKinds) kinds = collective_kinds_new(run);
    g_autoptr(Stacks) stacks = stacks_new(run, input_attribution(input));
    g_autoptr(GHashTable) stack_ids = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct place *places = g_new0(struct place, 2 * sites);
    struct event_writer writer = {
        .run = run,
        .process = run_process(run, 0),
        .steps = input_steps(input),
        .attribution = input_attribution(input),
        .classes = classes,
        .kinds = kinds,
        .stacks = stacks,
        .by_site = places,
        .by_capture_site = places + sites,
        .stack_ids = stack_ids,
        .written_ids = written,
        .frames = frames,
    };

    for (enum fleet_table table = 0; table <= FLEET_STACKS; table++)
        writer.files[table] = parquet_begin(streams[table], columns[table]);
    scan(&writer);
    for (enum fleet_table table = 0; table <= FLEET_STACKS; table++)
        parquet_end(writer.files[table]);
}
