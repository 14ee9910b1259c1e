#include "commands/top/top_print.h"

#include "base/stats.h"
#include "base/terminal.h"
#include "base/units.h"
#include "cli/host_text.h"

enum {
    BAR_WIDTH = 20,
    SHEET_OVERHEAD = 4, /* lines: an empty one, the title, the headings and "… and more" */
    LISTS_BESIDE_KERNELS = 3,
};

const struct column top_kernel_columns[] = {
    {"percent", "Of Period", COLUMN_PERCENT, SHOW_ALWAYS},
    {"total_ns", "Time", COLUMN_DURATION, SHOW_ALWAYS},
    {"per_second", "Per Second", COLUMN_COUNT, SHOW_ALWAYS},
    {"count", "Count", COLUMN_COUNT, SHOW_NEVER},
    {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

struct top_frame {
    struct document *document;
    const struct run *run;
    const struct snapshot *snapshot;
    double period_ns;
    int64_t lines_left, list_rows;
};

/* Begins a sheet that will have `count` rows, of which it may show `most`. */
static struct sheet *begin(struct top_frame *frame, struct sheet_layout layout, int64_t count,
                           int64_t most)
{
    layout.screen_rows = MAX(most, 1);
    if (count)
        frame->lines_left -=
            MIN(count, layout.screen_rows) + SHEET_OVERHEAD - (count <= layout.screen_rows);
    return sheet_begin(frame->document, &layout);
}

static struct cell cell_rate(const struct top_frame *frame, int64_t amount)
{
    return cell_real(1e9 * amount / frame->period_ns);
}

static void write_devices(struct top_frame *frame)
{
    static const struct column columns[] = {
        {"label", "GPU", COLUMN_TEXT, SHOW_ALWAYS},
        {"bar", "Use", COLUMN_TEXT, SHOW_ALWAYS},
        {"busy_percent", "Busy", COLUMN_PERCENT, SHOW_ALWAYS},
        {"name", "Name", COLUMN_TEXT, SHOW_IF_ROOM},
        {0},
    };
    const struct run *run = frame->run;
    int64_t count = 0;

    for (guint i = 0; i < run->devices->len; i++)
        count += frame->snapshot->by_device[i].busy_ns > 0;

    struct sheet *sheet =
        begin(frame, (struct sheet_layout){.key = "devices", .title = "GPUs", .columns = columns},
              count, frame->list_rows);
    for (guint i = 0; i < run->devices->len; i++) {
        const struct device *device = run_device(run, i);
        double busy = percent_of(frame->snapshot->by_device[i].busy_ns, frame->period_ns);
        g_autoptr(GString) bar = g_string_new(NULL);

        terminal_append_bar(bar, busy, BAR_WIDTH);
        if (busy > 0)
            sheet_add(sheet, (struct cell[]){cell_text(device->label), cell_text(bar->str),
                                             cell_real(busy),
                                             cell_text(run_text_or_null(run, device->row.name))});
    }
    sheet_end(sheet);
}

static void write_processes(struct top_frame *frame)
{
    static const struct column columns[] = {
        {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
        {"state", "State", COLUMN_TEXT, SHOW_ALWAYS},
        {"busy_percent", "GPU Busy", COLUMN_PERCENT, SHOW_ALWAYS},
        {"calls_per_second", "Calls/s", COLUMN_COUNT, SHOW_ALWAYS},
        {"kernels_per_second", "Kernels/s", COLUMN_COUNT, SHOW_ALWAYS},
        {"bytes_per_second", "Copies", COLUMN_RATE, SHOW_ALWAYS},
        {"awaited_count", "In Flight", COLUMN_COUNT, SHOW_IF_NONZERO},
        {"failed_count", "Failed", COLUMN_COUNT, SHOW_IF_NONZERO},
        {0},
    };
    const struct run *run = frame->run;
    struct sheet *sheet = begin(
        frame, (struct sheet_layout){.key = "processes", .title = "Processes", .columns = columns},
        run->processes->len, frame->list_rows);

    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);
        const struct snapshot_sums *sums = &frame->snapshot->by_process[i];

        sheet_add(sheet,
                  (struct cell[]){
                      cell_text(process->label),
                      cell_text(process_state_name(run, process)),
                      run->no_gpu_times ? cell_none()
                                        : cell_real(percent_of(sums->busy_ns, frame->period_ns)),
                      cell_rate(frame, sums->call_count),
                      run->no_gpu_times ? cell_none() : cell_rate(frame, sums->kernel_count),
                      run->no_gpu_times ? cell_none() : cell_rate(frame, sums->copied_bytes),
                      cell_int(process->checkpoint.awaited_launches),
                      cell_int(sums->failed_count),
                  });
    }
    sheet_end(sheet);
}

static void write_threads(struct top_frame *frame, struct attribution *attribution)
{
    static const struct column columns[] = {
        {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
        {"thread", "Thread", COLUMN_ID, SHOW_ALWAYS},
        {"where", "Is", COLUMN_TEXT, SHOW_ALWAYS},
        {"call", "Call", COLUMN_TEXT, SHOW_ALWAYS},
        {"for_ns", "For", COLUMN_DURATION, SHOW_ALWAYS},
        {"line", "Line", COLUMN_SOURCE, SHOW_ALWAYS},
        {"range", "Range", COLUMN_TEXT, SHOW_IF_ROOM},
        {"thread_name", "Thread Name", COLUMN_TEXT, SHOW_IF_ROOM},
        {"sampled", "Last Seen", COLUMN_SOURCE, SHOW_ALWAYS},
        {0},
    };
    const struct run *run = frame->run;
    const GArray *threads = frame->snapshot->threads;
    struct sheet_layout layout = {.key = "threads", .title = "Threads", .columns = columns};

    /* Where some must be left out, those that have waited longest stay. */
    layout.sort = threads->len > frame->list_rows ? "for_ns" : NULL;

    struct sheet *sheet = begin(frame, layout, threads->len, frame->list_rows);
    for (guint i = 0; i < threads->len; i++) {
        const struct thread_activity *thread = &g_array_index(threads, struct thread_activity, i);
        struct launch_place place = launch_place_of_call(run, &thread->call);
        const struct user_line *line = attribution_launch_line(attribution, &place);
        string_id name = process_thread_name(thread->process, thread->call.thread);
        g_autofree char *range = thread_range_name(run, thread);
        g_autofree char *sampled = host_text_of_sample(run, attribution, &thread->sample);

        sheet_add(sheet,
                  (struct cell[]){
                      cell_text(thread->process->label),
                      cell_int(thread->call.thread),
                      cell_text(thread_state_name(thread->state)),
                      cell_text(run_text(run, thread->poll ? thread->poll : thread->call.name)),
                      cell_int_if(thread->call.name, thread->for_ns),
                      cell_text(line ? line->brief : NULL),
                      cell_text(range),
                      cell_text(run_text_or_null(run, name)),
                      cell_text(sampled),
                  });
    }
    sheet_end(sheet);
}

static void write_kernels(struct top_frame *frame)
{
    const GArray *kernels = frame->snapshot->kernels;
    struct sheet_layout layout = {.key = "kernels",
                                  .title = "Busiest kernels and copies",
                                  .columns = top_kernel_columns,
                                  .sort = "total_ns"};
    struct sheet *sheet = begin(frame, layout, kernels->len, frame->lines_left - SHEET_OVERHEAD);

    for (guint i = 0; i < kernels->len; i++) {
        const struct snapshot_kernel *kernel = &g_array_index(kernels, struct snapshot_kernel, i);
        sheet_add(sheet, (struct cell[]){
                             cell_real(percent_of(kernel->total_ns, frame->period_ns)),
                             cell_int(kernel->total_ns),
                             cell_rate(frame, kernel->count),
                             cell_int(kernel->count),
                             cell_text(kernel->name),
                         });
    }
    sheet_end(sheet);
}

void top_write(struct document *document, const struct run *run, const struct snapshot *snapshot,
               struct attribution *attribution, size_t height)
{
    struct top_frame frame = {
        .document = document,
        .run = run,
        .snapshot = snapshot,
        .period_ns = snapshot->period.last - snapshot->period.first,
        .lines_left = (int64_t)height - 1,
        .list_rows = (int64_t)height / (LISTS_BESIDE_KERNELS + 1) - SHEET_OVERHEAD,
    };

    if (document->format == FORMAT_JSON) {
        json_text(document->json, "run", run->name);
        json_bool(document->json, "live", snapshot->alive_count);
        json_int(document->json, "start_ns", snapshot->period.first);
        json_int(document->json, "duration_ns", snapshot->period.last - snapshot->period.first);
    }
    document_remark(document, "%s: %s %s. The last %s:", run->name,
                    snapshot->alive_count ? "running for" : "ended after",
                    human_duration(MAX(run->end, snapshot->period.last)).text,
                    human_duration(frame.period_ns).text);
    write_devices(&frame);
    write_processes(&frame);
    write_threads(&frame, attribution);
    write_kernels(&frame);
}
