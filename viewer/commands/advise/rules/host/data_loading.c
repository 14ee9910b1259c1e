#include "base/stats.h"
#include "commands/advise/rules/host/sampled.h"

enum {
    BUSY_PERCENT = 60
};

static void explain_workers(const struct rule_totals *totals, struct finding *finding)
{
    const struct load_row *load = sampled_load(totals);
    double busy = MIN(percent_of(load->worker_cpu, load->worker_time), 100);
    g_autofree char *workers =
        load->worker_time
            ? g_strdup_printf(" Its %s worker%s ran for %s of the time, on %s core%s.",
                              COUNT(load->workers), PLURAL(load->workers), human_percent(busy).text,
                              COUNT(load->cores), PLURAL(load->cores))
            : g_strdup("");

    sampled_evidence(finding, totals,
                     "The GPU ran out of work while the loop waited for a DataLoader's workers.%s",
                     workers);
    if (!load->worker_time)
        finding->remedy = g_strdup("Give the DataLoader more workers (num_workers, "
                                   "persistent_workers=True), or make its transforms cheaper.");
    else if (load->workers > load->cores || (busy >= BUSY_PERCENT && load->workers == load->cores))
        finding->remedy = g_strdup("There are no cores for more workers. Give the job more, make "
                                   "the transforms cheaper, or move them to the GPU.");
    else if (busy >= BUSY_PERCENT)
        finding->remedy =
            g_strdup("The workers are busy: raise num_workers, or make the transforms cheaper.");
    else
        finding->remedy =
            g_strdup("The workers mostly wait, as for storage or a core: raise num_workers and "
                     "prefetch_factor, or put the data on a faster disk or in larger files.");
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const char *detail = totals->heaviest->name;

    if (detail == DETAIL_WORKERS) {
        explain_workers(totals, finding);
    } else if (detail == DETAIL_NO_WORKERS) {
        sampled_evidence(finding, totals,
                         "The GPU ran out of work while the launching thread loaded each batch "
                         "itself: the DataLoader has no workers.");
        finding->remedy = g_strdup("Give the DataLoader workers (num_workers=4, pin_memory=True), "
                                   "so that batches are made while the GPU computes.");
    } else if (detail == DETAIL_STARTING_WORKERS) {
        sampled_evidence(
            finding, totals,
            "The GPU ran out of work while a DataLoader stopped its workers, or started "
            "them and waited for their first batch, as it does for every epoch.");
        finding->remedy = g_strdup("Pass persistent_workers=True, and reuse the DataLoader.");
    } else {
        sampled_evidence(finding, totals,
                         "The GPU ran out of work while the loop fetched its next batch.");
        finding->remedy = g_strdup("Give the DataLoader more workers (num_workers, "
                                   "persistent_workers=True), or make its transforms cheaper.");
    }
}

const struct rule rule_data_loading = {
    .name = "data-loading",
    .title = "The GPU waits for data loading",
    SAMPLED_RULE(CAUSE_DATA_LOADING),
    .holds = sampled_cause_matters,
    .explain = explain,
};
