#include "facts.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_NOTES = 128, /* of which warnings may take half, so that they hide no loss */
    MAX_DEVICES = 256
};

struct note {
    enum note_kind kind;
    char *text;
};

struct facts {
    struct tables *tables;
    const struct channel *channel;
    const struct process_info *process;

    char *id, *clock, *python_version;
    int64_t wall_offset;
    int32_t driver_version, cupti_version;
    uint64_t dropped_events, dropped_gpu_records; /* the program's counts, as last written */
    uint64_t dropped_here;                        /* not written yet */
    struct note notes[MAX_NOTES];
    size_t note_count;
    struct device_record *devices[MAX_DEVICES];

    uint64_t counted[NOTE_UNRECORDED_LAUNCHES + 1]; /* by kind, over the whole trace */
    const char *causes[NOTE_UNRECORDED_LAUNCHES + 1];
    char *no_gpu_times; /* why, if there should have been some */
};

/* Processes share the monotonic clock if they share a boot and a time namespace. */
static char *identify_clock(void)
{
    g_autofree char *boot = NULL, *space = g_file_read_link("/proc/self/ns/time", NULL);

    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        return NULL;
    return g_strconcat(g_strchomp(boot), space, NULL);
}

struct facts *facts_new(struct tables *tables, const struct channel *channel,
                        const struct process_info *process)
{
    struct facts *facts = g_new0(struct facts, 1);

    facts->tables = tables;
    facts->channel = channel;
    facts->process = process;
    facts->id = g_uuid_string_random();
    facts->clock = identify_clock();
    facts->wall_offset = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    return facts;
}

void facts_free(struct facts *facts)
{
    for (size_t i = 0; i < facts->note_count; i++)
        g_free(facts->notes[i].text);
    for (size_t i = 0; i < MAX_DEVICES; i++)
        g_free(facts->devices[i]);
    g_free(facts->no_gpu_times);
    g_free(facts->id);
    g_free(facts->clock);
    g_free(facts->python_version);
    g_free(facts);
}

int64_t facts_wall_offset(const struct facts *facts)
{
    return facts->wall_offset;
}

static void write_process(struct facts *facts)
{
    const struct process_info *process = facts->process;
    struct process_row row = {
        .id = tables_string(facts->tables, facts->id),
        .run = tables_string(facts->tables, facts->process->options.run_id),
        .command = tables_string(facts->tables, process->command),
        .host = tables_string(facts->tables, g_get_host_name()),
        .clock = tables_string(facts->tables, facts->clock),
        .pid = process->pid,
        .rank = process->rank.rank,
        .world_size = process->rank.world_size,
        .start = process->start,
        .wall_offset = facts->wall_offset,
        .source = SOURCE_RECORDED,
        .writer = tables_string(facts->tables, "cutrace " CUTRACE_VERSION),
        .driver_version = facts->driver_version,
        .cupti_version = facts->cupti_version,
        .python_version = tables_string(facts->tables, facts->python_version),
    };

    tables_add(facts->tables, TABLE_PROCESS, &row);
}

static void write_device(struct facts *facts, const struct device_record *device)
{
    g_autoptr(GString) uuid = g_string_new("GPU");

    for (size_t i = 0; i < sizeof device->uuid; i++)
        g_string_append_printf(uuid, "%s%02x",
                               i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                               device->uuid[i]);

    struct device_row row = {
        .device = device->device,
        .name = tables_string(facts->tables, device->name),
        .uuid = tables_string(facts->tables, uuid->str),
        .multiprocessors = device->multiprocessors,
        .compute_major = device->compute_major,
        .compute_minor = device->compute_minor,
        .memory_bytes = (int64_t)(device->memory_bytes & INT64_MAX),
    };
    tables_add(facts->tables, TABLE_DEVICE, &row);
}

void facts_add_device(struct facts *facts, const struct device_record *device)
{
    if (device->device >= MAX_DEVICES)
        return;
    g_free(facts->devices[device->device]);
    facts->devices[device->device] = g_memdup2(device, device->header.size + 1);
    write_device(facts, device);
}

static void write_note(struct facts *facts, enum note_kind kind, uint64_t count, const char *cause)
{
    tables_add(facts->tables, TABLE_NOTE,
               &(struct note_row){kind, (int64_t)(count & INT64_MAX),
                                  tables_string(facts->tables, cause)});
}

void facts_count(struct facts *facts, enum note_kind kind, uint64_t count, const char *cause)
{
    facts->counted[kind] += count;
    facts->causes[kind] = cause;
    write_note(facts, kind, count, cause);
}

void facts_note(struct facts *facts, enum note_kind kind, const char *text)
{
    for (size_t i = 0; i < facts->note_count; i++)
        if (strcmp(facts->notes[i].text, text) == 0)
            return;
    if (facts->note_count < (kind == NOTE_WARNING ? MAX_NOTES / 2 : MAX_NOTES)) {
        facts->notes[facts->note_count++] = (struct note){kind, g_strdup(text)};
        write_note(facts, kind, 0, text);
    }
}

