#include <string.h>

#include "base/terminal.h"
#include "base/units.h"
#include "cli/listing.h"
#include "reports/ops/ops.h"

enum {
    NUMBERS_WIDTH = 70,  /* of the columns before the name */
    NARROWEST_NAME = 40, /* with its shapes; optional columns give way to it */
    NARROWEST_SHAPES = 12,
    CALLERS_ON_SCREEN = 12
};

static gboolean merge_shapes;

static const struct column columns[] = {
    {"self_gpu_percent", "GPU", COLUMN_PERCENT, SHOW_IF_ROOM},
    {"self_gpu_ns", "Self GPU", COLUMN_DURATION, SHOW_IF_NONZERO},
    {"total_gpu_ns", "Total GPU", COLUMN_DURATION, SHOW_IF_ROOM},
    {"self_cpu_ns", "Self CPU", COLUMN_DURATION, SHOW_ALWAYS},
    {"total_cpu_ns", "Total CPU", COLUMN_DURATION, SHOW_IF_ROOM},
    {"count", "Calls", COLUMN_COUNT, SHOW_ALWAYS},
    {"flops", "FLOPs", COLUMN_REAL, SHOW_NEVER},
    {"tflops_per_second", "TFLOP/s", COLUMN_REAL, SHOW_ALWAYS},
    {"kind", "Kind", COLUMN_TEXT, SHOW_NEVER},
    {"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
    {"input_shapes", "Input Shapes", COLUMN_TEXT, SHOW_NEVER},
    {"launch_count", "Launches", COLUMN_COUNT, SHOW_NEVER},
    {0},
};

/* "[[8,3],[3,4],[],[]]" becomes "8x3, 3x4": on the terminal, only tensors are worth the room. */
static char *brief_shapes(const char *shapes)
{
    GString *brief = g_string_new(NULL);
    const char *separator = "";

    for (const char *at = shapes; *at; at++) {
        if (*at == ']')
            separator = brief->len ? ", " : "";
        else if (*at == ',' && !*separator && brief->len)
            separator = "x";
        if (*at == '[' || *at == ']' || *at == ',' || *at == ' ')
            continue;
        g_string_append_printf(brief, "%s%c", separator, *at);
        separator = "";
    }
    return g_string_free(brief, !brief->len);
}

/* "aten::mm(8x3, 3x4)", where the shapes give way before the name does. NULL if there are none. */
static char *name_with_shapes(const char *name, const char *shapes, FILE *stream)
{
    g_autofree char *brief = brief_shapes(shapes);

    if (!brief)
        return NULL;

    size_t width = MAX(terminal_width(stream), NUMBERS_WIDTH + NARROWEST_NAME);
    size_t taken = NUMBERS_WIDTH + strlen(name);
    g_autofree char *fitted = terminal_fit(brief, MAX(width, taken + NARROWEST_SHAPES) - taken);
    return g_strdup_printf("%s(%s)", name, fitted);
}

static void add_row(struct sheet *sheet, const struct listed *row, int64_t gpu_ns,
                    const struct document *document)
{
    const struct operator_sums *sums = row->value;
    const char *shapes = row->key.part[OPERATOR_SHAPES].text;
    const char *kind = row->key.part[OPERATOR_IS_RANGE].number ? "range" : "operator";
    const char *name = row->key.part[OPERATOR_NAME].text;
    g_autofree char *brief = shapes && document->format == FORMAT_TABLE
                                 ? name_with_shapes(name, shapes, document->stream)
                                 : NULL;

    sheet_add(sheet, (struct cell[]){
                         cell_real(100.0 * sums->self_gpu_ns / gpu_ns),
                         cell_int(sums->self_gpu_ns),
                         cell_int(sums->total_gpu_ns),
                         cell_int_if(sums->count, sums->self_cpu_ns),
                         cell_int_if(sums->count, sums->total_cpu_ns),
                         cell_int_if(sums->count, sums->count),
                         sums->flops ? cell_real(sums->flops) : cell_none(),
                         cell_real(sums->rated_flops / sums->rated_ns / 1e3),
                         cell_text(row->is_other ? NULL : kind),
                         cell_text(brief ? brief : name),
                         cell_text(shapes),
                         cell_int(sums->launch_count),
                     });
}

/* Autograd's nodes and the operators that a model calls launch through others, and would come last.
 */
static bool only_calls_others(const struct listed *row)
{
    const struct operator_sums *sums = row->value;

    return !sums->count && !sums->launch_count;
}

static void print_callers(struct document *document, const GArray *rows, int64_t gpu_ns)
{
    static const struct column caller_columns[] = {
        {"total_gpu_percent", "GPU", COLUMN_PERCENT, SHOW_ALWAYS},
        {"total_gpu_ns", "Total GPU", COLUMN_DURATION, SHOW_ALWAYS},
        {"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
        {0},
    };
    struct sheet *sheet = sheet_begin(
        document, &(struct sheet_layout){"callers",
                                         "Autograd nodes, and operators that launch through others",
                                         caller_columns, "total_gpu_ns", CALLERS_ON_SCREEN});

    for (guint i = 0; i < rows->len; i++) {
        const struct listed *row = listed_at(rows, i);
        int64_t total_ns = ((const struct operator_sums *)row->value)->total_gpu_ns;

        if (only_calls_others(row))
            sheet_add(sheet,
                      (struct cell[]){cell_real(100.0 * total_ns / gpu_ns), cell_int(total_ns),
                                      cell_text(row->key.part[OPERATOR_NAME].text)});
    }
    sheet_end(sheet);
}

static void explain(const struct report_request *request, const struct operator_totals *totals)
{
    struct document *document = request->document;

    if (document->json) {
        json_int(document->json, "gpu_total_ns", totals->gpu_ns);
        json_int(document->json, "outside_gpu_ns", totals->outside_gpu_ns);
        json_int(document->json, "by_stack_gpu_ns", totals->by_stack_gpu_ns);
    }
    if (totals->outside_gpu_ns)
        document_remark(
            document, "%s of the %s of GPU work has no launch inside an operator or range.",
            human_duration(totals->outside_gpu_ns).text, human_duration(totals->gpu_ns).text);
    if (totals->by_stack_gpu_ns && totals->has_operators)
        document_remark(document,
                        "%s of GPU work lies outside emit_nvtx's ranges. Its operators come from "
                        "its stacks, and add no calls or CPU time.",
                        human_duration(totals->by_stack_gpu_ns).text);
    else if (totals->by_stack_gpu_ns)
        document_remark(
            document,
            "Operators come from the launches' stacks. For their calls, CPU time and shapes, run "
            "the code inside torch.autograd.profiler.emit_nvtx(record_shapes=True).");
    else if (!totals->has_operators && !request->run->filtered)
        document_remark(document, "To see PyTorch's operators, run the code inside "
                                  "torch.autograd.profiler.emit_nvtx(record_shapes=True).");
    else if (!totals->has_shapes && !request->run->filtered)
        document_remark(document, "For shapes and FLOP/s, profile with record_shapes=True.");
}

static bool write_operators(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct operator_totals totals;
    struct attribution *attribution = input_attribution(request->input);
    g_autoptr(Tally) tally = sum_operators(request->run, attribution, !merge_shapes, &totals);
    g_autoptr(GArray) rows = listing_rows(request->run, tally, 2);
    struct sheet *sheet = listing_begin(
        request, totals.gpu_ns > totals.outside_gpu_ns ? "self_gpu_ns" : "self_cpu_ns");
    guint callers = 0;

    for (guint i = 0; i < rows->len; i++) {
        if (request->document->format == FORMAT_TABLE && only_calls_others(listed_at(rows, i)))
            callers++;
        else
            add_row(sheet, listed_at(rows, i), totals.gpu_ns, request->document);
    }
    listing_end(request, sheet, rows->len - callers, "operators or ranges");
    if (callers)
        print_callers(request->document, rows, totals.gpu_ns);
    explain(request, &totals);
    return true;
}

static const GOptionEntry entries[] = {
    {"merge-shapes", 0, 0, G_OPTION_ARG_NONE, &merge_shapes,
     "One row for each operator, whatever its input shapes", NULL},
    {0},
};
static const struct option_set options = {.entries = entries};

static const struct report ops = {
    .name = "ops",
    .summary = "Self and total time by operator and input shape, with FLOP/s",
    .group = REPORTS_DIAGNOSIS,
    .order = 60,
    .columns = {columns},
    .options = {&options},
    .write = write_operators,
};
REGISTER_REPORT(ops);
