#include <inttypes.h>
#include <math.h>

#include "analysis/products/product.h"
#include "analysis/products/product_sums.h"
#include "base/units.h"
#include "cli/listing.h"

static const struct column columns[] = {
    {"m", "m", COLUMN_ID, SHOW_ALWAYS},
    {"n", "n", COLUMN_ID, SHOW_ALWAYS},
    {"k", "k", COLUMN_ID, SHOW_ALWAYS},
    {"batch", "Batch", COLUMN_ID, SHOW_ALWAYS},
    {"type", "Type", COLUMN_TEXT, SHOW_ALWAYS},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    {"total_ns", "Time", COLUMN_DURATION, SHOW_ALWAYS},
    {"tflops_per_second", "TFLOP/s", COLUMN_REAL, SHOW_ALWAYS},
    {"peak_percent", "Of Peak", COLUMN_PERCENT, SHOW_ALWAYS},
    {"bound", "Bound", COLUMN_TEXT, SHOW_ALWAYS},
    {"line", "Line", COLUMN_SOURCE, SHOW_ALWAYS},
    {"flops_per_byte", "FLOP/Byte", COLUMN_REAL, SHOW_IF_ROOM},
    {"flops", "FLOPs", COLUMN_REAL, SHOW_NEVER},
    {"gpu", "GPU", COLUMN_TEXT, SHOW_NEVER},
    {0},
};

/* One shape, at one line, on one model of GPU. */
struct matmul_row {
    const struct product_row *product;
    int64_t device;
    struct product_sums sums;
};

enum {
    KEY_SHAPE,
    KEY_LINE,
    KEY_GPU
};

/* A call's first and later kernels have different products, and a line has many sites. */
static struct tally *merge_by_line(const struct report_request *request, struct tally *by_place,
                                   GStringChunk *shapes)
{
    static const struct tally_type type = {.size = sizeof(struct matmul_row)};
    const struct run *run = request->run;
    size_t count = tally_finish(by_place);
    struct tally *by_line = tally_new(&type, count + 1, 1);

    for (size_t i = 0; i < count; i++) {
        const struct tally_key *key = tally_key(by_place, i) ?: TALLY_KEY(0);
        int64_t device = key->part[PRODUCT_KEY_DEVICE].number;
        const struct product_row *product =
            catalog_product(run->catalog, key->part[PRODUCT_KEY_PRODUCT].number);
        const struct user_line *line = attribution_launch_line(
            input_attribution(request->input),
            &(struct launch_place){key->part[PRODUCT_KEY_SITE].number,
                                   .capture_site = key->part[PRODUCT_KEY_CAPTURE_SITE].number});
        g_autofree char *sizes = product_describe(product);
        g_autofree char *shape =
            g_strdup_printf("%s %" PRId64 " %" PRId64 " %" PRId64, sizes, product->type,
                            product->input_type, product->output_type);
        const char *where = !tally_key(by_place, i) ? CATALOG_OTHER : line ? line->text : NULL;
        struct matmul_row *row =
            tally_at(by_line, 0,
                     TALLY_KEY(g_string_chunk_insert_const(shapes, shape), where,
                               run_text_or_null(run, run_device(run, device)->row.name)));

        row->product = product;
        row->device = device;
        product_sums_add(&row->sums, tally_value(by_place, i));
    }
    return by_line;
}

/* Which of the two would take longer at the GPU's peaks. */
static const char *bound_of(const struct product_row *product, const struct peaks *peaks)
{
    double intensity = product_flops_per_byte(product);
    double ridge = peak_flops_per_ns(peaks, product->type) / peak_bytes_per_ns(peaks);

    if (!intensity || !isnormal(ridge))
        return NULL;
    return intensity >= ridge ? "compute" : "memory";
}

