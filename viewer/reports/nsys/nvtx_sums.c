/* The three reports on ranges. An imported trace's annotations stand for push/pop ranges. */
#include "cli/listing.h"
#include "reports/nsys/range_projection.h"

/* What a key has beside the range's name. */
union range_origin {
    struct {
        uint32_t domain;
        uint16_t is_start_end, process;
    };
    int64_t packed;
};

struct nvtx_pass {
    struct run *run;
    struct tally *tally;
    struct kernel_naming *naming;
};

static int64_t origin_of(const struct range_row *range, size_t process)
{
    return (union range_origin){{range->domain, range->style == RANGE_START_END, process}}.packed;
}

/* In every key here, the range's name is the first part and its origin the third. */
static union range_origin origin_in(const struct listed *row)
{
    return (union range_origin){.packed = row->key.part[2].number};
}

static char *range_label(const struct run *run, const struct listed *row)
{
    string_id domain = origin_in(row).domain;

    return g_strconcat(run_text(run, domain), domain ? ":" : "", row->key.part[0].text, NULL);
}

static struct cell style_cell(const struct listed *row)
{
    const char *style = origin_in(row).is_start_end ? "StartEnd" : "PushPop";

    return cell_text(row->is_other ? NULL : style);
}

static void *sums_of_range(const struct nvtx_pass *pass, unsigned worker,
                           const struct range_row *range)
{
    return tally_at(pass->tally, worker,
                    TALLY_KEY(names_range(pass->run->names, range), 0, origin_of(range, 0)));
}

static void sum_ranges(const struct batch *batch, void *data)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct range_row *range = &batch->range[i];
        if (range_is_annotation(range))
            stats_add(&((struct samples *)sums_of_range(data, batch->worker, range))->stats,
                      range->duration);
    }
}

static bool write_ranges(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct run *run = request->run;
    g_autoptr(Tally) tally = tally_new(&tally_of_samples, TALLY_CAP, run->workers);

    run_scan(run, &(struct query){.events = RANGE_EVENTS}, sum_ranges,
             &(struct nvtx_pass){.run = run, .tally = tally});

    g_autoptr(GArray) rows = listing_rows(run, tally, 1);
    double whole = listing_total(rows);
    struct sheet *sheet = listing_begin(request, "total_ns");
    for (guint i = 0; i < rows->len; i++) {
        const struct listed *row = listed_at(rows, i);
        const struct samples *samples = row->value;
        g_autofree char *label = range_label(run, row);
        sheet_add(sheet,
                  (struct cell[]){TIME_CELLS(samples, whole), style_cell(row), cell_text(label)});
    }
    listing_end(request, sheet, rows->len, "ranges");
    return true;
}

static const struct column range_columns[] = {
    TIME_COLUMNS("Instances"),
    {"style", "Style", COLUMN_TEXT, SHOW_IF_ROOM},
    {"name", "Range", COLUMN_TEXT, SHOW_ALWAYS},
    {0},
};

static const struct report nvtx_sum = {
    .name = "nvtx_sum",
    .summary = "Host time by range",
    .group = REPORTS_NSYS,
    .order = 40,
    .columns = {range_columns},
    .write = write_ranges,
};
REGISTER_REPORT(nvtx_sum);

static void project(struct run *run, struct projection_observer observer)
{
    listing_warn_of_unknown_launches(run, project_ranges(run, &observer));
}

struct projection {
    struct stats spans;
    int64_t range_ns, work_count, level_sum, child_count;
};

static void clear_stats_in_front(void *value)
{
    stats_clear(value);
}

static void merge_projections(void *into, const void *from)
{
    struct projection *sum = into;
    const struct projection *part = from;

    stats_merge(&sum->spans, &part->spans);
    add_saturating(&sum->range_ns, part->range_ns);
    sum->work_count += part->work_count;
    sum->level_sum += part->level_sum;
    sum->child_count += part->child_count;
}

static void sum_projection(const struct projected_range *range, void *data)
{
    if (!range->work_count)
        return;

    struct projection *sum = sums_of_range(data, 0, &range->row);
    stats_add(&sum->spans, range->extent.last - range->extent.first);
    add_saturating(&sum->range_ns, range->row.duration);
    sum->work_count += range->work_count;
    sum->level_sum += range->level;
    sum->child_count += range->child_count;
}

static bool write_projections(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    static const struct tally_type type = {sizeof(struct projection), merge_projections,
                                           clear_stats_in_front};
    g_autoptr(Tally) tally = tally_new(&type, TALLY_CAP, 1);
    struct nvtx_pass pass = {.run = request->run, .tally = tally};

    project(request->run, (struct projection_observer){&pass, .closed = sum_projection});

    g_autoptr(GArray) rows = listing_rows(request->run, tally, 1);
    struct sheet *sheet = listing_begin(request, "total_ns");
    for (guint i = 0; i < rows->len; i++) {
        const struct listed *row = listed_at(rows, i);
        const struct projection *sum = row->value;
        g_autofree char *label = range_label(request->run, row);
        double count = (double)sum->spans.count;

        sheet_add(sheet,
                  (struct cell[]){
                      cell_text(label), style_cell(row), cell_int(sum->spans.total),
                      cell_int(sum->range_ns), cell_int(sum->spans.count), STATS_CELLS(&sum->spans),
                      cell_int(sum->work_count), cell_real(sum->work_count / count),
                      cell_real(sum->level_sum / count), cell_real(sum->child_count / count)});
    }
    listing_end(request, sheet, rows->len, "GPU work that was launched inside a range");
    return true;
}

