#include "commands/summary/summary_products.h"

#include <math.h>

#include "base/terminal.h"
#include "base/units.h"

/* Rates are for one GPU. Those over a step are not finite if there are no steps. */
struct rates {
    double flops_per_step;
    double step_tflops, step_peak_percent;
    double running_tflops, running_peak_percent; /* while products ran */
    double covered_percent;
};

static struct rates rates_of(const struct product_totals *totals)
{
    const struct product_sums *sums = &totals->products;
    double gpu_ns = (double)totals->step_ns * totals->gpu_count / totals->process_count;

    return (struct rates){
        .flops_per_step = sums->flops / totals->step_count,
        .step_tflops = product_sums_tflops(sums, gpu_ns),
        .step_peak_percent = product_sums_peak_percent(sums, gpu_ns),
        .running_tflops = product_sums_tflops(sums, sums->total_ns),
        .running_peak_percent = product_sums_peak_percent(sums, sums->total_ns),
        .covered_percent = percent_of(sums->total_ns, totals->kernel_ns),
    };
}

static void append_rate(GString *text, double tflops, double peak_percent)
{
    g_string_append_printf(text, tflops < 100 ? "%.3g TFLOP/s" : "%.0f TFLOP/s", tflops);
    if (isfinite(peak_percent))
        g_string_append_printf(text, " (%s of peak)", human_percent(peak_percent).text);
}

static char *describe(const struct rates *rates, bool has_several_gpus)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "Matrix products are %s of kernel time, at ",
                    human_percent(rates->covered_percent).text);
    append_rate(text, rates->running_tflops, rates->running_peak_percent);
    if (isfinite(rates->step_tflops)) {
        g_string_append_printf(text, ". Over a whole step%s, that is ",
                               has_several_gpus ? " and for each GPU" : "");
        append_rate(text, rates->step_tflops, rates->step_peak_percent);
    }
    g_string_append_c(text, '.');
    return g_string_free(text, FALSE);
}

static void write_json(struct json *json, const struct rates *rates, const char *description)
{
    json_begin_object(json, "matmuls");
    json_text(json, "description", description);
    json_real(json, "flops_per_step", rates->flops_per_step);
    json_real(json, "step_tflops_per_second", rates->step_tflops);
    json_real(json, "step_peak_percent", rates->step_peak_percent);
    json_real(json, "tflops_per_second", rates->running_tflops);
    json_real(json, "peak_percent", rates->running_peak_percent);
    json_real(json, "kernel_time_percent", rates->covered_percent);
    json_end_object(json);
}

void summary_write_products(struct document *document, const struct product_totals *totals)
{
    if (!totals->products.total_ns || document->format == FORMAT_CSV)
        return;

    struct rates rates = rates_of(totals);
    g_autofree char *description = describe(&rates, totals->gpu_count > 1);
    if (document->format == FORMAT_JSON)
        write_json(document->json, &rates, description);
    else
        terminal_print_labelled(document->stream, 0, "FLOPs", INK_BOLD, description);
}
