#include "commands/advise/rules/host/sampled.h"

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const char *compiler = totals->heaviest->name ?: "A compiler";

    sampled_evidence(finding, totals, "%s ran while the GPU had no work, for up to %s at a time.",
                     compiler, TIME(totals->sum.longest_ns));
    finding->remedy = g_strdup(g_str_equal(compiler, "torch.compile")
                                   ? "If this is after warm-up, TORCH_LOGS=recompiles says which "
                                     "guard failed. Pad inputs to a few shapes or pass "
                                     "dynamic=True, and pass changing numbers as tensors."
                                   : "Compile once, before the timed part, or keep a cache of what "
                                     "was compiled. Keep sizes that change out of "
                                     "the kernel's constants and tuning keys.");
}

const struct rule rule_compilation = {
    .name = "compilation",
    .title = "The GPU waits for compilation",
    SAMPLED_RULE(CAUSE_COMPILATION),
    .holds = sampled_cause_matters,
    .explain = explain,
};