static void add_row(struct sheet *sheet, const struct run *run, const struct listed *listed)
{
    const struct matmul_row *row = listed->value;
    const struct product_row *product = row->product;
    const struct product_sums *sums = &row->sums;
    double intensity = product_flops_per_byte(product);

    sheet_add(sheet, (struct cell[]){
                         cell_int_if(product->batch, product->m),
                         cell_int_if(product->batch, product->n),
                         cell_int_if(product->batch, product->k),
                         cell_int_if(product->batch, product->batch),
                         cell_text(number_type_name(product->type)),
                         cell_int(sums->count),
                         cell_int(sums->total_ns),
                         cell_real(product_sums_tflops(sums, sums->total_ns)),
                         cell_real(product_sums_peak_percent(sums, sums->total_ns)),
                         cell_text(bound_of(product, peaks_of(run, row->device))),
                         cell_text(listed->key.part[KEY_LINE].text),
                         intensity ? cell_real(intensity) : cell_none(),
                         cell_real(sums->flops),
                         cell_text(listed->key.part[KEY_GPU].text),
                     });
}

static void write_totals(struct json *json, const struct product_totals *totals)
{
    json_begin_object(json, "totals");
    json_int(json, "count", totals->products.count);
    json_real(json, "flops", totals->products.flops);
    json_int(json, "total_ns", totals->products.total_ns);
    json_int(json, "kernel_total_ns", totals->kernel_ns);
    json_end_object(json);
}

static const char *why_empty(const struct run *run)
{
    if (!run->has_gpu_rows)
        return "Matrix products are known by their kernels, and this run has no GPU times.";
    if (run_has_products(run))
        return "No matrix product is selected.";
    if (run_process(run, 0)->row.source != SOURCE_RECORDED)
        return "The trace has no shapes of matrix products. In PyTorch, profile with "
               "record_shapes=True.";
    return "No matrix product was recorded. Only those of a shared cuBLAS or cuBLASLt, version 12 "
           "or 13, are: not those of Triton, CUTLASS, cuDNN or a static cuBLAS.";
}

static void explain(const struct report_request *request, const struct product_totals *totals)
{
    const struct product_sums *sums = &totals->products;
    bool is_recorded = run_process(request->run, 0)->row.source == SOURCE_RECORDED;

    if (!sums->count) {
        document_remark(request->document, "%s", why_empty(request->run));
        return;
    }
    document_remark(request->document, "%s matrix product%s took %s, %s of the kernels' time.%s%s",
                    human_count(sums->count).text, sums->count == 1 ? "" : "s",
                    human_duration(sums->total_ns).text,
                    human_percent(percent_of(sums->total_ns, totals->kernel_ns)).text,
                    is_recorded ? " Sizes are cuBLAS's, so PyTorch's m and n are swapped." : "",
                    sums->unrated_count
                        ? " Where no peak is known for the GPU and type, no share is given."
                        : "");
}

static bool write_report(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    struct run *run = request->run;
    g_autoptr(Tally) by_place = tally_new(&tally_of_product_sums, TALLY_CAP, run->workers);
    struct product_totals totals = sum_products(run, by_place);
    g_autoptr(GStringChunk) shapes = g_string_chunk_new(1024);
    g_autoptr(Tally) by_line = merge_by_line(request, by_place, shapes);
    g_autoptr(GArray) rows = listing_rows(run, by_line, KEY_GPU + 1);

    if (request->document->format == FORMAT_JSON)
        write_totals(request->document->json, &totals);
    explain(request, &totals);

    struct sheet *sheet = listing_begin(request, "total_ns");
    for (guint i = 0; i < rows->len; i++)
        add_row(sheet, run, listed_at(rows, i));
    sheet_end(sheet);
    return true;
}

static const struct report matmuls_report = {
    .name = "matmuls",
    .summary = "Matrix products by shape and line, with FLOP/s and the share of the GPU's peak",
    .group = REPORTS_DIAGNOSIS,
    .order = 45,
    .columns = {columns},
    .options = {&user_code_options},
    .write = write_report,
};
REGISTER_REPORT(matmuls_report);
