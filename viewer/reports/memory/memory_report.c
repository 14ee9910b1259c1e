#include "analysis/memory/owners.h"
#include "base/stats.h"
#include "base/units.h"
#include "cli/memory_text.h"
#include "cli/report.h"
#include "cli/stack_text.h"
#include "reports/memory/memory_chart.h"

enum {
    SCREEN_SHARES = 8,
};

static gboolean by_stack;

struct memory_view {
    struct document *document;
    const struct run *run;
    struct attribution *attribution;
    const GPtrArray *usages;
    const struct memory_usage *main; /* the one that the remarks are about */
    bool on_terminal;
};

// clang-format off
#define ACCOUNT_COLUMNS                                  \
    {"pid", "PID", COLUMN_ID, SHOW_NEVER},               \
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},    \
    {"device", "Device", COLUMN_TEXT, SHOW_ALWAYS}

#define ACCOUNT_CELLS(view, usage)          \
    cell_int((usage)->process->row.pid),    \
    process_cell(view, usage),              \
    cell_text(device_label(view, usage))
// clang-format on

static struct cell process_cell(const struct memory_view *view, const struct memory_usage *usage)
{
    bool is_obvious = view->on_terminal && view->run->processes->len == 1;

    return cell_text(is_obvious ? NULL : usage->process->label);
}

static const char *device_label(const struct memory_view *view, const struct memory_usage *usage)
{
    return usage->device < 0 ? "host" : run_device(view->run, usage->device)->label;
}

static struct cell cell_if_known(int64_t bytes)
{
    return bytes < 0 ? cell_none() : cell_int(bytes);
}

static const struct column usage_columns[] = {
    ACCOUNT_COLUMNS,
    {"allocator", "Allocator", COLUMN_TEXT, SHOW_ALWAYS},
    {"start_bytes", "At Start", COLUMN_BYTES, SHOW_IF_ROOM},
    {"peak_bytes", "Peak", COLUMN_BYTES, SHOW_ALWAYS},
    {"peak_at_ns", "Peak At", COLUMN_TIME, SHOW_IF_ROOM},
    {"end_bytes", "At End", COLUMN_BYTES, SHOW_ALWAYS},
    {"peak_reserved_bytes", "Reserved", COLUMN_BYTES, SHOW_ALWAYS},
    {"allocation_count", "Allocations", COLUMN_COUNT, SHOW_IF_ROOM},
    {"free_count", "Frees", COLUMN_COUNT, SHOW_IF_ROOM},
    {"step_count", "Steps", COLUMN_COUNT, SHOW_NEVER},
    {"first_step_end_bytes", "First Step End", COLUMN_BYTES, SHOW_NEVER},
    {"last_step_end_bytes", "Last Step End", COLUMN_BYTES, SHOW_NEVER},
    {"rising_step_count", "Rising Steps", COLUMN_COUNT, SHOW_NEVER},
    {0},
};

static int64_t owned_bytes(const GArray *shares, const struct memory_usage *usage,
                           enum memory_owner owner)
{
    int64_t bytes = 0;

    for (guint i = 0; i < shares->len; i++) {
        const struct memory_share *share = &g_array_index(shares, struct memory_share, i);
        if ((!usage || share->usage == usage) && share->owner == owner)
            add_saturating(&bytes, share->amount.bytes);
    }
    return bytes;
}

/* Seen from CUDA, what a framework reserves is what its allocator took. */
static int64_t reserved_bytes(const struct memory_usage *usage, const GArray *at_peak)
{
    int64_t cached = owned_bytes(at_peak, usage, OWNER_CACHE);

    return cached ? cached : usage->peak_reserved;
}

static void write_usages(const struct memory_view *view, const GArray *at_peak)
{
    struct sheet *sheet = sheet_begin(
        view->document, &(struct sheet_layout){.key = "rows", .columns = usage_columns});

    for (guint i = 0; i < view->usages->len; i++) {
        const struct memory_usage *usage = view->usages->pdata[i];
        const struct memory_steps *steps = &usage->steps;

        sheet_add(sheet, (struct cell[]){
                             ACCOUNT_CELLS(view, usage),
                             cell_text(usage->of_framework ? "framework" : "CUDA"),
                             cell_int(usage->start.allocated),
                             cell_int(usage->peak.allocated),
                             cell_int(usage->peak.time),
                             cell_int(usage->end.allocated),
                             cell_if_known(reserved_bytes(usage, at_peak)),
                             cell_int(usage->allocation_count),
                             cell_int(usage->release_count),
                             cell_int(steps->count),
                             cell_if_known(steps->count ? steps->first : -1),
                             cell_if_known(steps->count ? steps->last : -1),
                             cell_int(steps->rise_count),
                         });
    }
    sheet_end(sheet);
}

