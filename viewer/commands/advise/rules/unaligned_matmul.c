#include "analysis/products/product.h"
#include "commands/advise/rules/rule.h"

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    return claim_busy_time(costs_product(costs, work), offered_ns / 2);
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    const struct product_row *product = costliest_product(totals);
    g_autofree char *shape = quote_costliest_product(totals);
    g_autofree char *padding =
        product ? product_describe_padding(product, product->input_type) : NULL;

    finding->evidence =
        g_strdup_printf("%s matrix product%s fell back on kernels with narrow loads, for %s of the "
                        "%s of compute.%s "
                        "The stake assumes that aligned ones are twice as fast.",
                        COUNT(cost->count), PLURAL(cost->count), TIME(cost->total_ns),
                        TIME(totals->breakdown->total.compute_ns), shape);
    finding->remedy =
        g_strconcat("Pad the matrices' dimensions, such as feature and vocabulary sizes, "
                    "to multiples of 16 bytes: 8 elements in FP16 or BF16, 4 in TF32.",
                    padding ? " In the costliest, pad " : NULL, padding, ".", NULL);
}

const struct rule rule_unaligned_matmul = {
    .name = "unaligned-matmul",
    .title = "Unaligned matrix products",
    .classes = CLASS_BIT(KERNEL_UNALIGNED_MATMUL),
    .ran = ran,
    .explain = explain,
};
