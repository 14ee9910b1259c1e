#include <fnmatch.h>

#include "base/stats.h"
#include "commands/advise/rules/rule.h"

/* Answers that programs expect, and calls that ask what is possible or repeat an earlier error. */
static bool is_harmless(const char *name, int64_t result)
{
    enum {
        SHUTTING_DOWN = 4,
        PEER_ACCESS_ALREADY_ENABLED = 704
    };
    static const char *const probes[] = {
        "cuGetProcAddress*", "cudaGetDriverEntryPoint*",
        "cu*GetAttribute*",  "cu*GetDeviceCount",
        "cuDeviceGetCount",  "cuCtxGet*",
        "cuModuleGet*",      "cuLibraryGet*",
        "cu*LastError",      "cu*CanAccessPeer",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++)
        if (!fnmatch(probes[i], name, 0))
            return true;
    return result == SHUTTING_DOWN || result == PEER_ACCESS_ALREADY_ENABLED;
}

static void failed(struct rule_costs *costs, const struct call_row *call)
{
    const char *name = run_text(costs->run, call->name);
    const char *error = cuda_result_name(call->result, call->flags) ?: "an unknown error";

    if (is_harmless(name, call->result))
        return;

    g_autofree char *text = g_strconcat(name, ": ", error, NULL);
    struct entry *entry = costs_entry(costs, call->site, g_intern_string(text), NULL, 0);
    entry->cost.count++;
    add_saturating(&entry->cost.total_ns, call->duration);
}

static void explain(const struct rule_totals *totals G_GNUC_UNUSED, struct finding *finding)
{
    finding->evidence = g_strdup_printf("%s call%s returned an error.", COUNT(finding->cost.count),
                                        PLURAL(finding->cost.count));
    finding->remedy =
        g_strdup("Check that the program notices, starting with the earliest: a kernel's fault is "
                 "reported by later calls. 'cutrace report errors' has their stacks.");
}

const struct rule rule_failed_calls = {
    .name = "failed-calls",
    .title = "Failed CUDA calls",
    .timeless = true,
    .failed = failed,
    .explain = explain,
};