static const struct column series_columns[] = {
    ACCOUNT_COLUMNS,
    {"time_ns", "Time", COLUMN_TIME, SHOW_ALWAYS},
    {"allocated_bytes", "Allocated", COLUMN_BYTES, SHOW_ALWAYS},
    {"reserved_bytes", "Reserved", COLUMN_BYTES, SHOW_ALWAYS},
    {0},
};

static void write_series(const struct memory_view *view)
{
    struct sheet *sheet = sheet_begin(
        view->document, &(struct sheet_layout){.key = "series", .columns = series_columns});

    for (guint i = 0; i < view->usages->len; i++) {
        const struct memory_usage *usage = view->usages->pdata[i];
        const struct memory_point *points = (const struct memory_point *)usage->series->data;

        for (guint j = 0; j < usage->series->len; j++)
            sheet_add(sheet, (struct cell[]){ACCOUNT_CELLS(view, usage), cell_int(points[j].time),
                                             cell_int(points[j].allocated),
                                             cell_if_known(points[j].reserved)});
    }
    sheet_end(sheet);
}

static void print_chart(const struct memory_view *view)
{
    const struct memory_usage *usage = view->main;
    const struct memory_point *points = (const struct memory_point *)usage->series->data;

    document_remark(view->document,
                    "Allocated on %s by %s, from %s to %s:", device_label(view, usage),
                    usage->process->label, human_duration(points[0].time).text,
                    human_duration(points[usage->series->len - 1].time).text);
    memory_chart_print(view->document->stream, usage);
}

static const struct column share_columns[] = {
    ACCOUNT_COLUMNS,
    {"bytes", "Size", COLUMN_BYTES, SHOW_ALWAYS},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    {"owner", "Owner", COLUMN_TEXT, SHOW_ALWAYS},
    {"inside", "Inside", COLUMN_TEXT, SHOW_ALWAYS},
    {"line", "Line", COLUMN_SOURCE, SHOW_ALWAYS},
    {"stack_count", "Stacks", COLUMN_COUNT, SHOW_NEVER},
    {"stack", "Stack", COLUMN_TEXT, SHOW_NEVER},
    {0},
};

static void write_shares(const struct memory_view *view, const GArray *shares, const char *key,
                         const char *title)
{
    /* They are in order already. Only the terminal sorts, to count the rows that it leaves out. */
    struct sheet *sheet = sheet_begin(
        view->document, &(struct sheet_layout){key, title, share_columns,
                                               .sort = view->on_terminal ? "bytes" : NULL,
                                               .screen_rows = SCREEN_SHARES});

    for (guint i = 0; i < shares->len; i++) {
        const struct memory_share *share = &g_array_index(shares, struct memory_share, i);
        g_autofree char *stack = stack_text(view->document, view->attribution, share->site);
        bool is_seen = share->amount.count;
        bool is_obvious = view->on_terminal && share->owner == OWNER_TENSORS;

        sheet_add(sheet, (struct cell[]){
                             ACCOUNT_CELLS(view, share->usage),
                             cell_int(share->amount.bytes),
                             cell_if_known(is_seen ? share->amount.count : -1),
                             cell_text(is_obvious ? NULL : memory_owner_name(share->owner)),
                             cell_text(is_seen ? share->inside : "(before the trace)"),
                             cell_text(share->line),
                             cell_int(share->site_count),
                             cell_text(stack),
                         });
    }
    sheet_end(sheet);
}

static void print_largest_stack(const struct memory_view *view, const GArray *at_peak)
{
    for (guint i = 0; i < at_peak->len; i++) {
        const struct memory_share *share = &g_array_index(at_peak, struct memory_share, i);
        if (share->site) {
            stack_print(view->document, view->attribution, share->site,
                        "The main stack of the largest holder");
            return;
        }
    }
}

static void remark_on_steps(const struct memory_view *view)
{
    const struct memory_steps *steps = &view->main->steps;

    if (steps->count < 2)
        return;
    /* Tensors may pile up inside a cache that stays one size. */
    const char *verdict = view->main->of_framework ? ": nothing piles up" : " from CUDA";
    if (steps->lowest == steps->highest && view->main->is_lower_bound)
        document_remark(view->document,
                        "Each of the %s steps ended with the same amount allocated%s.",
                        human_count(steps->count).text, verdict);
    else if (steps->lowest == steps->highest)
        document_remark(view->document,
                        "Each of the %s steps ended with exactly %s bytes allocated%s.",
                        human_count(steps->count).text, human_count(steps->last).text, verdict);
    else
        document_remark(
            view->document,
            "The first step ended with %s bytes allocated and the last with %s; %s of the "
            "%s after the first ended higher than the one before.",
            human_count(steps->first).text, human_count(steps->last).text,
            human_count(steps->rise_count).text, human_count(steps->count - 1).text);
}

static void remark_on_reserve(const struct memory_view *view)
{
    const struct memory_point *peak = &view->main->peak;

    if (peak->reserved > peak->allocated)
        document_remark(
            view->document,
            "At the peak, tensors took %s of the %s that the framework had reserved. The "
            "other %s is its cache, kept for reuse; nvidia-smi counts it as used.",
            human_bytes(peak->allocated).text, human_bytes(peak->reserved).text,
            human_bytes(peak->reserved - peak->allocated).text);
}