void facts_note_corruption(struct facts *facts)
{
    facts_note(facts, NOTE_LOSS,
               "The program overwrote cutrace's shared memory, so some events are missing. Look "
               "for a stray write with AddressSanitizer or Valgrind.");
}

void facts_note_too_many_names(struct facts *facts)
{
    facts_note(
        facts, NOTE_LOSS,
        "Too many distinct names and stacks were in use at once, so some events lack theirs. "
        "Leave ids out of range names, or record with --stacks none.");
}

static bool asked_for_gpu_times(const struct options *options)
{
    return options->trace & TRACE_GPU && strcmp(options->cupti, CUPTI_OFF) != 0;
}

void facts_add_report(struct facts *facts, enum report_kind kind, const char *text)
{
    if (kind == REPORT_PYTHON_VERSION) {
        g_free(facts->python_version);
        facts->python_version = g_strndup(text, 32);
        write_process(facts);
    } else if (kind == REPORT_NO_GPU_TIMES || kind == REPORT_NO_GPU) {
        if (kind != REPORT_NO_GPU && asked_for_gpu_times(&facts->process->options) &&
            !facts->no_gpu_times)
            facts->no_gpu_times = g_strdup(text);
        facts_note(facts, NOTE_NO_GPU_TIMES, text);
    } else if (kind == REPORT_INFO) {
        facts_note(facts, NOTE_INFO, text);
    } else {
        facts_note(facts, kind == REPORT_LOSS ? NOTE_LOSS : NOTE_WARNING, text);
    }
}

void facts_count_dropped_event(struct facts *facts)
{
    facts->dropped_here++;
}

static bool versions_have_changed(const struct facts *facts)
{
    return facts->driver_version != facts->channel->driver_version ||
           facts->cupti_version != facts->channel->cupti_version;
}

bool facts_have_changed(const struct facts *facts)
{
    return versions_have_changed(facts) || facts->dropped_here ||
           facts->dropped_events != facts->channel->dropped_events ||
           facts->dropped_gpu_records != facts->channel->dropped_gpu_records;
}

static void write_increase(struct facts *facts, enum note_kind kind, uint64_t *written,
                           uint64_t total, const char *cause)
{
    if (total > *written)
        facts_count(facts, kind, total - *written, cause);
    *written = total;
}

void facts_write_changes(struct facts *facts)
{
    const struct channel *channel = facts->channel;

    if (versions_have_changed(facts)) {
        facts->driver_version = channel->driver_version;
        facts->cupti_version = channel->cupti_version;
        write_process(facts);
    }
    write_increase(
        facts, NOTE_DROPPED_EVENTS, &facts->dropped_events, channel->dropped_events,
        "the collector fell behind, or there were over 4,096 threads or 1,024 nested ranges");
    write_increase(facts, NOTE_DROPPED_GPU_RECORDS, &facts->dropped_gpu_records,
                   channel->dropped_gpu_records, "CUPTI or the collector fell behind");
    if (facts->dropped_here)
        facts_count(facts, NOTE_DROPPED_EVENTS, facts->dropped_here,
                    "over 65,536 start/end ranges were open at once");
    facts->dropped_here = 0;
}

void facts_restate(struct facts *facts)
{
    write_process(facts);
    for (size_t i = 0; i < MAX_DEVICES; i++)
        if (facts->devices[i])
            write_device(facts, facts->devices[i]);
    for (size_t i = 0; i < facts->note_count; i++)
        write_note(facts, facts->notes[i].kind, 0, facts->notes[i].text);
}

char *facts_describe_missing(const struct facts *facts)
{
    static const char *const lacking[][2] = {
        [NOTE_DROPPED_EVENTS] = {"event that could not be recorded",
                                 "events that could not be recorded"},
        [NOTE_DROPPED_GPU_RECORDS] = {"GPU record", "GPU records"},
        [NOTE_UNRECORDED_LAUNCHES] = {"launch's GPU record", "launches' GPU records"},
    };

    if (facts->no_gpu_times)
        return g_strdup_printf("the trace lacks GPU times: %s", facts->no_gpu_times);
    for (size_t kind = 0; kind < G_N_ELEMENTS(lacking); kind++)
        if (facts->counted[kind])
            return g_strdup_printf("the trace lacks %" PRIu64 " %s: %s", facts->counted[kind],
                                   lacking[kind][facts->counted[kind] > 1], facts->causes[kind]);
    for (size_t i = 0; i < facts->note_count; i++)
        if (facts->notes[i].kind == NOTE_LOSS)
            return g_strdup_printf("the trace is incomplete: %s", facts->notes[i].text);
    return NULL;
}
