#include "analysis/sweep/breakdown.h"

#include "base/stats.h"
#include "cli/report.h"

/* Scripts get one row for each device. That is too wide for a terminal, which gets it in parts. */
static const struct column columns[] = {
    {"device", "Device", COLUMN_TEXT, SHOW_ALWAYS},

    {"span_ns", "Span", COLUMN_DURATION, SHOW_ALWAYS},
    {"compute_ns", "Compute", COLUMN_DURATION, SHOW_ALWAYS},
    {"exposed_communication_ns", "Exposed NCCL", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"exposed_copy_ns", "Exposed Copies", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"idle_ns", "Idle", COLUMN_DURATION, SHOW_ALWAYS},
    {"idle_percent", "Idle Share", COLUMN_PERCENT, SHOW_IF_ROOM},
    {"busy_ns", "Busy", COLUMN_DURATION, SHOW_NEVER},
    {"non_compute_ns", "Non-compute", COLUMN_DURATION, SHOW_NEVER},
    {"copy_ns", "Copies", COLUMN_DURATION, SHOW_NEVER},
    {"count", "Operations", COLUMN_COUNT, SHOW_NEVER},
    {"untimed_count", "Untimed", COLUMN_COUNT, SHOW_IF_NONZERO},
    {"name", "Name", COLUMN_TEXT, SHOW_IF_ROOM},

    {"communication_ns", "NCCL", COLUMN_DURATION, SHOW_ALWAYS},
    {"overlap_ns", "Behind Compute", COLUMN_DURATION, SHOW_ALWAYS},
    {"overlap_percent", "Hidden", COLUMN_PERCENT, SHOW_ALWAYS},
    {"custom_collective_ns", "Custom Collectives", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"exposed_collective_ns", "All Exposed", COLUMN_DURATION, SHOW_IF_ROOM},
    {"delaying_collective_ns", "Holding Up Work", COLUMN_DURATION, SHOW_IF_ROOM},

    {"starved_ns", "Starved", COLUMN_DURATION, SHOW_ALWAYS},
    {"launching_ns", "Launch Under Way", COLUMN_DURATION, SHOW_ALWAYS},
    {"queued_ns", "Already Queued", COLUMN_DURATION, SHOW_ALWAYS},
    {"in_graph_ns", "Inside Graphs", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"unknown_launch_ns", "Launch Unknown", COLUMN_DURATION, SHOW_IF_NONZERO},
    {0}};

/* Where each part's columns begin. */
enum {
    USE = 1,
    COMMUNICATION = 13,
    IDLENESS = 19,
    COLUMNS = G_N_ELEMENTS(columns) - 1
};

static void add_device(struct sheet *sheet, const struct run *run, const struct device *device,
                       const struct gpu_time *time, size_t first)
{
    const int64_t *idle = time->idle_by_cause;
    struct cell cells[COLUMNS] = {
        [USE] = cell_int(time->span_ns),
        cell_int(time->compute_ns),
        cell_int(time->exposed_communication_ns),
        cell_int(time->exposed_copy_ns),
        cell_int(time->idle_ns),
        cell_real(percent_of(time->idle_ns, time->span_ns)),
        cell_int(time->busy_ns),
        cell_int(time->busy_ns - time->compute_ns),
        cell_int(time->copy_ns),
        cell_int(time->count),
        cell_int(time->untimed_count),
        cell_text(run_text_or_null(run, device->row.name)),

        [COMMUNICATION] = cell_int(time->communication_ns),
        cell_int(time->hidden_communication_ns),
        cell_real(100 * (double)time->hidden_communication_ns / (double)time->communication_ns),
        cell_int(time->custom_collective_ns),
        cell_int(time->exposed_collective_ns),
        cell_int(time->delaying_collective_ns),

        [IDLENESS] = cell_int(idle[IDLE_STARVED]),
        cell_int(idle[IDLE_LAUNCHING]),
        cell_int(idle[IDLE_QUEUED]),
        cell_int(idle[IDLE_IN_GRAPH]),
        cell_int(idle[IDLE_UNKNOWN]),
    };

    cells[first - 1] = cell_text(device->label);
    sheet_add(sheet, cells + first - 1);
}

/* The device's label, and the columns from `first` up to `end`. */
static void write_part(const struct report_request *request, const struct breakdown *breakdown,
                       const char *title, size_t first, size_t end)
{
    struct column part[COLUMNS + 1] = {columns[0]};

    memcpy(part + 1, columns + first, (end - first) * sizeof *part);
    struct sheet *sheet = sheet_begin(
        request->document, &(struct sheet_layout){.key = "rows", .title = title, .columns = part});
    for (guint i = 0; i < request->run->devices->len; i++)
        if (breakdown->by_device[i].count || breakdown->by_device[i].untimed_count)
            add_device(sheet, request->run, run_device(request->run, i), &breakdown->by_device[i],
                       first);
    sheet_end(sheet);
}

static void write_for_people(const struct report_request *request,
                             const struct breakdown *breakdown)
{
    const struct gpu_time *total = &breakdown->total;

    write_part(request, breakdown, "Where each GPU's time went", USE, COMMUNICATION);
    if (total->communication_ns || total->custom_collective_ns)
        write_part(request, breakdown, "Communication", COMMUNICATION, IDLENESS);
    if (total->custom_collective_ns)
        document_remark(request->document, "Custom collectives are kernels other than NCCL's, and "
                                           "are also counted in Compute.");
    if (total->idle_ns)
        write_part(request, breakdown, "Idle time by cause", IDLENESS, COLUMNS);
    if (total->idle_by_cause[IDLE_STARVED])
        document_remark(request->document,
                        "Starved means that the host had not begun to launch the next work. "
                        "'cutrace report gaps' shows what it was doing.");
}

static bool write_breakdown(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    const struct breakdown *breakdown = input_breakdown(request->input);

    if (request->document->format == FORMAT_TABLE)
        write_for_people(request, breakdown);
    else
        write_part(request, breakdown, NULL, USE, COLUMNS);
    if (!breakdown->total.count)
        run_warn(request->run, "%s, so there is nothing to break down",
                 breakdown_why_empty(request->run, breakdown));
    return true;
}

static const struct report breakdown_report = {
    .name = "breakdown",
    .summary = "Each GPU's compute, communication, copies and idle time",
    .group = REPORTS_DIAGNOSIS,
    .order = 1,
    .columns = {columns},
    .write = write_breakdown,
};
REGISTER_REPORT(breakdown_report);
