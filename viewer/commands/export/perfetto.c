/* Each process has a track for every thread, and under each GPU one for every stream. */
#include <inttypes.h>
#include <string.h>

#include "analysis/host/cause.h"
#include "base/range_style.h"
#include "commands/export/export.h"
#include "commands/export/perfetto_lanes.h"
#include "commands/export/stacks.h"
#include "commands/export/walk.h"

/* What a process has tracks for. */
enum subject {
    OF_THREAD,
    OF_DEVICE,
    OF_STREAM,
    OF_RANGES, /* of a style that belongs to no thread */
    OF_MEMORY,
    OF_SAMPLES,
};

struct perfetto_track_key {
    int64_t subject, device, number;
};

enum {
    EXTENTS_KEPT = 509 /* a prime, so that shapes of any size spread */
};

struct extent_text {
    const int64_t *extent;
    char text[3 * sizeof "-9223372036854775808 x "];
};

struct perfetto {
    struct run *run;
    struct attribution *attribution;
    struct packets *packets;
    struct stacks *stacks;
    GString *text;
    struct extent_text extents[EXTENTS_KEPT];

    /* Of the process in hand. */
    const struct process *process;
    int64_t pid;
    uint64_t root;
    GHashTable *lanes; /* by struct perfetto_track_key */
    struct walk *walk;
};

static guint hash_key(const void *data)
{
    const struct perfetto_track_key *key = data;
    return ((guint)key->number * 31 + (guint)key->device) * 31 + (guint)key->subject;
}

static gboolean is_same_key(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct perfetto_track_key)) == 0;
}

static char *track_name(const struct perfetto *perfetto, struct perfetto_track_key key)
{
    const struct run *run = perfetto->run;

    switch (key.subject) {
    case OF_THREAD:
        return g_strdup(run_text(run, process_thread_name(perfetto->process, key.number)));
    case OF_DEVICE:
        return g_strchomp(g_strjoin(" ", run_device(run, key.device)->label,
                                    run_text(run, run_device(run, key.device)->row.name), NULL));
    case OF_STREAM:
        return g_strdup_printf("stream %" PRId64, key.number);
    case OF_SAMPLES:
        return g_strdup_printf("Host samples of thread %" PRId64, key.number);
    case OF_RANGES:
        return g_strdup(key.number == RANGE_STEP ? "Steps" : "Start/end ranges");
    default:
        return g_strdup_printf("%s memory%s",
                               key.device < 0 ? "Host" : run_device(run, key.device)->label,
                               key.number ? " in tensors" : "");
    }
}

static struct perfetto_lanes *lanes_under(struct perfetto *perfetto, uint64_t parent,
                                          struct perfetto_track_key key)
{
    struct perfetto_lanes *lanes = g_hash_table_lookup(perfetto->lanes, &key);
    if (lanes)
        return lanes;

    g_autofree char *name = track_name(perfetto, key);
    struct perfetto_track track = {.parent = parent, .name = name};

    if (key.subject == OF_THREAD)
        track = (struct perfetto_track){TRACK_THREAD, 0, name, perfetto->pid, key.number};
    else if (key.subject == OF_MEMORY)
        track.kind = TRACK_BYTES;
    lanes = track_lanes_new(perfetto->packets, &track, key.subject != OF_STREAM);
    g_hash_table_insert(perfetto->lanes, g_memdup2(&key, sizeof key), lanes);
    return lanes;
}

static struct perfetto_lanes *lanes_of(struct perfetto *perfetto, enum subject subject,
                                       int64_t device, int64_t number)
{
    return lanes_under(perfetto, perfetto->root,
                       (struct perfetto_track_key){subject, device, number});
}

static uint64_t begin_slice(struct perfetto *perfetto, struct perfetto_lanes *lanes,
                            const struct event *slice)
{
    uint64_t track = track_lanes_place(lanes, slice);

    packets_event(perfetto->packets, SLICE_BEGIN, track, slice->start);
    return track;
}

static void end_slice(struct perfetto *perfetto, uint64_t track, const struct event *slice)
{
    packets_send(perfetto->packets);
    packets_event(perfetto->packets, SLICE_END, track, slice->start + slice->duration);
    packets_send(perfetto->packets);
}

static void add_stack(struct perfetto *perfetto, site_id site, string_id kernel)
{
    GString *text = g_string_truncate(perfetto->text, 0);
    stack_id innermost = stacks_code(perfetto->stacks, site, kernel);

    if (!innermost || packets_stack(perfetto->packets, innermost, NULL))
        return;
    for (stack_id stack = innermost; stack;
         stack = catalog_stack(perfetto->stacks->catalog, stack)->caller) {
        if (text->len)
            g_string_append_c(text, '\n');
        stacks_describe(perfetto->stacks, stack, text);
    }
    packets_stack(perfetto->packets, innermost, text->str);
}

