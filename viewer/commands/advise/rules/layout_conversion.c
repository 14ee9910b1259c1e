#include <string.h>

#include "commands/advise/rules/rule.h"

static int64_t ran(struct rule_costs *costs, const struct work *work, int64_t offered_ns)
{
    return claim_busy_time(costs_work(costs, work), offered_ns);
}

static const char *remedy_for(const char *kernel)
{
    if (strstr(kernel, "genericReformat") || strstr(kernel, "cuInt8"))
        return "Give the TensorRT engine inputs and outputs in the format and precision that its "
               "layers use, and look for plugins and precision changes that force a reformat.";
    if (strstr(kernel, "TilingSwapDim1And2") || strstr(kernel, "TransposeSimpleKernel"))
        return "Build the model with data_format=\"NHWC\", so that it need not transpose around "
               "each convolution.";
    return "Keep activations and weights in NHWC, which the tensor cores want. In PyTorch: "
           "model.to(memory_format=torch.channels_last), and the same for its input.";
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;

    finding->evidence =
        g_strdup_printf("%s kernel%s did nothing but reorder a tensor's dimensions, in %s.",
                        COUNT(cost->count), PLURAL(cost->count), TIME(cost->total_ns));
    finding->remedy = g_strdup(remedy_for(totals->heaviest->name));
}

const struct rule rule_layout_conversion = {
    .name = "layout-conversion",
    .title = "Tensor layout conversions",
    .classes = CLASS_BIT(KERNEL_LAYOUT_CONVERSION),
    .ran = ran,
    .explain = explain,
};
