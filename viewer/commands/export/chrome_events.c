#include "commands/export/chrome_events.h"

#include <inttypes.h>

#include "base/range_style.h"
#include "commands/export/chrome_writer.h"
#include "commands/export/walk.h"
#include "run/range_replay.h"

enum {
    DEVICE_TYPE_CPU, /* c10::DeviceType */
    DEVICE_TYPE_CUDA
};

enum {
    MAX_LANES = 1000,
    LANE_SPACING = 1000000, /* between the tids of one stream */
};

struct chrome {
    const struct export_job *job;
    struct run *run;
    struct stacks *stacks;
    struct chrome_writer *out;
    GString *text;
    GHashTable *lane_ends; /* by GPU and stream: when each of its tids is next free */
    int64_t last_external_id, last_flow;

    /* Of the process in hand. */
    const struct process *process;
    int64_t pid;
    struct walk *walk;
    struct range_replay *ranges; /* each with its external id */
    size_t steps_written;
};

/* Returns its open "args". */
static struct json *begin_metadata(struct chrome *chrome, const char *what, int64_t pid,
                                   int64_t thread)
{
    struct json *json =
        chrome_begin(chrome->out, &(struct chrome_event){"M", NULL, what, pid, thread, 0}, NULL);

    chrome_args(chrome->out);
    return json;
}

static void write_name(struct chrome *chrome, const char *what, int64_t pid, int64_t thread,
                       const char *name)
{
    json_text(begin_metadata(chrome, what, pid, thread), "name", name);
    chrome_end(chrome->out);
}

static void name_thread(struct chrome *chrome, int64_t thread)
{
    string_id name = process_thread_name(chrome->process, thread);

    if (!name)
        return;
    g_string_printf(chrome->text, "thread %" PRId64 " (%s)", thread, run_text(chrome->run, name));
    write_name(chrome, "thread_name", chrome->pid, thread, chrome->text->str);
}

/* Perfetto drops slices that overlap on one thread without nesting, as a stream's kernels do with
 * programmatic dependent launch. Returns a tid that is free, which is the stream's if it can be. */
static int64_t place_on_stream(struct chrome *chrome, const struct gpu_row *work, int64_t pid)
{
    void *key = GSIZE_TO_POINTER((uint64_t)work->stream << 24 ^ pid);
    GArray *ends = g_hash_table_lookup(chrome->lane_ends, key);
    guint lane = 0;

    if (!ends) {
        g_hash_table_insert(chrome->lane_ends, key,
                            ends = g_array_new(FALSE, TRUE, sizeof(int64_t)));
        write_name(chrome, "process_name", pid, 0, run_device(chrome->run, work->device)->label);
    }
    while (work->duration && lane < MIN(ends->len, MAX_LANES - 1) &&
           g_array_index(ends, int64_t, lane) > work->start)
        lane++;

    int64_t thread =
        lane ? work->stream % LANE_SPACING + (int64_t)lane * LANE_SPACING : work->stream;
    if (lane == ends->len) {
        g_array_set_size(ends, lane + 1);
        g_string_printf(chrome->text, "stream %" PRId64 "%s", work->stream,
                        lane ? " (overlapping)" : "");
        write_name(chrome, "thread_name", pid, thread, chrome->text->str);
    }
    if (work->duration)
        g_array_index(ends, int64_t, lane) = work->start + work->duration;
    return thread;
}

static struct json *begin_on_host(struct chrome *chrome, const char *phase, const char *category,
                                  const char *name, int64_t thread, int64_t time,
                                  const struct chrome_kind *kind)
{
    return chrome_begin(chrome->out,
                        &(struct chrome_event){phase, category, name, chrome->pid, thread, time},
                        kind);
}

/* Every process counts from 1, so each gets a leading digit. The first needs one too: HTA fails if
 * all ids fit a narrower integer than the number of events does. */
