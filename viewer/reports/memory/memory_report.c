#include "base/stats.h"
#include "base/units.h"
#include "cli/report.h"
#include "cli/stack_text.h"
#include "reports/memory/memory_chart.h"
#include "reports/memory/memory_owners.h"

enum {
    SERIES_SLICES = 400,
    SCREEN_SHARES = 8,
};

static gboolean by_stack;

struct page {
    struct document *document;
    const struct run *run;
    struct attribution *attribution;
    const GPtrArray *accounts;
    const struct memory_account *main; /* the one that the remarks are about */
    bool on_terminal;
};

// clang-format off
#define ACCOUNT_COLUMNS                                  \
    {"pid", "PID", COLUMN_ID, SHOW_NEVER},               \
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},    \
    {"device", "Device", COLUMN_TEXT, SHOW_ALWAYS}

#define ACCOUNT_CELLS(page, account)          \
    cell_int((account)->process->row.pid),    \
    process_cell(page, account),              \
    cell_text(device_label(page, account))
// clang-format on

static struct cell process_cell(const struct page *page, const struct memory_account *account)
{
    bool is_obvious = page->on_terminal && page->run->processes->len == 1;

    return cell_text(is_obvious ? NULL : account->process->label);
}

static const char *device_label(const struct page *page, const struct memory_account *account)
{
    return account->device < 0 ? "host" : run_device(page->run, account->device)->label;
}

static struct cell cell_if_known(int64_t bytes)
{
    return bytes < 0 ? cell_none() : cell_int(bytes);
}

