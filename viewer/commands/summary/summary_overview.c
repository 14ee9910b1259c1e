#include "base/stats.h"
#include "base/terminal.h"
#include "base/units.h"
#include "commands/advise/advise.h"
#include "commands/summary/summary_print.h"

enum {
    DEVICES_SHOWN = 8
};

static const char *const endings[] = {
    [PROCESS_EXITED] = "exit",
    [PROCESS_ABRUPT] = "abrupt",
    [PROCESS_RUNNING] = "running",
    [PROCESS_CUT] = "unknown",
};

static void write_totals(struct json *json, const struct summary_totals *totals)
{
#define TOTAL(field) json_int(json, #field, totals->field)
    TOTAL(kernel_count);
    TOTAL(kernel_total_ns);
    TOTAL(memcpy_count);
    TOTAL(memcpy_total_ns);
    TOTAL(memcpy_bytes);
    TOTAL(memset_count);
    TOTAL(memset_total_ns);
    TOTAL(cuda_api_count);
    TOTAL(cuda_api_total_ns);
    TOTAL(failed_count);
    TOTAL(range_count);
    TOTAL(mark_count);
    TOTAL(dropped_count);
#undef TOTAL
}

static void write_process(struct json *json, const struct run *run, const struct process *process,
                          const struct summary_totals *totals)
{
    json_begin_object(json, NULL);
    json_int(json, "pid", process->row.pid);
    json_text(json, "command", run_text(run, process->row.command));
    if (process->row.rank >= 0)
        json_int(json, "rank", process->row.rank);
    else
        json_null(json, "rank");
    json_text(json, "host", run_text_or_null(run, process->row.host));
    json_int(json, "start_ns", process->start);
    json_int(json, "duration_ns", process->end - process->start);
    json_text(json, "ending", endings[process->state]);
    write_totals(json, totals);
    json_end_object(json);
}

static void write_device(struct json *json, const struct run *run, const struct device *device,
                         const struct gpu_use *use)
{
    json_begin_object(json, NULL);
    json_int(json, "device", device->row.device);
    json_text(json, "label", device->label);
    json_text(json, "name", run_text_or_null(run, device->row.name));
    json_text(json, "uuid", run_text_or_null(run, device->row.uuid));
    json_int(json, "count", use->count);
    json_int(json, "span_ns", use->span_ns);
    json_int(json, "busy_ns", use->busy_ns);
    json_end_object(json);
}

static void write_json(struct json *json, const struct run *run, const struct summary *summary)
{
    json_text(json, "run", run->name);
    json_int(json, "duration_ns", run->end - run->start);
    json_begin_array(json, "notes");
    for (guint i = 0; i < run->notices->len; i++)
        json_text(json, NULL, run->notices->pdata[i]);
    json_end_array(json);

    json_begin_array(json, "processes");
    for (guint i = 0; i < run->processes->len; i++)
        write_process(json, run, run_process(run, i), &summary->by_process[i]);
    json_end_array(json);

    json_begin_array(json, "devices");
    for (guint i = 0; i < run->devices->len; i++)
        if (summary->by_device[i].count)
            write_device(json, run, run_device(run, i), &summary->by_device[i]);
    json_end_array(json);

    json_begin_object(json, "totals");
    write_totals(json, &summary->totals);
    json_int(json, "gpu_span_ns", summary->gpu.span_ns);
    json_int(json, "gpu_busy_ns", summary->gpu.busy_ns);
    json_end_object(json);
}

static void print_line(FILE *stream, const char *label, const char *text)
{
    terminal_print_labelled(stream, 0, label, INK_BOLD, text);
}

/* Launchers and data loaders are left out, unless there is nothing else. */
static void describe_processes(const struct run *run, GString *text)
{
    const struct process *first = run_process(run, 0);
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
    bool one_command = true;
    int64_t count = 0;

    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);
        if (process->is_auxiliary)
            continue;
        if (!count++)
            first = process;
        g_hash_table_add(hosts, GSIZE_TO_POINTER(process->row.host));
        one_command &= process->row.command == first->row.command;
    }
    if (count > 1)
        g_string_append_printf(text, "%s processes", human_count(count).text);
    else
        g_string_append(text, first->label);
    if (one_command && first->row.command && (count > 1 || first->row.rank >= 0))
        g_string_append_printf(text, " of %s", run_text(run, first->row.command));
    if (g_hash_table_size(hosts) > 1)
        g_string_append_printf(text, " on %u hosts", g_hash_table_size(hosts));
    else if (first->row.host)
        g_string_append_printf(text, " on %s", run_text(run, first->row.host));
}