/* A recorded call may have several correlation ids, but shares its start with no other on its
 * thread. An imported one may share its microsecond, but has one id. */
static void add_flow(struct perfetto *perfetto, const struct item *item, int64_t correlation,
                     bool ends_here)
{
    const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t id = item->process->index + 1;
    struct host_place launch;

    if (!correlation || !event_host_place(item->table, item->row, &launch))
        return;
    id = (id * spread + launch.thread) * spread;
    id += item->process->row.source == SOURCE_RECORDED ? launch.time : correlation;
    packets_flow(perfetto->packets, id, ends_here);
}

static void write_call(struct perfetto *perfetto, const struct item *item)
{
    const struct call_row *call = item->call;
    const char *name = run_text(perfetto->run, call->name);
    struct packets *packets = perfetto->packets;
    uint64_t track =
        begin_slice(perfetto, lanes_of(perfetto, OF_THREAD, 0, call->thread), item->event);

    packets_name(packets, call->flags & CALL_DRIVER ? "cuda_driver" : "cuda_runtime", name);
    if (strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset"))
        add_flow(perfetto, item, call->correlation, false);
    if (call->kernel)
        packets_text(packets, "kernel", names_demangled(perfetto->run->names, call->kernel));
    if (call->bytes)
        packets_number(packets, "bytes", call->bytes);
    if (call->result) {
        packets_number(packets, "result", call->result);
        packets_text(packets, "error", cuda_result_name(call->result, call->flags));
    }
    add_stack(perfetto, call->site, call->kernel);
    end_slice(perfetto, track, item->event);
}

/* `extent` lies in the run's catalog, so its address stands for it. */
static void add_extent(struct perfetto *perfetto, const char *key, const int64_t extent[3])
{
    struct extent_text *known =
        &perfetto->extents[(uintptr_t)extent / sizeof *extent % EXTENTS_KEPT];

    if (known->extent != extent)
        g_snprintf(known->text, sizeof known->text, "%" PRId64 " x %" PRId64 " x %" PRId64,
                   extent[0], extent[1], extent[2]);
    known->extent = extent;
    packets_text(perfetto->packets, key, known->text);
}

static void add_shape(struct perfetto *perfetto, const struct gpu_row *work)
{
    const struct shape_row *shape = catalog_shape(perfetto->run->catalog, work->shape);
    struct packets *packets = perfetto->packets;

    if (work->kind == GPU_KERNEL) {
        add_extent(perfetto, "grid", shape->grid);
        add_extent(perfetto, "block", shape->block);
        packets_number(packets, "registers", shape->registers);
        packets_number(packets, "shared_bytes", shape_shared_bytes(shape));
        return;
    }
    packets_number(packets, "bytes", work->bytes);
    if (work->kind == GPU_MEMCPY)
        packets_text(packets, "from", memory_kind_name(shape->source_kind));
    packets_text(packets, "to", memory_kind_name(shape->target_kind));
}

static void write_gpu_work(struct perfetto *perfetto, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    const struct run *run = perfetto->run;
    struct packets *packets = perfetto->packets;
    uint64_t device = track_lanes_first(lanes_of(perfetto, OF_DEVICE, work->device, 0));
    struct perfetto_track_key stream = {OF_STREAM, work->device, work->stream};
    uint64_t track = begin_slice(perfetto, lanes_under(perfetto, device, stream), item->event);

    packets_name(packets, gpu_work_category(work), names_gpu_work(run->names, work));
    /* One launch of a graph flows through all of its nodes. */
    add_flow(perfetto, item, work->correlation, !strstr(run_text(run, work->launch_call), "Graph"));
    add_shape(perfetto, work);
    packets_text(packets, "collective",
                 run_text(run, catalog_collective(run->catalog, work->collective)->kind));
    if (!gpu_is_timed(work))
        packets_number(packets, "untimed", true);
    add_stack(perfetto, work->capture_site ? work->capture_site : work->site, work->name);
    end_slice(perfetto, track, item->event);
}

static void write_range(struct perfetto *perfetto, const struct item *item)
{
    const struct range_row *range = item->range;
    const struct run *run = perfetto->run;
    struct packets *packets = perfetto->packets;
    struct perfetto_lanes *lanes = range->style == RANGE_START_END || range->style == RANGE_STEP
                                       ? lanes_of(perfetto, OF_RANGES, 0, range->style)
                                       : lanes_of(perfetto, OF_THREAD, 0, range->thread);
    uint64_t track = 0;

    if (range->style == RANGE_MARK)
        packets_event(packets, TRACK_INSTANT, track_lanes_first(lanes), range->start);
    else
        track = begin_slice(perfetto, lanes, item->event);
    packets_name(packets, range_style_word(range->style), walk_range_name(perfetto->walk, true));
    packets_text(packets, "domain", run_text(run, range->domain));
    packets_text(packets, "inputs",
                 run_text(run, catalog_inputs(run->catalog, range->inputs)->dims));
    if (range->flags & RANGE_UNFINISHED)
        packets_number(packets, "unfinished", true);
    if (track)
        end_slice(perfetto, track, item->event);
    else
        packets_send(packets);
}

static void write_poll(struct perfetto *perfetto, const struct poll_row *poll)
{
    packets_event(perfetto->packets, TRACK_INSTANT,
                  track_lanes_first(lanes_of(perfetto, OF_THREAD, 0, poll->thread)), poll->start);
    packets_name(perfetto->packets, "cuda_poll", run_text(perfetto->run, poll->name));
    packets_number(perfetto->packets, "count", poll->count);
    packets_send(perfetto->packets);
}

static void write_memory(struct perfetto *perfetto, const struct memory_row *memory)
{
    struct perfetto_lanes *lanes =
        lanes_of(perfetto, OF_MEMORY, memory->device, memory->flags & MEMORY_FRAMEWORK);

    packets_event(perfetto->packets, TRACK_COUNTER, track_lanes_first(lanes), memory->start);
    packets_value(perfetto->packets, walk_bytes_in_use(perfetto->walk));
    packets_send(perfetto->packets);
}

static void write_sample(struct perfetto *perfetto, const struct item *item)
{
    const struct sample_row *sample = item->sample;
    struct packets *packets = perfetto->packets;
    const struct user_line *line = attribution_stack_line(
        perfetto->attribution, catalog_site(perfetto->run->catalog, sample->site)->stack);
    const struct user_line *holder = attribution_stack_line(
        perfetto->attribution, catalog_site(perfetto->run->catalog, sample->holder_site)->stack);
    uint64_t track =
        begin_slice(perfetto, lanes_of(perfetto, OF_SAMPLES, 0, sample->thread), item->event);

    g_string_printf(perfetto->text, "%s%s%s", sample_row_text(sample), line ? " at " : "",
                    line ? line->text : "");
    packets_name(packets, "host_sample", perfetto->text->str);
    packets_number(packets, "samples", sample->count);
    if (sample->runnable)
        packets_number(packets, "runnable_ns", sample->runnable);
    if (holder)
        packets_text(packets, "gil_holder", holder->text);
    add_stack(perfetto, sample->site, 0);
    end_slice(perfetto, track, item->event);
}

static void write_samples(struct perfetto *perfetto)
{
    g_autoptr(Cursor) cursor = cursor_open(
        perfetto->run, &(struct query){.events = SAMPLE_EVENTS, .process = perfetto->process});

    for (const struct item *item; (item = cursor_next(cursor));)
        if (item->sample->state != SAMPLE_IN_CUDA)
            write_sample(perfetto, item);
}

static void write_process(struct perfetto *perfetto, const struct export_job *job, size_t index)
{
    const struct process *process = run_process(job->run, index);
    g_autoptr(Walk) walk = walk_open(job->run, process, false);
    g_autoptr(GHashTable) lanes =
        g_hash_table_new_full(hash_key, is_same_key, g_free, track_lanes_free);
    struct perfetto_track root = {TRACK_PROCESS, .name = process->label, .pid = job->pids[index]};

    perfetto->process = process;
    perfetto->pid = root.pid;
    perfetto->root = packets_track(perfetto->packets, &root);
    perfetto->lanes = lanes;
    perfetto->walk = walk;
    for (const struct item *item; !job->sink->failure && (item = walk_next(walk));) {
        if (item->table == TABLE_CALL)
            write_call(perfetto, item);
        else if (item->table == TABLE_GPU)
            write_gpu_work(perfetto, item);
        else if (item->table == TABLE_RANGE)
            write_range(perfetto, item);
        else if (item->table == TABLE_POLL)
            write_poll(perfetto, item->poll);
        else
            write_memory(perfetto, item->memory);
    }
    write_samples(perfetto);
}

static void write_warnings(struct packets *packets, struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);
    uint64_t track =
        *warnings ? packets_track(packets, &(struct perfetto_track){.name = "Warnings"}) : 0;

    for (char **warning = warnings; *warning; warning++) {
        packets_event(packets, TRACK_INSTANT, track, run->start);
        packets_name(packets, "warning", *warning);
        packets_send(packets);
    }
}

bool export_perfetto(const struct export_job *job, G_GNUC_UNUSED GError **error)
{
    g_autoptr(Stacks) stacks = stacks_new(job->run, job->attribution);
    g_autoptr(GString) text = g_string_new(NULL);
    struct perfetto perfetto = {.run = job->run,
                                .attribution = job->attribution,
                                .packets = packets_new(job->sink->stream),
                                .stacks = stacks,
                                .text = text};

    for (size_t index = job->first; index < job->end; index++)
        write_process(&perfetto, job, index);
    write_warnings(perfetto.packets, job->run);
    packets_free(perfetto.packets);
    return true;
}
