#include "reports/ranks/ranks.h"

#include "cli/host_text.h"
#include "cli/report.h"

enum {
    RANKS_ON_SCREEN = 64,
    KERNELS_ON_SCREEN = 5
};

static const struct column rank_columns[] = {
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
    {"rank", "Rank", COLUMN_ID, SHOW_NEVER},
    {"median_step_ns", "Median Step", COLUMN_DURATION, SHOW_ALWAYS},
    {"compute_ns", "Compute", COLUMN_DURATION, SHOW_ALWAYS},
    {"collective_ns", "Collectives", COLUMN_DURATION, SHOW_ALWAYS},
    {"exposed_ns", "Exposed", COLUMN_DURATION, SHOW_ALWAYS},
    {"idle_ns", "Idle", COLUMN_DURATION, SHOW_ALWAYS},
    {"wait_ns", "Waited", COLUMN_DURATION, SHOW_ALWAYS},
    {"late_ns", "Late By", COLUMN_DURATION, SHOW_ALWAYS},
    {"last_count", "Came Last", COLUMN_COUNT, SHOW_IF_ROOM},
    {"span_ns", "GPU Span", COLUMN_DURATION, SHOW_IF_ROOM},
    {"step_count", "Steps", COLUMN_COUNT, SHOW_IF_ROOM},
    {"collective_count", "Collective Count", COLUMN_COUNT, SHOW_IF_ROOM},
    {"host", "Host", COLUMN_TEXT, SHOW_IF_ROOM},
    {0},
};

static const struct column kernel_columns[] = {
    {"difference_ns", "Difference", COLUMN_DURATION, SHOW_ALWAYS},
    {"min_ns", "Least", COLUMN_DURATION, SHOW_ALWAYS},
    {"min_process", "Least On", COLUMN_TEXT, SHOW_ALWAYS},
    {"max_ns", "Most", COLUMN_DURATION, SHOW_ALWAYS},
    {"max_process", "Most On", COLUMN_TEXT, SHOW_ALWAYS},
    {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static void write_ranks(const struct report_request *request, const struct ranks *ranks,
                        const struct steps *steps)
{
    static const struct sheet_layout layout = {
        .key = "rows", .columns = rank_columns, .screen_rows = RANKS_ON_SCREEN};
    struct sheet *sheet = sheet_begin(request->document, &layout);

    for (guint i = 0; i < request->run->processes->len; i++) {
        const struct process *process = run_process(request->run, i);
        const struct rank_figures *figures = &ranks->by_process[i];
        const struct process_steps *own = &steps->by_process[i];
        bool timed = figures->gpu_count, matched = timed && ranks->has_waits;

        if (process->is_auxiliary)
            continue;
        sheet_add(sheet, (struct cell[]){
                             cell_text(process->label),
                             cell_int_if(process->row.rank >= 0, process->row.rank),
                             own->steady.count ? cell_real(own->median_ns) : cell_none(),
                             cell_int_if(timed, figures->compute_ns),
                             cell_int_if(timed, figures->collective_ns),
                             cell_int_if(timed, figures->exposed_ns),
                             cell_int_if(timed, figures->span_ns - figures->busy_ns),
                             cell_int_if(matched, figures->wait_ns),
                             cell_int_if(matched, figures->late_ns),
                             cell_int_if(matched, figures->late_count),
                             cell_int_if(timed, figures->span_ns),
                             cell_int_if(steps->count, own->steps->len),
                             cell_int_if(timed, figures->collective_count),
                             cell_text(run_text_or_null(request->run, process->row.host)),
                         });
    }
    sheet_end(sheet);
}

static void write_uneven(struct document *document, const GArray *kernels)
{
    static const struct sheet_layout layout = {.key = "uneven_kernels",
                                               .title = "Work whose total time differs most",
                                               .columns = kernel_columns,
                                               .sort = "difference_ns",
                                               .screen_rows = KERNELS_ON_SCREEN};
    struct sheet *sheet = sheet_begin(document, &layout);

    for (guint i = 0; i < kernels->len; i++) {
        const struct uneven_kernel *kernel = &g_array_index(kernels, struct uneven_kernel, i);
        sheet_add(sheet, (struct cell[]){cell_int(kernel->max_ns - kernel->min_ns),
                                         cell_int(kernel->min_ns), cell_text(kernel->least->label),
                                         cell_int(kernel->max_ns), cell_text(kernel->most->label),
                                         cell_text(kernel->name)});
    }
    sheet_end(sheet);
}

static void write_verdict(struct json *json, const struct ranks *ranks)
{
    if (ranks->straggler)
        json_int(json, "straggler", ranks->straggler->row.rank);
    else
        json_null(json, "straggler");
    json_text(json, "verdict", ranks->verdict);
    if (ranks->world_size)
        json_int(json, "world_size", ranks->world_size);
    else
        json_null(json, "world_size");
    json_int(json, "present_count", ranks->present_count);
    json_int(json, "matchable_count", ranks->matchable_count);
    json_int(json, "matched_count", ranks->matched_count);
}

/* What the straggler's host does in a step beyond what the other ranks' do. */
static struct host_share cause_of_straggling(struct input *input, const struct ranks *ranks)
{
    if (!ranks->straggler)
        return (struct host_share){0};

    const struct steps *steps = input_measured_steps(input);
    size_t late = ranks->straggler->index, others = 0;
    g_autoptr(HostProfile) own = host_profile_of_steps(input, late, false);
    g_autoptr(HostProfile) usual = host_profile_new();

    for (size_t i = 0; i < steps->process_count; i++)
        others += i != late && steps->by_process[i].steady.count;
    for (size_t i = 0; i < steps->process_count; i++)
        if (i != late && others)
            host_profile_add_steps(usual, input_samples(input, i), input_attribution(input),
                                   &steps->by_process[i], false, 1.0 / (double)others);
    return host_profile_excess(own, usual,
                               others ? (double)ranks->by_process[late].late_ns /
                                            (double)MAX(steps->by_process[late].steps->len, 1)
                                      : 0);
}

static bool write_report(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    const struct steps *steps = input_measured_steps(request->input);

    g_autoptr(Ranks) ranks = ranks_compare(request->run);
    if (request->document->format == FORMAT_JSON)
        write_verdict(request->document->json, ranks);
    document_remark(request->document, "%s", ranks->verdict);

    struct host_share cause = cause_of_straggling(request->input, ranks);
    host_text_write_excess(request->document, "In each step its host", &cause);
    write_ranks(request, ranks, steps);
    write_uneven(request->document, ranks->uneven);
    return true;
}

static const struct report ranks_report = {
    .name = "ranks",
    .summary = "Ranks side by side, and the straggler if there is one",
    .group = REPORTS_DIAGNOSIS,
    .order = 60,
    .columns = {rank_columns, kernel_columns},
    .write = write_report,
};
REGISTER_REPORT(ranks_report);
