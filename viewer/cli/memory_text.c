#include "cli/memory_text.h"

#include "analysis/memory/owners.h"
#include "base/terminal.h"
#include "base/units.h"

enum {
    HOLDERS_SHOWN = 4
};

static GArray *holders_then(const struct memory_usage *usage, struct attribution *attribution)
{
    g_autoptr(GPtrArray) usages = g_ptr_array_new();

    g_ptr_array_add(usages, (void *)usage);
    return memory_shares(usages, AT_REFUSAL, false, attribution);
}

static const char *requesting_line(const struct memory_usage *usage,
                                   struct attribution *attribution)
{
    const struct user_line *line = attribution_line(attribution, usage->refusal.site);

    return line && shown_is_code(&line->frame) ? line->text : NULL;
}

static int64_t unused_bytes(const struct memory_point *level)
{
    return MAX(level->reserved, level->allocated) - level->allocated;
}

static void write_json(struct json *json, const struct run *run, const struct memory_usage *usage,
                       struct attribution *attribution)
{
    const struct memory_refusal *refusal = &usage->refusal;
    g_autoptr(GArray) shares = holders_then(usage, attribution);

    json_begin_object(json, NULL);
    json_int(json, "pid", usage->process->row.pid);
    json_text(json, "process", usage->process->label);
    json_text(json, "device", run_device(run, usage->device)->label);
    json_int(json, "count", refusal->count);
    json_int(json, "time_ns", refusal->level.time);
    json_int(json, "requested_bytes", refusal->bytes);
    json_text(json, "line", requesting_line(usage, attribution));
    json_int(json, "allocated_bytes", refusal->level.allocated);
    json_int(json, "unused_bytes", unused_bytes(&refusal->level));
    json_begin_array(json, "holders");
    for (guint i = 0; i < shares->len; i++) {
        const struct memory_share *share = &g_array_index(shares, struct memory_share, i);

        json_begin_object(json, NULL);
        json_int(json, "bytes", share->amount.bytes);
        json_int(json, "count", share->amount.count);
        json_text(json, "inside", share->inside);
        json_text(json, "line", share->line);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static char *describe_request(const struct run *run, const struct memory_usage *usage,
                              struct attribution *attribution, int64_t errors)
{
    const struct memory_refusal *refusal = &usage->refusal;
    const struct device *device = run_device(run, usage->device);
    const char *line = requesting_line(usage, attribution);
    GString *text = g_string_new(NULL);

    g_string_printf(text, "Out of memory on %s", device->label);
    if (run->processes->len > 1)
        g_string_append_printf(text, ", in %s", usage->process->label);
    if (errors > 1)
        g_string_append_printf(text, ", the last of %s times", human_count(errors).text);
    g_string_append_printf(text, ": %s asked for %s at %s. Tensors held %s", line ?: "the program",
                           human_bytes(refusal->bytes).text,
                           human_duration(refusal->level.time).text,
                           human_bytes(refusal->level.allocated).text);
    if (device->row.memory_bytes > 0)
        g_string_append_printf(text, " of the GPU's %s",
                               human_bytes(device->row.memory_bytes).text);
    g_string_append_printf(text, ", and %s more was reserved but unused.",
                           human_bytes(unused_bytes(&refusal->level)).text);
    if (unused_bytes(&refusal->level) >= refusal->bytes)
        g_string_append(text, " That would have been enough in one piece: try "
                              "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
    return g_string_free(text, FALSE);
}

static void print_holder(FILE *stream, const char *label, const struct memory_share *share)
{
    g_autoptr(GString) text = g_string_new(human_bytes(share->amount.bytes).text);

    if (share->amount.count)
        g_string_append_printf(
            text, " in %s tensor%s from %s", human_count(share->amount.count).text,
            share->amount.count == 1 ? "" : "s", share->line ?: "an unknown line");
    else
        g_string_append(text, " from before the trace");
    if (share->inside)
        g_string_append_printf(text, " (%s)", share->inside);
    terminal_print_labelled(stream, 0, label, INK_BOLD, text->str);
}

static void print_refusal(FILE *stream, const struct run *run, const struct memory_usage *usage,
                          struct attribution *attribution, int64_t errors)
{
    g_autofree char *request = describe_request(run, usage, attribution, errors);
    g_autoptr(GArray) shares = holders_then(usage, attribution);

    terminal_print_labelled(stream, 0, "Memory", INK_RED, request);
    for (guint i = 0; i < MIN(shares->len, HOLDERS_SHOWN); i++)
        print_holder(stream, i ? "" : "Held", &g_array_index(shares, struct memory_share, i));
}

void memory_text_write_refusals(struct document *document, struct input *input)
{
    const GPtrArray *usages = input_memory(input);
    const struct memory_usage *last = NULL;
    int64_t errors = 0;

    if (document->format == FORMAT_JSON)
        json_begin_array(document->json, "out_of_memory");
    for (guint i = 0; i < usages->len; i++) {
        const struct memory_usage *usage = usages->pdata[i];

        if (!usage->refusal.count)
            continue;
        errors += usage->refusal.count;
        if (!last || usage->refusal.level.time > last->refusal.level.time)
            last = usage;
        if (document->format == FORMAT_JSON)
            write_json(document->json, input->run, usage, input_attribution(input));
    }
    if (document->format == FORMAT_JSON)
        json_end_array(document->json);
    if (last && document->format == FORMAT_TABLE) {
        print_refusal(document->stream, input->run, last, input_attribution(input), errors);
        document->has_text = true;
    }
}
