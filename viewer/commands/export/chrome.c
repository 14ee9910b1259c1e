/* Trace-event JSON as PyTorch writes it. The root's members are framed by hand, so that each event
 * can have one line while the rest is indented: HTA finds the rank by the pattern `"rank": N`. */
#include <inttypes.h>

#include "commands/export/chrome_events.h"
#include "output/warnings.h"

enum {
    MAX_DEVICE_NUMBER = 4096
};

static struct json *begin_member(FILE *stream, const char *key)
{
    fprintf(stream, "\"%s\": ", key);
    return json_new(stream, JSON_INDENTED);
}

static void end_member(FILE *stream, struct json *json)
{
    json_free(json);
    fputc(',', stream);
}

static void write_rank(const struct export_job *job, FILE *stream)
{
    const struct process_row *process = &run_process(job->run, job->first)->row;
    struct json *json = begin_member(stream, "distributedInfo");

    json_begin_object(json, NULL);
    json_int(json, "rank", job->rank);
    if (process->world_size)
        json_int(json, "world_size", process->world_size);
    json_end_object(json);
    end_member(stream, json);
}

static void write_device(struct json *json, const struct run *run, const struct device_row *device)
{
    json_text(json, "name", run_text(run, device->name));
    if (device->uuid)
        json_text(json, "uuid", run_text(run, device->uuid));
    json_int(json, "totalGlobalMem", device->memory_bytes);
    json_int(json, "computeMajor", device->compute_major);
    json_int(json, "computeMinor", device->compute_minor);
    json_int(json, "numSms", device->multiprocessors);
}

/* TensorBoard indexes the list by number, so GPUs that the run knows nothing of keep their places.
 */
static void write_devices(const struct export_job *job, FILE *stream)
{
    const struct run *run = job->run;
    g_autoptr(GPtrArray) by_number = g_ptr_array_new();
    struct json *json = begin_member(stream, "deviceProperties");

    for (guint i = 0; i + 1 < run->devices->len; i++) {
        int64_t number = chrome_device_number(job, i);
        if (number < 0 || number > MAX_DEVICE_NUMBER)
            continue;
        g_ptr_array_set_size(by_number, (gint)MAX(number + 1, by_number->len));
        by_number->pdata[number] = (void *)&run_device(run, i)->row;
    }
    json_begin_array(json, NULL);
    for (guint number = 0; number < by_number->len; number++) {
        const struct device_row *device = by_number->pdata[number];

        json_begin_object(json, NULL);
        json_int(json, "id", number);
        if (device && (device->name || device->uuid))
            write_device(json, run, device);
        json_end_object(json);
    }
    json_end_array(json);
    end_member(stream, json);
}

static void write_header(const struct export_job *job, FILE *stream)
{
    const struct run *run = job->run;
    const struct process_row *process = &run_process(run, job->first)->row;

    fprintf(stream,
            "{\"schemaVersion\": 1, \"displayTimeUnit\": \"ms\", \"baseTimeNanoseconds\": %" PRId64
            ",\n",
            run->origin);
    if (job->rank >= 0)
        write_rank(job, stream);
    if (process->host && (job->rank >= 0 || job->end - job->first == 1)) {
        struct json *json = begin_member(stream, "host_name");
        json_text(json, NULL, run_text(run, process->host));
        end_member(stream, json);
    }
    write_devices(job, stream);
}

static void write_stack_frames(const struct stacks *stacks, FILE *stream)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct json *json = begin_member(stream, "stackFrames");

    json_begin_object(json, NULL);
    for (stack_id id = 1; id < (stack_id)catalog_size(stacks->catalog, TABLE_STACK); id++) {
        stack_id caller = catalog_stack(stacks->catalog, id)->caller;

        g_string_printf(text, "%" PRId64, id);
        json_begin_object(json, text->str);
        stacks_describe(stacks, id, g_string_truncate(text, 0));
        json_text(json, "name", text->str);
        if (caller)
            json_int(json, "parent", caller);
        json_end_object(json);
    }
    json_end_object(json);
    end_member(stream, json);
}

bool export_chrome(const struct export_job *job, G_GNUC_UNUSED GError **error)
{
    FILE *stream = job->sink->stream;
    g_autoptr(Stacks) stacks = stacks_new(job->run, job->attribution);

    write_header(job, stream);
    fputs("\"traceEvents\": [", stream);
    chrome_write_events(job, stacks);
    fputs("\n],\n", stream);
    write_stack_frames(stacks, stream);

    struct json *json = begin_member(stream, "cutrace");
    json_begin_object(json, NULL);
    json_text(json, "version", CUTRACE_VERSION);
    warnings_of_run(json, job->run);
    json_end_object(json);
    json_free(json);
    fputs("}\n", stream);
    return true;
}
