#include "analysis/memory/usage.h"
#include "base/stats.h"
#include "commands/advise/rules/rule.h"

enum {
    MINOR_BYTES_PER_STEP = 4096 /* a few scalars, such as a list of losses */
};

static const struct memory_holder *holder_at(const struct memory_usage *usage, guint index)
{
    return &g_array_index(usage->holders, struct memory_holder, index);
}

static int64_t leaked_per_step(const struct memory_usage *usage)
{
    int64_t bytes = 0;

    for (guint i = 0; i < usage->holders->len; i++)
        add_saturating(&bytes, holder_at(usage, i)->leaked_per_step);
    return bytes;
}

/* Ranks leak alike, and each fills its own GPU, so only the worst is told. */
static const struct memory_usage *find_worst(const GPtrArray *usages)
{
    const struct memory_usage *worst = NULL;

    for (guint i = 0; usages && i < usages->len; i++)
        if (leaked_per_step(usages->pdata[i]) > (worst ? leaked_per_step(worst) : 0))
            worst = usages->pdata[i];
    return worst;
}

static void examine(struct rule_costs *costs)
{
    const struct memory_usage *usage = find_worst(costs->memory);

    for (guint i = 0; usage && i < usage->holders->len; i++) {
        const struct memory_holder *holder = holder_at(usage, i);

        if (holder->leaked_per_step)
            costs_entry(costs, holder->site, NULL, NULL, usage->device)->cost = (struct cost){
                .count = holder->leaked_count, .bytes_per_step = holder->leaked_per_step};
    }
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct memory_usage *usage = find_worst(totals->memory);
    const struct device *device = run_device(totals->run, usage->device);
    int64_t growth = finding->cost.bytes_per_step;
    GString *text = g_string_new(NULL);

    g_string_printf(text, "Over %s steps, live tensors on %s grew by %s a step.",
                    COUNT(usage->steps.count), device->label, human_bytes(growth).text);
    if (device->row.memory_bytes > 0) {
        finding->steps_left = MAX(device->row.memory_bytes - usage->peak.allocated, 0) / growth;
        g_string_append_printf(text, " From the peak of %s, its %s last at most %s more step%s.",
                               human_bytes(usage->peak.allocated).text,
                               human_bytes(device->row.memory_bytes).text,
                               COUNT(finding->steps_left), PLURAL(finding->steps_left));
    }
    finding->minor = growth < MINOR_BYTES_PER_STEP;
    finding->evidence = g_string_free(text, FALSE);
    finding->remedy = g_strdup(
        "Find what keeps this line's results from step to step, such as a list or a running sum. "
        "Keep .item() or .detach().cpu() instead: a tensor with a gradient can hold its whole "
        "graph.");
}

const struct rule rule_memory_leak = {
    .name = "memory-leak",
    .title = "Tensors pile up",
    .timeless = true,
    .by_place = true,
    .examine = examine,
    .explain = explain,
};