static int64_t correlation_in_file(const struct chrome *chrome, int64_t correlation)
{
    const int64_t per_process = INT64_C(10000000000);

    return (int64_t)(chrome->process->index - chrome->job->first + 1) * per_process +
           correlation % per_process;
}

static int64_t *external_id(struct range_instance *range)
{
    return (void *)range->state;
}

/* An external id names the innermost range or operator around a call. `place` may be NULL. */
static void write_links(struct chrome *chrome, const struct host_place *place, int64_t correlation)
{
    if (place) {
        const GPtrArray *open =
            range_replay_on_thread(chrome->ranges, chrome->process, place->thread, place->time);
        struct range_instance *inner = open->len ? open->pdata[open->len - 1] : NULL;

        chrome_int(chrome->out, "External id", inner ? *external_id(inner) : 0);
    }
    if (correlation)
        chrome_int(chrome->out, "correlation", correlation_in_file(chrome, correlation));
}

static void write_call(struct chrome *chrome, const struct item *item)
{
    const struct call_row *call = item->call;
    stack_id stack = stacks_code(chrome->stacks, call->site, call->kernel);
    struct host_place place = {call->start, call->thread, call->site};
    struct json *json =
        begin_on_host(chrome, "X", call->flags & CALL_DRIVER ? "cuda_driver" : "cuda_runtime",
                      run_text(chrome->run, call->name), call->thread, call->start,
                      CHROME_KIND(call->name, stack, call->result, !call->correlation));

    chrome_time(chrome->out, "dur", call->duration);
    if (json && stack)
        json_int(json, "sf", stack);
    chrome_args(chrome->out);
    write_links(chrome, &place, call->correlation);
    if (json && call->result)
        json_int(json, "result", call->result);
    chrome_end(chrome->out);
}

static void write_poll(struct chrome *chrome, const struct poll_row *poll)
{
    begin_on_host(chrome, "i", "cuda_poll", run_text(chrome->run, poll->name), poll->thread,
                  poll->start, CHROME_KIND(poll->name));
    chrome_args(chrome->out);
    chrome_int(chrome->out, "count", poll->count);
    chrome_end(chrome->out);
}

static const char *name_of_work(struct chrome *chrome, const struct gpu_row *work)
{
    const struct shape_row *shape = catalog_shape(chrome->run->catalog, work->shape);

    if (work->kind == GPU_KERNEL)
        return names_gpu_work(chrome->run->names, work);
    if (work->kind == GPU_MEMSET)
        g_string_printf(chrome->text, "Memset (%s)", memory_kind_name(shape->target_kind));
    else
        g_string_printf(chrome->text, "Memcpy %s (%s -> %s)", copy_direction(shape->copy_kind),
                        memory_kind_name(shape->source_kind), memory_kind_name(shape->target_kind));
    return chrome->text->str;
}

static void write_extent(struct json *args, const char *key, const int64_t extent[3])
{
    json_begin_array(args, key);
    for (size_t axis = 0; axis < 3; axis++)
        json_int(args, NULL, extent[axis]);
    json_end_array(args);
}

static void write_shape(struct json *args, const struct run *run, const struct gpu_row *work)
{
    const struct shape_row *shape = catalog_shape(run->catalog, work->shape);

    if (work->kind == GPU_KERNEL) {
        write_extent(args, "grid", shape->grid);
        write_extent(args, "block", shape->block);
        json_int(args, "registers per thread", shape->registers);
        json_int(args, "shared memory", shape_shared_bytes(shape));
        return;
    }
    json_int(args, "bytes", work->bytes);
    json_real(args, "memory bandwidth (GB/s)",
              work->duration ? (double)work->bytes / (double)work->duration : 0);
    if (shape->migration_cause)
        json_int(args, "migration cause", shape->migration_cause);
    if (shape->copy_kind == COPY_PTOP) {
        json_int(args, "fromDevice", shape->source_device);
        json_int(args, "toDevice", shape->target_device);
    }
}