static const struct column projection_columns[] = {
    {"name", "Range", COLUMN_TEXT, SHOW_ALWAYS},
    {"style", "Style", COLUMN_TEXT, SHOW_NEVER},
    {"total_ns", "Total Proj Time", COLUMN_DURATION, SHOW_ALWAYS},
    {"range_total_ns", "Total Range Time", COLUMN_DURATION, SHOW_IF_ROOM},
    {"count", "Range Instances", COLUMN_COUNT, SHOW_ALWAYS},
    STATS_COLUMNS("", "_ns", "Proj ", COLUMN_DURATION, SHOW_IF_ROOM, SHOW_NEVER),
    {"gpu_op_count", "Total GPU Ops", COLUMN_COUNT, SHOW_IF_ROOM},
    {"avg_gpu_ops", "Avg GPU Ops", COLUMN_REAL, SHOW_IF_ROOM},
    {"avg_level", "Avg Range Lvl", COLUMN_REAL, SHOW_IF_ROOM},
    {"avg_children", "Avg Num Child", COLUMN_REAL, SHOW_IF_ROOM},
    {0},
};

static const struct report nvtx_gpu_proj_sum = {
    .name = "nvtx_gpu_proj_sum",
    .summary = "The span on the GPU of what each range launched",
    .group = REPORTS_NSYS,
    .order = 41,
    .columns = {projection_columns},
    .write = write_projections,
};
REGISTER_REPORT(nvtx_gpu_proj_sum);

struct kernels_in_range {
    struct samples samples;
    int64_t range_count;
    int64_t latest_range; /* an earlier one that is still open was counted along with it */
};

static void merge_kernels(void *into, const void *from)
{
    tally_of_samples.merge(into, from);
    ((struct kernels_in_range *)into)->range_count +=
        ((const struct kernels_in_range *)from)->range_count;
}

static void sum_kernel(const struct gpu_row *work, const GQueue *ranges, void *data)
{
    struct nvtx_pass *pass = data;
    const struct projected_range *newest = ranges->tail->data;

    if (work->kind != GPU_KERNEL)
        return;

    struct kernels_in_range *sum =
        tally_at(pass->tally, 0,
                 TALLY_KEY(names_range(pass->run->names, &newest->row),
                           kernel_naming_name(pass->naming, work),
                           origin_of(&newest->row, newest->process->index), newest->row.thread));
    for (const GList *link = ranges->tail; link; link = link->prev, sum->range_count++)
        if (((const struct projected_range *)link->data)->number <= sum->latest_range)
            break;
    sum->latest_range = MAX(sum->latest_range, newest->number);
    if (gpu_is_timed(work))
        stats_add_repeated(&sum->samples.stats, work->duration, ranges->length);
    else
        sum->samples.unmeasured_count += ranges->length;
}

static bool write_kernels(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    static const struct tally_type type = {sizeof(struct kernels_in_range), merge_kernels,
                                           clear_stats_in_front};
    struct run *run = request->run;
    g_autoptr(KernelNaming) naming = listing_kernel_naming(request);
    g_autoptr(Tally) tally = tally_new(&type, TALLY_CAP, 1);
    struct nvtx_pass pass = {run, tally, naming};

    project(run, (struct projection_observer){&pass, .launched = sum_kernel});

    g_autoptr(GArray) rows = listing_rows(run, tally, 2);
    struct sheet *sheet = listing_begin(request, "total_ns");
    for (guint i = 0; i < rows->len; i++) {
        const struct listed *row = listed_at(rows, i);
        const struct kernels_in_range *sum = row->value;
        const struct stats *times = &sum->samples.stats;
        g_autofree char *label = range_label(run, row);

        sheet_add(sheet, (struct cell[]){
                             cell_text(label), style_cell(row),
                             listed_number(row, run_process(run, origin_in(row).process)->row.pid),
                             listed_number(row, row->key.part[3].number),
                             listed_number(row, sum->range_count),
                             cell_int(samples_count(&sum->samples)), cell_int(times->total),
                             STATS_CELLS(times), cell_text(row->key.part[1].text)});
    }
    listing_end(request, sheet, rows->len, "GPU records of kernels launched inside a range");
    return true;
}

static const struct column kernel_columns[] = {
    {"range", "NVTX Range", COLUMN_TEXT, SHOW_ALWAYS},
    {"style", "Style", COLUMN_TEXT, SHOW_NEVER},
    {"pid", "PID", COLUMN_ID, SHOW_IF_ROOM},
    {"tid", "TID", COLUMN_ID, SHOW_IF_ROOM},
    {"range_count", "NVTX Inst", COLUMN_COUNT, SHOW_IF_ROOM},
    {"count", "Kern Inst", COLUMN_COUNT, SHOW_ALWAYS},
    {"total_ns", "Total Time", COLUMN_DURATION, SHOW_ALWAYS},
    STATS_COLUMNS("", "_ns", "", COLUMN_DURATION, SHOW_ALWAYS, SHOW_IF_ROOM),
    {"name", "Kernel Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const struct report nvtx_kern_sum = {
    .name = "nvtx_kern_sum",
    .summary = "GPU time by range and kernel",
    .group = REPORTS_NSYS,
    .order = 42,
    .modifiers = MODIFIER_BASE | MODIFIER_MANGLED,
    .columns = {kernel_columns},
    .write = write_kernels,
};
REGISTER_REPORT(nvtx_kern_sum);
