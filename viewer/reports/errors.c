#include <inttypes.h>

#include "base/order.h"
#include "base/terminal.h"
#include "cli/listing.h"
#include "cli/stack_text.h"
#include "run/events.h"

enum {
    PRINTED_STACKS = 3,
    LONGEST_CALL = 36 /* in a heading */
};

/* The parts of a key. */
enum {
    CALL,
    RESULT,
    FLAGS,
    SITE
};

struct failures {
    int64_t count, first;
};

struct errors_pass {
    const struct run *run;
    struct tally *tally;
};

static void merge_failures(void *into, const void *from)
{
    struct failures *sum = into;
    const struct failures *part = from;

    if (part->count)
        sum->first = sum->count ? MIN(sum->first, part->first) : part->first;
    sum->count += part->count;
}

static void sum_batch(const struct batch *batch, void *data)
{
    const struct errors_pass *pass = data;

    for (const struct call_row *call = batch->call; call < batch->call + batch->count; call++)
        if (call_failed(call))
            merge_failures(tally_at(pass->tally, batch->worker,
                                    TALLY_KEY(run_text(pass->run, call->name), call->result,
                                              call->flags & CALL_DRIVER, call->site)),
                           &(struct failures){1, call->start});
}

static const struct failures *failures_in(const struct listed *row)
{
    return row->value;
}

static int compare_first_times(const void *left, const void *right)
{
    return compare_int64(failures_in(left)->first, failures_in(right)->first);
}

static const struct column columns[] = {
    {"first_ns", "First At", COLUMN_TIME, SHOW_IF_ROOM},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    {"name", "Call", COLUMN_TEXT, SHOW_ALWAYS},
    {"error", "Error", COLUMN_TEXT, SHOW_ALWAYS},
    {"code", "Code", COLUMN_ID, SHOW_IF_ROOM},
    {"line", "Line", COLUMN_SOURCE, SHOW_ALWAYS},
    {"stack", "Stack", COLUMN_TEXT, SHOW_NEVER},
    {0},
};

static void write_sheet(struct document *document, struct attribution *attribution,
                        const GArray *rows)
{
    struct sheet *sheet = sheet_begin(
        document, &(struct sheet_layout){
                      .key = "rows", .columns = columns, .screen_rows = LISTING_SCREEN_ROWS});

    for (guint i = 0; i < rows->len; i++) {
        const struct listed *row = listed_at(rows, i);
        int64_t result = row->key.part[RESULT].number;
        const char *error = cuda_result_name(result, row->key.part[FLAGS].number);
        g_autofree char *unnamed = g_strdup_printf("error %" PRId64, result);
        if (!error && document->format == FORMAT_TABLE)
            error = unnamed; /* since the code may not fit */
        const struct user_line *line = attribution_line(attribution, row->key.part[SITE].number);
        g_autofree char *stack = stack_text(document, attribution, row->key.part[SITE].number);

        sheet_add(sheet, (struct cell[]){
                             cell_int(failures_in(row)->first), cell_int(failures_in(row)->count),
                             cell_text(row->key.part[CALL].text),
                             cell_text(row->is_other ? NULL : error), listed_number(row, result),
                             cell_text(line ? line->text : NULL), cell_text(stack)});
    }
    sheet_end(sheet);
}

static bool lacks_results(const struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++)
        if (source_is_framework(run_process(run, i)->row.source))
            return true;
    return false;
}

static bool write_errors(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    static const struct tally_type type = {.size = sizeof(struct failures),
                                           .merge = merge_failures};
    struct run *run = request->run;
    g_autoptr(Tally) tally = tally_new(&type, TALLY_CAP, run->workers);
    struct attribution *attribution = input_attribution(request->input);

    run_scan(run, &(struct query){.events = CALL_EVENTS}, sum_batch,
             &(struct errors_pass){run, tally});

    /* Errors are often sticky, so the first is the cause and the rest may be its echoes. */
    g_autoptr(GArray) rows = listing_rows(run, tally, 1);
    g_array_sort(rows, compare_first_times);
    write_sheet(request->document, attribution, rows);
    for (guint i = 0; i < MIN(rows->len, PRINTED_STACKS); i++) {
        const struct listed *row = listed_at(rows, i);
        g_autofree char *safe = terminal_safe(row->key.part[CALL].text);
        g_autofree char *call = terminal_elide(safe, LONGEST_CALL);
        g_autofree char *heading = g_strdup_printf("The stack of the failed %s", call);
        stack_print(request->document, attribution, row->key.part[SITE].number, heading);
    }
    if (lacks_results(run))
        run_warn(run, "the profilers of PyTorch and JAX do not record what calls returned, so "
                      "failures cannot "
                      "be seen; 'cutrace record' does");
    else if (!rows->len)
        document_remark(request->document, "No %s call failed.",
                        run->filtered ? "selected" : "recorded");
    return true;
}

static const struct report errors = {
    .name = "errors",
    .summary = "Failed calls, by name, error and stack",
    .group = REPORTS_DIAGNOSIS,
    .order = 70,
    .columns = {columns},
    .options = {&user_code_options},
    .write = write_errors,
};
REGISTER_REPORT(errors);