static const struct column account_columns[] = {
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

static int64_t owned_bytes(const GArray *shares, const struct memory_account *account,
                           enum memory_owner owner)
{
    int64_t bytes = 0;

    for (guint i = 0; i < shares->len; i++) {
        const struct memory_share *share = &g_array_index(shares, struct memory_share, i);
        if ((!account || share->account == account) && share->owner == owner)
            add_saturating(&bytes, share->amount.bytes);
    }
    return bytes;
}

/* Seen from CUDA, what a framework reserves is what its allocator took. */
static int64_t reserved_bytes(const struct memory_account *account, const GArray *at_peak)
{
    int64_t cached = owned_bytes(at_peak, account, OWNER_CACHE);

    return cached ? cached : account->peak_reserved;
}

static void write_accounts(const struct page *page, const GArray *at_peak)
{
    struct sheet *sheet = sheet_begin(
        page->document, &(struct sheet_layout){.key = "rows", .columns = account_columns});

    for (guint i = 0; i < page->accounts->len; i++) {
        const struct memory_account *account = page->accounts->pdata[i];
        const struct memory_steps *steps = &account->steps;

        sheet_add(sheet, (struct cell[]){
                             ACCOUNT_CELLS(page, account),
                             cell_text(account->of_framework ? "framework" : "CUDA"),
                             cell_int(account->start.allocated),
                             cell_int(account->peak.allocated),
                             cell_int(account->peak.time),
                             cell_int(account->end.allocated),
                             cell_if_known(reserved_bytes(account, at_peak)),
                             cell_int(account->allocation_count),
                             cell_int(account->release_count),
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

static void write_series(const struct page *page)
{
    struct sheet *sheet = sheet_begin(
        page->document, &(struct sheet_layout){.key = "series", .columns = series_columns});

    for (guint i = 0; i < page->accounts->len; i++) {
        const struct memory_account *account = page->accounts->pdata[i];
        const struct memory_point *points = (const struct memory_point *)account->series->data;

        for (guint j = 0; j < account->series->len; j++)
            sheet_add(sheet, (struct cell[]){ACCOUNT_CELLS(page, account), cell_int(points[j].time),
                                             cell_int(points[j].allocated),
                                             cell_if_known(points[j].reserved)});
    }
    sheet_end(sheet);
}

static void print_chart(const struct page *page)
{
    const struct memory_account *account = page->main;
    const struct memory_point *points = (const struct memory_point *)account->series->data;

    document_remark(page->document,
                    "Allocated on %s by %s, from %s to %s:", device_label(page, account),
                    account->process->label, human_duration(points[0].time).text,
                    human_duration(points[account->series->len - 1].time).text);
    memory_chart_print(page->document->stream, account);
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

static void write_shares(const struct page *page, const GArray *shares, const char *key,
                         const char *title)
{
    /* They are in order already. Only the terminal sorts, to count the rows that it leaves out. */
    struct sheet *sheet = sheet_begin(
        page->document, &(struct sheet_layout){key, title, share_columns,
                                               .sort = page->on_terminal ? "bytes" : NULL,
                                               .screen_rows = SCREEN_SHARES});

    for (guint i = 0; i < shares->len; i++) {
        const struct memory_share *share = &g_array_index(shares, struct memory_share, i);
        g_autofree char *stack = stack_text(page->document, page->attribution, share->site);
        bool is_seen = share->amount.count;
        bool is_obvious = page->on_terminal && share->owner == OWNER_TENSORS;

        sheet_add(sheet, (struct cell[]){
                             ACCOUNT_CELLS(page, share->account),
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

static void print_largest_stack(const struct page *page, const GArray *at_peak)
{
    for (guint i = 0; i < at_peak->len; i++) {
        const struct memory_share *share = &g_array_index(at_peak, struct memory_share, i);
        if (share->site) {
            stack_print(page->document, page->attribution, share->site,
                        "The main stack of the largest holder");
            return;
        }
    }
}

static void remark_on_steps(const struct page *page)
{
    const struct memory_steps *steps = &page->main->steps;

    if (steps->count < 2)
        return;
    /* Tensors may pile up inside a cache that stays one size. */
    const char *verdict = page->main->of_framework ? ": nothing piles up" : " from CUDA";
    if (steps->lowest == steps->highest && page->main->is_lower_bound)
        document_remark(page->document,
                        "Each of the %s steps ended with the same amount allocated%s.",
                        human_count(steps->count).text, verdict);
    else if (steps->lowest == steps->highest)
        document_remark(page->document,
                        "Each of the %s steps ended with exactly %s bytes allocated%s.",
                        human_count(steps->count).text, human_count(steps->last).text, verdict);
    else
        document_remark(
            page->document,
            "The first step ended with %s bytes allocated and the last with %s; %s of the "
            "%s after the first ended higher than the one before.",
            human_count(steps->first).text, human_count(steps->last).text,
            human_count(steps->rise_count).text, human_count(steps->count - 1).text);
}

static void remark_on_reserve(const struct page *page)
{
    const struct memory_point *peak = &page->main->peak;

    if (peak->reserved > peak->allocated)
        document_remark(
            page->document,
            "At the peak, tensors took %s of the %s that the framework had reserved. The "
            "other %s is its cache, kept for reuse; nvidia-smi counts it as used.",
            human_bytes(peak->allocated).text, human_bytes(peak->reserved).text,
            human_bytes(peak->reserved - peak->allocated).text);
}

static void remark_on_owners(const struct page *page, const GArray *at_end)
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
            document_remark(page->document, "%s %s.", human_bytes(bytes).text, meanings[owner]);
    }
}

static void warn_of_estimates(struct run *run, const struct memory_account *account)
{
    if (account->is_lower_bound)
        run_warn(run, "the trace does not say how much memory was in use when it began, so levels "
                      "are lower bounds");
    if (account->matched_by_size)
        run_warn(run, "the trace has no addresses, so each free is matched to the latest "
                      "allocation of its size, and holders are estimates");
}

/* The GPU with the highest peak, or else the host. */
static bool outranks(const struct memory_account *account, const struct memory_account *other)
{
    if (!other || (account->device < 0) != (other->device < 0))
        return !other || account->device >= 0;
    return account->peak.allocated > other->peak.allocated;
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

static bool write_memory(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct run *run = request->run;
    g_autoptr(GPtrArray) accounts =
        memory_accounts(run, input_steps(request->input), SERIES_SLICES);
    struct attribution *attribution = input_attribution(request->input);
    g_autoptr(GArray) at_peak = memory_shares(accounts, AT_PEAK, by_stack, attribution);
    g_autoptr(GArray) at_end = memory_shares(accounts, AT_END, by_stack, attribution);
    struct page page = {request->document, run, attribution, accounts,
                        .on_terminal = request->document->format == FORMAT_TABLE};

    for (guint i = 0; i < accounts->len; i++) {
        warn_of_estimates(run, accounts->pdata[i]);
        if (outranks(accounts->pdata[i], page.main))
            page.main = accounts->pdata[i];
    }
    write_accounts(&page, at_peak);
    if (page.main) {
        if (page.on_terminal)
            print_chart(&page);
        remark_on_reserve(&page);
        remark_on_steps(&page);
    } else {
        document_remark(page.document, "%s", how_to_get_events(run));
    }
    write_shares(&page, at_peak, "peak", "Held at the peak");
    print_largest_stack(&page, at_peak);
    write_shares(&page, at_end, "unfreed", "Not freed by the end");
    remark_on_owners(&page, at_end);
    if (!page.on_terminal)
        write_series(&page);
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
    .columns = {share_columns, account_columns, series_columns},
    .options = {&options, &step_options, &user_code_options},
    .write = write_memory,
};
REGISTER_REPORT(memory);