/* Where recording was on for only part of the time, the first process stands for all. */
static void describe_time(const struct run *run, GString *text)
{
    const GArray *windows = run_process(run, 0)->windows;
    int64_t duration = run->end - run->start, recorded = 0;

    g_string_append(text, human_duration(duration).text);
    if (run->filtered && run->start)
        g_string_append_printf(text, " from %s", human_duration(run->start).text);
    for (guint i = 0; i < windows->len; i++) {
        const struct interval *window = &g_array_index(windows, struct interval, i);
        recorded += MAX(MIN(window->last, run->end) - MAX(window->first, run->start), 0);
    }
    if (windows->len && percent_of(recorded, duration) < 99)
        g_string_append_printf(text, ", %s of it recorded", human_duration(recorded).text);
}

static void print_run(FILE *stream, struct run *run)
{
    g_autoptr(GString) text = g_string_new(run->name);

    g_string_append(text, ": ");
    describe_processes(run, text);
    g_string_append(text, ", ");
    describe_time(run, text);
    if (run->filtered)
        g_string_append(text, " (filtered)");
    if (!run_is_complete(run))
        g_string_append(text, " (incomplete)");
    print_line(stream, "Run", text->str);
}

static void print_device(FILE *stream, const struct run *run, const struct device *device,
                         const struct gpu_use *use, bool is_first, const char *scope)
{
    g_autoptr(GString) text = g_string_new(NULL);
    double busy = percent_of(use->busy_ns, use->span_ns);
    int bar_width = terminal_width(stream) < 100 ? 10 : 20;

    terminal_append_bar(text, busy, bar_width);
    g_string_append_printf(text, " %s busy%s, %s of %s, on %s", human_percent(busy).text, scope,
                           human_duration(use->busy_ns).text, human_duration(use->span_ns).text,
                           device->label);
    if (device->row.name)
        g_string_append_printf(text, " (%s)", run_text(run, device->row.name));
    print_line(stream, is_first ? "GPU" : "", text->str);
}

static void print_devices(FILE *stream, const struct run *run, const struct summary *summary)
{
    /* The lines above it give a higher share, and would seem to disagree. */
    bool differs = summary->advice && summary->advice->verdict.is_steady && !run->filtered;
    size_t used = 0;

    for (guint i = 0; i < run->devices->len; i++)
        if (summary->by_device[i].count && used++ < DEVICES_SHOWN)
            print_device(stream, run, run_device(run, i), &summary->by_device[i], used == 1,
                         differs ? " with start-up" : "");
    if (used > DEVICES_SHOWN)
        fprintf(stream, "%*s… and %zu more\n", TERMINAL_LABEL_WIDTH, "", used - DEVICES_SHOWN);
    if (!used)
        print_line(stream, "GPU", run->has_gpu_rows ? "no work selected" : "no GPU times");
}

static void append_count(GString *text, int64_t count, const char *one, const char *many)
{
    if (count)
        g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", human_count(count).text,
                               count == 1 ? one : many);
}

static void print_counts(FILE *stream, const struct summary_totals *totals)
{
    g_autoptr(GString) text = g_string_new(NULL);

    append_count(text, totals->kernel_count, "kernel", "kernels");
    append_count(text, totals->memcpy_count, "copy", "copies");
    append_count(text, totals->memset_count, "memset", "memsets");
    append_count(text, totals->cuda_api_count, "CUDA call", "CUDA calls");
    if (totals->failed_count)
        g_string_append_printf(text, " (%s failed)", human_count(totals->failed_count).text);
    append_count(text, totals->range_count, "range", "ranges");
    append_count(text, totals->mark_count, "mark", "marks");
    append_count(text, totals->dropped_count, "dropped", "dropped");
    print_line(stream, "Events", text->len ? text->str : "none");
}

void summary_write_overview(struct document *document, struct run *run,
                            const struct summary *summary)
{
    if (document->format == FORMAT_JSON)
        write_json(document->json, run, summary);
    if (document->format != FORMAT_TABLE)
        return;

    print_run(document->stream, run);
    print_devices(document->stream, run, summary);
    print_counts(document->stream, &summary->totals);
    for (guint i = 0; i < run->notices->len; i++)
        print_line(document->stream, "Note", run->notices->pdata[i]);
    document->has_text = true;
}
