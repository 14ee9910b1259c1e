#include "analysis/products/product.h"
#include "commands/advise/rules/rule.h"

enum {
    FIRST_WITH_TENSOR_CORES = 7,
    FIRST_WITH_TF32 = 8,
    ASSUMED_SPEED_UP = 4, /* half of the ratio of peak rates on a V100 or an A100 */
};

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    int64_t major = compute_major(costs->run, work->device);

    if (major && major < FIRST_WITH_TENSOR_CORES)
        return 0;
    return claim_busy_time(costs_product(costs, work), offered_ns - offered_ns / ASSUMED_SPEED_UP);
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    int64_t major = compute_major(totals->run, totals->heaviest->device);
    const struct product_row *product = costliest_product(totals);
    g_autofree char *shape = quote_costliest_product(totals);
    g_autofree char *padding = product ? product_describe_padding(product, NUMBER_FP16) : NULL;

    finding->evidence = g_strdup_printf(
        "%s matrix product%s ran in plain FP32, for %s of the %s of compute.%s The stake assumes "
        "that tensor cores are %d times as fast.",
        COUNT(cost->count), PLURAL(cost->count), TIME(cost->total_ns),
        TIME(totals->breakdown->total.compute_ns), shape, ASSUMED_SPEED_UP);
    finding->remedy = g_strconcat(
        major && major < FIRST_WITH_TF32
            ? "If the accuracy allows, use FP16 (torch.autocast with a gradient scaler): this "
              "GPU's tensor cores take neither TF32 nor BF16."
            : "If the accuracy allows, use BF16 (torch.autocast), or on Ampere and later allow "
              "TF32: torch.set_float32_matmul_precision(\"high\"), or CUBLAS_TF32_TENSOR_OP_MATH.",
        padding ? " For full speed, also pad " : NULL, padding, ".", NULL);
}

const struct rule rule_fp32_matmul = {
    .name = "fp32-matmul",
    .title = "FP32 matrix products off the tensor cores",
    .classes = CLASS_BIT(KERNEL_FP32_MATMUL),
    .ran = ran,
    .explain = explain,
};