static void write_collective(struct json *args, const struct run *run, collective_id id)
{
    const struct collective_row *collective = catalog_collective(run->catalog, id);

    json_text(args, "Collective name", run_text(run, collective->kind));
    /* NCCL's payloads give bytes, and no type. */
    json_text(args, "dtype", collective->bytes ? "Byte" : run_text(run, collective->element_type));
    json_int(args, "In msg nelems", collective->bytes ?: collective->elements_in);
    json_int(args, "Out msg nelems", collective->elements_out);
    json_int(args, "Group size", collective->group_size);
    json_text(args, "Process Group Name", run_text(run, collective->group));
    json_text(args, "Process Group Ranks", run_text(run, collective->group_ranks));
}

/* A graph's launch has one start, and an end at each node. */
static void write_flow(struct chrome *chrome, const struct gpu_row *work, int64_t pid,
                       int64_t thread)
{
    int64_t id = correlation_in_file(chrome, work->correlation);

    if (id != chrome->last_flow) {
        begin_on_host(chrome, "s", "ac2g", "ac2g", work->launch_thread, work->launch_start,
                      CHROME_KIND(0));
        chrome_int(chrome->out, "id", chrome->last_flow = id);
        chrome_end(chrome->out);
    }

    struct json *json = chrome_begin(
        chrome->out, &(struct chrome_event){"f", "ac2g", "ac2g", pid, thread, work->start},
        CHROME_KIND(0));
    chrome_int(chrome->out, "id", id);
    if (json)
        json_text(json, "bp", "e");
    chrome_end(chrome->out);
}

static void write_gpu_work(struct chrome *chrome, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    int64_t device = chrome_device_number(chrome->job, work->device);
    int64_t thread = place_on_stream(chrome, work, device);
    struct host_place place;
    bool has_place = event_host_place(TABLE_GPU, work, &place);
    int64_t members =
        has_place | !work->correlation << 1 | !work->graph_node << 2 | gpu_is_timed(work) << 3;
    /* A copy's bandwidth is its own. */
    const struct chrome_kind *kind = work->kind != GPU_KERNEL
                                         ? NULL
                                         : CHROME_KIND(work->name, work->shape, work->context,
                                                       work->stream, work->collective, members);
    struct json *json = chrome_begin(chrome->out,
                                     &(struct chrome_event){"X", gpu_work_category(work),
                                                            name_of_work(chrome, work), device,
                                                            thread, work->start},
                                     kind);

    chrome_time(chrome->out, "dur", work->duration);
    chrome_args(chrome->out);
    write_links(chrome, has_place ? &place : NULL, work->correlation);
    if (json) {
        json_int(json, "device", device);
        json_int(json, "context", work->context);
        json_int(json, "stream", work->stream);
        write_shape(json, chrome->run, work);
    }
    if (work->graph_node) {
        chrome_int(chrome->out, "graph id", work->graph);
        chrome_int(chrome->out, "graph node id", work->graph_node);
    }
    if (json && work->collective)
        write_collective(json, chrome->run, work->collective);
    if (json && !gpu_is_timed(work))
        json_int(json, "untimed", true);
    chrome_end(chrome->out);
    if (walk_gave_launch(chrome->walk) && work->correlation)
        write_flow(chrome, work, device, thread);
}

static void write_memory(struct chrome *chrome, const struct memory_row *memory)
{
    struct chrome_writer *out = chrome->out;
    bool on_host = memory->device < 0;
    int64_t in_use = walk_bytes_in_use(chrome->walk);
    struct json *json = begin_on_host(chrome, "i", "cpu_instant_event", "[memory]", memory->thread,
                                      memory->start, CHROME_KIND(!memory->address));

    if (json)
        json_text(json, "s", "t");
    chrome_args(out);
    chrome_int(out, "Device Type", on_host ? DEVICE_TYPE_CPU : DEVICE_TYPE_CUDA);
    chrome_int(out, "Device Id", on_host ? -1 : chrome_device_number(chrome->job, memory->device));
    chrome_int(out, "Bytes", memory->bytes);
    if (memory->address) {
        chrome_int(out, "Addr", memory->address);
        chrome_int(out, "Total Allocated", in_use);
        chrome_int(out, "Total Reserved",
                   memory->flags & MEMORY_HAS_TOTALS ? memory->total_reserved : in_use);
    }
    chrome_end(out);
}

