#include "facts.h"

#include <string.h>

enum {
    MAX_NOTES = 64,
    MAX_DEVICES = 256
};

struct note {
    enum note_kind kind;
    char *text;
};

struct facts {
    char *id, *clock, *python_version;
    int64_t wall_offset;
    int32_t driver_version, cupti_version;
    uint64_t dropped_events, dropped_gpu_records; /* the program's counts, as last written */
    uint64_t dropped_here;                        /* not written yet */
    struct note notes[MAX_NOTES];
    size_t note_count;
    struct device_record *devices[MAX_DEVICES];
};

/* Processes share the monotonic clock if they share a boot and a time namespace. */
static char *identify_clock(void)
{
    g_autofree char *boot = NULL, *space = g_file_read_link("/proc/self/ns/time", NULL);

    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        return NULL;
    return g_strconcat(g_strchomp(boot), space, NULL);
}

struct facts *facts_new(void)
{
    struct facts *facts = g_new0(struct facts, 1);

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
    g_free(facts->id);
    g_free(facts->clock);
    g_free(facts->python_version);
    g_free(facts);
}

int64_t facts_wall_offset(const struct collector *collector)
{
    return collector->facts->wall_offset;
}

static void write_process(struct collector *collector)
{
    const struct process_info *process = &collector->process;
    const struct facts *facts = collector->facts;
    struct process_row row = {
        .id = collector_string(collector, facts->id),
        .run = collector_string(collector, collector->options->run_id),
        .command = collector_string(collector, process->command),
        .host = collector_string(collector, g_get_host_name()),
        .clock = collector_string(collector, facts->clock),
        .pid = process->pid,
        .rank = process->rank.rank,
        .world_size = process->rank.world_size,
        .start = process->start,
        .wall_offset = facts->wall_offset,
        .source = SOURCE_RECORDED,
        .writer = collector_string(collector, "cutrace " CUTRACE_VERSION),
        .driver_version = facts->driver_version,
        .cupti_version = facts->cupti_version,
        .python_version = collector_string(collector, facts->python_version),
    };

    collector_write(collector, TABLE_PROCESS, &row);
}

static void write_device(struct collector *collector, const struct device_record *device)
{
    g_autoptr(GString) uuid = g_string_new("GPU");

    for (size_t i = 0; i < sizeof device->uuid; i++)
        g_string_append_printf(uuid, "%s%02x",
                               i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                               device->uuid[i]);

    struct device_row row = {
        .device = device->device,
        .name = collector_string(collector, device->name),
        .uuid = collector_string(collector, uuid->str),
        .multiprocessors = device->multiprocessors,
        .compute_major = device->compute_major,
        .compute_minor = device->compute_minor,
        .memory_bytes = (int64_t)(device->memory_bytes & INT64_MAX),
    };
    collector_write(collector, TABLE_DEVICE, &row);
}

void facts_add_device(struct collector *collector, const struct device_record *device)
{
    if (device->device >= MAX_DEVICES)
        return;
    g_free(collector->facts->devices[device->device]);
    collector->facts->devices[device->device] = g_memdup2(device, device->header.size + 1);
    write_device(collector, device);
}

void facts_count(struct collector *collector, enum note_kind kind, uint64_t count,
                 const char *cause)
{
    collector_write(
        collector, TABLE_NOTE,
        &(struct note_row){kind, (int64_t)(count & INT64_MAX), collector_string(collector, cause)});
}

void facts_note(struct collector *collector, enum note_kind kind, const char *text)
{
    struct facts *facts = collector->facts;

    for (size_t i = 0; i < facts->note_count; i++)
        if (strcmp(facts->notes[i].text, text) == 0)
            return;
    if (facts->note_count < MAX_NOTES) {
        facts->notes[facts->note_count++] = (struct note){kind, g_strdup(text)};
        facts_count(collector, kind, 0, text);
    }
}

void facts_note_corruption(struct collector *collector)
{
    facts_note(collector, NOTE_LOSS,
               "The program overwrote cutrace's shared memory, so some events are missing. Look "
               "for a stray write with AddressSanitizer or Valgrind.");
}

void facts_add_report(struct collector *collector, enum report_kind kind, const char *text)
{
    if (kind == REPORT_PYTHON_VERSION) {
        g_free(collector->facts->python_version);
        collector->facts->python_version = g_strndup(text, 32);
        write_process(collector);
    } else {
        facts_note(collector,
                   kind == REPORT_LOSS           ? NOTE_LOSS
                   : kind == REPORT_NO_GPU_TIMES ? NOTE_NO_GPU_TIMES
                                                 : NOTE_WARNING,
                   text);
    }
}

void facts_count_dropped_event(struct collector *collector)
{
    collector->facts->dropped_here++;
}

static bool versions_have_changed(const struct collector *collector)
{
    return collector->facts->driver_version != collector->channel->driver_version ||
           collector->facts->cupti_version != collector->channel->cupti_version;
}

bool facts_have_changed(const struct collector *collector)
{
    const struct facts *facts = collector->facts;

    return versions_have_changed(collector) || facts->dropped_here ||
           facts->dropped_events != collector->channel->dropped_events ||
           facts->dropped_gpu_records != collector->channel->dropped_gpu_records;
}

static void write_increase(struct collector *collector, enum note_kind kind, uint64_t *written,
                           uint64_t total, const char *cause)
{
    if (total > *written)
        facts_count(collector, kind, total - *written, cause);
    *written = total;
}

void facts_write_changes(struct collector *collector)
{
    struct facts *facts = collector->facts;
    const struct channel *channel = collector->channel;

    if (versions_have_changed(collector)) {
        facts->driver_version = channel->driver_version;
        facts->cupti_version = channel->cupti_version;
        write_process(collector);
    }
    write_increase(
        collector, NOTE_DROPPED_EVENTS, &facts->dropped_events, channel->dropped_events,
        "the collector fell behind, or there were over 4,096 threads or 1,024 nested ranges");
    write_increase(collector, NOTE_DROPPED_GPU_RECORDS, &facts->dropped_gpu_records,
                   channel->dropped_gpu_records, "CUPTI or the collector fell behind");
    if (facts->dropped_here)
        facts_count(collector, NOTE_DROPPED_EVENTS, facts->dropped_here,
                    "over 65,536 start/end ranges were open at once");
    facts->dropped_here = 0;
}

void facts_restate(struct collector *collector)
{
    const struct facts *facts = collector->facts;

    write_process(collector);
    for (size_t i = 0; i < MAX_DEVICES; i++)
        if (facts->devices[i])
            write_device(collector, facts->devices[i]);
    for (size_t i = 0; i < facts->note_count; i++)
        facts_count(collector, facts->notes[i].kind, 0, facts->notes[i].text);
}
