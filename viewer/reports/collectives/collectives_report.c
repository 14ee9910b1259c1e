#include "reports/collectives/collectives.h"

#include "base/units.h"
#include "cli/report.h"

enum {
    SIZES_ON_SCREEN = 15
};

static const struct column columns[] = {
    {"kind", "Kind", COLUMN_TEXT, SHOW_ALWAYS},
    {"library", "Library", COLUMN_TEXT, SHOW_ALWAYS},
    {"bytes", "Size", COLUMN_BYTES, SHOW_ALWAYS},
    {"element_type", "Type", COLUMN_TEXT, SHOW_IF_ROOM},
    {"group_size", "Ranks", COLUMN_COUNT, SHOW_IF_ROOM},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    {"per_step", "Per Step", COLUMN_REAL, SHOW_ALWAYS},
    {"total_ns", "Total Time", COLUMN_DURATION, SHOW_ALWAYS},
    {"exposed_ns", "Exposed", COLUMN_DURATION, SHOW_ALWAYS},
    {"avg_ns", "Avg", COLUMN_DURATION, SHOW_IF_ROOM},
    {"bytes_per_second", "Rate", COLUMN_RATE, SHOW_IF_ROOM},
    {"bus_bytes_per_second", "Bus Bandwidth", COLUMN_RATE, SHOW_ALWAYS},
    {0},
};

static void write_groups(struct document *document, const struct sheet_layout *layout,
                         const GArray *groups, int64_t whole_steps)
{
    struct sheet *sheet = sheet_begin(document, layout);

    for (guint i = 0; i < groups->len; i++) {
        const struct collective_group *group = &g_array_index(groups, struct collective_group, i);
        const struct collective_sums *sums = &group->sums;

        sheet_add(sheet, (struct cell[]){
                             cell_text(group->kind),
                             cell_text(group->library),
                             cell_int_if(group->bytes, group->bytes),
                             cell_text(group->element_type),
                             cell_int_if(group->group_size, group->group_size),
                             cell_int(sums->count),
                             cell_real((double)sums->count_in_steps / whole_steps),
                             cell_int(sums->total_ns),
                             cell_int(sums->exposed_ns),
                             cell_real((double)sums->total_ns / sums->count),
                             cell_real(1e9 * sums->bytes / sums->sized_ns),
                             cell_real(1e9 * sums->bus_bytes / sums->bus_ns),
                         });
    }
    sheet_end(sheet);
}

static void write_overview(const struct report_request *request, const struct collectives *all)
{
    struct document *document = request->document;
    const struct collective_sums *total = &all->total;

    if (document->format == FORMAT_JSON) {
        json_begin_object(document->json, "totals");
        json_int(document->json, "count", total->count);
        json_int(document->json, "total_ns", total->total_ns);
        json_int(document->json, "exposed_ns", total->exposed_ns);
        json_bool(document->json, "bus_includes_waits", all->bus_includes_waits);
        json_end_object(document->json);
    }
    if (!total->count) {
        document_remark(document, request->run->has_gpu_rows
                                      ? "No NCCL or custom collective kernels ran."
                                      : "Collectives are known by their kernels, and this run has "
                                        "no GPU times.");
        return;
    }
    document_remark(document,
                    "Collectives ran for %s in all, which includes waiting for other ranks. For %s "
                    "they were exposed: no compute ran beside them.%s%s",
                    human_duration(total->total_ns).text, human_duration(total->exposed_ns).text,
                    total->bytes ? "" : " The trace does not give their sizes.",
                    all->bus_includes_waits ? " Some are not matched across ranks, so their "
                                              "bus bandwidth includes that waiting, and is too low."
                                            : "");
}

static bool write_report(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    static const struct sheet_layout by_kind = {
        .key = "rows", .title = "By kind", .columns = columns, .sort = "total_ns"};
    static const struct sheet_layout by_size = {.key = "sizes",
                                                .title = "By size",
                                                .columns = columns,
                                                .sort = "total_ns",
                                                .screen_rows = SIZES_ON_SCREEN};
    const struct steps *steps = input_measured_steps(request->input);

    struct collectives *all = collectives_sum(request->run, steps, request->input->breakdown);
    write_overview(request, all);
    write_groups(request->document, &by_kind, all->by_kind, all->whole_steps);
    if (all->total.bytes || request->document->format != FORMAT_TABLE)
        write_groups(request->document, &by_size, all->by_size, all->whole_steps);
    collectives_free(all);
    return true;
}

static const struct report collectives_report = {
    .name = "collectives",
    .summary = "Collectives by kind and size, per step, and how much of them is exposed",
    .group = REPORTS_DIAGNOSIS,
    .order = 50,
    .columns = {columns},
    .write = write_report,
};
REGISTER_REPORT(collectives_report);