static void write_range_args(struct chrome *chrome, struct json *json,
                             const struct range_row *range, int64_t id)
{
    const struct run *run = chrome->run;
    const struct inputs_row *inputs = catalog_inputs(run->catalog, range->inputs);

    chrome_args(chrome->out);
    chrome_int(chrome->out, "External id", id);
    if (json && (range->style == RANGE_PUSH_POP || range->style == RANGE_START_END ||
                 range->style == RANGE_STEP))
        json_text(json, "style", range_style_word(range->style));
    if (json && range->domain)
        json_text(json, "domain", run_text(run, range->domain));
    if (range->sequence) {
        chrome_int(chrome->out, "Sequence number", MAX(range->sequence, 0) - 1);
        chrome_int(chrome->out, "Fwd thread id", !!(range->flags & RANGE_IS_BACKWARD));
    }
    if (!json)
        return;
    chrome_list(json, "Input Dims", run_text(run, inputs->dims));
    chrome_list(json, "Input type", run_text(run, inputs->types));
    chrome_list(json, "Concrete Inputs", run_text(run, inputs->values));
}

static const char *category_of(const struct range_row *range)
{
    if (range->style == RANGE_START_END)
        return "nvtx_range";
    if (range->style == RANGE_OPERATOR ||
        (range->style == RANGE_PUSH_POP && range->flags & RANGE_IS_OPERATOR))
        return "cpu_op";
    return range->style == RANGE_PYTHON     ? "python_function"
           : range->style == RANGE_OVERHEAD ? "overhead"
                                            : "user_annotation";
}

/* Start/end ranges need not nest, so they are asynchronous pairs. The first has the duration too,
 * for readers that take each event alone. Returns the external id. */
static int64_t write_named_range(struct chrome *chrome, const struct range_row *range,
                                 const char *name)
{
    bool is_pair = range->style == RANGE_START_END, is_mark = range->style == RANGE_MARK;
    int64_t id = ++chrome->last_external_id;
    /* One with counters in its name is like no other. */
    const struct chrome_kind *kind = !g_str_equal(name, run_text(chrome->run, range->name))
                                         ? NULL
                                         : CHROME_KIND(range->name, range->style, range->domain,
                                                       range->inputs, !range->sequence);
    const char *phase = is_pair ? "b" : is_mark ? "i" : "X";
    struct json *json =
        begin_on_host(chrome, phase, category_of(range), name, range->thread, range->start, kind);

    if (!is_mark)
        chrome_time(chrome->out, "dur", range->duration);
    if (is_pair)
        chrome_int(chrome->out, "id", id);
    write_range_args(chrome, json, range, id);
    chrome_end(chrome->out);
    if (is_pair) {
        begin_on_host(chrome, "e", category_of(range), name, range->thread,
                      range->start + range->duration, kind);
        chrome_int(chrome->out, "id", id);
        chrome_end(chrome->out);
    }
    return id;
}

static void write_range(struct chrome *chrome, const struct item *item)
{
    int64_t style = item->range->style;

    if (style == RANGE_STEP && chrome->job->steps)
        return; /* write_steps() has it */

    int64_t id = write_named_range(chrome, item->range, walk_range_name(chrome->walk, true));
    if (style == RANGE_PUSH_POP || style == RANGE_ANNOTATION || style == RANGE_OPERATOR)
        *external_id(range_replay_add(chrome->ranges, item)) = id;
}