static void remark_on_owners(const struct memory_view *view, const GArray *at_end)
{
    static const char *const meanings[MEMORY_OWNERS] = {
        [OWNER_PROGRAM] = "was allocated by the program's own code, which had not freed it",
        [OWNER_LIBRARY] = "belongs to libraries, which often keep workspaces and pools to the end",
        [OWNER_CACHE] = ("is reserved by a framework's caching allocator, which keeps memory for "
                         "reuse; how much of it tensors took cannot be seen from CUDA's calls"),
        [OWNER_UNKNOWN] = "has no native stack to tell a framework's cache from other memory",
    };

    for (enum memory_owner owner = 0; owner < MEMORY_OWNERS; owner++) {
        int64_t bytes = owned_bytes(at_end, NULL, owner);
        if (bytes && meanings[owner])
            document_remark(view->document, "%s %s.", human_bytes(bytes).text, meanings[owner]);
    }
}

static void warn_of_estimates(struct run *run, const struct memory_usage *usage)
{
    if (usage->is_lower_bound)
        run_warn(run, "the trace does not say how much memory was in use when it began, so levels "
                      "are lower bounds");
    if (usage->matched_by_size)
        run_warn(run, "the trace has no addresses, so each free is matched to the latest "
                      "allocation of its size, and holders are estimates");
}

/* The GPU with the highest peak, or else the host. */
static bool outranks(const struct memory_usage *usage, const struct memory_usage *other)
{
    if (!other || (usage->device < 0) != (other->device < 0))
        return !other || usage->device >= 0;
    return usage->peak.allocated > other->peak.allocated;
}

static const char *how_to_get_events(const struct run *run)
{
    if (run->filtered)
        return "The selection has no allocations.";
    if (run_process(run, 0)->row.source == SOURCE_PYTORCH)
        return "The trace has no allocations: profile with profile_memory=True.";
    if (run_process(run, 0)->row.source == SOURCE_NSYS)
        return "The trace has no allocations: profile with --cuda-memory-usage=true.";
    return "The trace has no allocations.";
}

/* Where the tensors are known, their allocator's blocks would only list the same memory again. */
static void drop_explained_caches(const struct memory_view *view, GArray *shares)
{
    struct memory_share *all = (struct memory_share *)shares->data;
    guint kept = 0;

    for (guint i = 0; i < shares->len; i++)
        if (all[i].owner != OWNER_CACHE || !memory_usage_backs_tensors(view->usages, all[i].usage))
            all[kept++] = all[i];
    g_array_set_size(shares, kept);
}

static bool write_memory(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct run *run = request->run;
    const GPtrArray *usages = input_memory(request->input);
    struct attribution *attribution = input_attribution(request->input);
    g_autoptr(GArray) at_peak = memory_shares(usages, AT_PEAK, by_stack, attribution);
    g_autoptr(GArray) at_end = memory_shares(usages, AT_END, by_stack, attribution);
    struct memory_view view = {request->document, run, attribution, usages,
                               .on_terminal = request->document->format == FORMAT_TABLE};

    for (guint i = 0; i < usages->len; i++) {
        warn_of_estimates(run, usages->pdata[i]);
        if (!memory_usage_backs_tensors(usages, usages->pdata[i]) &&
            outranks(usages->pdata[i], view.main))
            view.main = usages->pdata[i];
    }
    memory_text_write_refusals(view.document, request->input);
    write_usages(&view, at_peak);
    if (view.on_terminal || view.document->take_sheet) {
        drop_explained_caches(&view, at_peak);
        drop_explained_caches(&view, at_end);
    }
    if (view.main) {
        if (view.on_terminal)
            print_chart(&view);
        remark_on_reserve(&view);
        remark_on_steps(&view);
    } else {
        document_remark(view.document, "%s", how_to_get_events(run));
    }
    write_shares(&view, at_peak, "peak", "Held at the peak");
    print_largest_stack(&view, at_peak);
    write_shares(&view, at_end, "unfreed", "Not freed by the end");
    remark_on_owners(&view, at_end);
    if (!view.on_terminal)
        write_series(&view);
    return true;
}

static const GOptionEntry entries[] = {
    {"by-stack", 0, 0, G_OPTION_ARG_NONE, &by_stack,
     "A row for each stack that holds memory, not for each line", NULL},
    {0},
};
static const struct option_set options = {.entries = entries};

static const struct report memory = {
    .name = "memory",
    .summary = "Memory over time, what held the peak, and what was never freed",
    .group = REPORTS_DIAGNOSIS,
    .order = 55,
    .columns = {share_columns, usage_columns, series_columns},
    .options = {&options, &user_code_options},
    .write = write_memory,
};
REGISTER_REPORT(memory);