/* Writes those that have begun by this event of the host, on its thread. */
static void write_steps(struct chrome *chrome, const struct item *item)
{
    const struct process_steps *own = &chrome->job->steps->by_process[item->process->index];

    for (; chrome->steps_written < own->steps->len; chrome->steps_written++) {
        const struct step *step = step_at(own, chrome->steps_written);
        struct range_row range = {step->start, step->host_ns, item->call->thread,
                                  .style = RANGE_STEP};

        if (step->start > item->time)
            return;
        g_string_printf(chrome->text, CHROME_STEP_PREFIX "%" PRId64, step->number);
        write_named_range(chrome, &range, chrome->text->str);
    }
}

static void write_item(struct chrome *chrome, const struct item *item)
{
    int64_t thread;

    if (walk_met_thread(chrome->walk, &thread))
        name_thread(chrome, thread);
    if (item->table != TABLE_GPU && chrome->job->steps)
        write_steps(chrome, item);

    if (item->table == TABLE_CALL)
        write_call(chrome, item);
    else if (item->table == TABLE_GPU)
        write_gpu_work(chrome, item);
    else if (item->table == TABLE_RANGE)
        write_range(chrome, item);
    else if (item->table == TABLE_POLL)
        write_poll(chrome, item->poll);
    else if (!item_is_recorded_tensor(item))
        write_memory(chrome, item->memory);
}

/* What PyTorch's schema has no place for. Other tools pass over metadata that they do not know. */
static void describe_process(struct chrome *chrome, const struct process *process)
{
    const struct process_row *row = &process->row;
    struct json *args = begin_metadata(chrome, "cutrace_process", chrome->pid, 0);

    json_int(args, "rank", row->rank);
    json_int(args, "world_size", row->world_size);
    json_text(args, "host_name", run_text(chrome->run, row->host));
    chrome_end(chrome->out);

    g_autoptr(GArray) windows = export_windows(chrome->run, process);
    for (guint i = 0; i < windows->len; i++) {
        args = begin_metadata(chrome, "cutrace_window", chrome->pid, 0);
        json_int(args, "start_ns", g_array_index(windows, struct interval, i).first);
        json_int(args, "end_ns", g_array_index(windows, struct interval, i).last);
        chrome_end(chrome->out);
    }
}

static void write_process(struct chrome *chrome, size_t index)
{
    const struct process *process = run_process(chrome->run, index);
    g_autoptr(Walk) walk = walk_open(chrome->run, process, true);

    chrome->process = process;
    chrome->pid = chrome->job->pids[index];
    chrome->walk = walk;
    chrome->ranges = range_replay_new(chrome->run, sizeof(int64_t), NULL, NULL);
    chrome->steps_written = 0;
    describe_process(chrome, process);
    if (process->row.command)
        write_name(chrome, "process_name", chrome->pid, 0,
                   run_text(chrome->run, process->row.command));
    for (const struct item *item; !chrome->job->sink->failure && (item = walk_next(walk));)
        write_item(chrome, item);
    range_replay_free(chrome->ranges);
}

/* As events, so that a timeline shows them. If there is a loss, it is the first. */
static void write_warnings(struct chrome *chrome)
{
    g_auto(GStrv) warnings = run_warnings(chrome->run);

    for (char **warning = warnings; *warning; warning++) {
        bool is_loss = warning == warnings && !run_is_complete(chrome->run);

        struct json *json = begin_on_host(chrome, "i", is_loss ? "cutrace_loss" : "cutrace_warning",
                                          *warning, 0, chrome->run->start, NULL);
        json_text(json, "s", "g");
        chrome_end(chrome->out);
    }
}

void chrome_write_events(const struct export_job *job, struct stacks *stacks)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GHashTable) lane_ends =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct chrome chrome = {.job = job,
                            .run = job->run,
                            .stacks = stacks,
                            .out = chrome_writer_new(job->sink->stream),
                            .text = text,
                            .lane_ends = lane_ends};

    for (size_t index = job->first; index < job->end; index++)
        write_process(&chrome, index);
    write_warnings(&chrome);
    chrome_writer_free(chrome.out);
}
