#include "analysis/rules/rule.h"
#include "analysis/stats.h"

enum {
    SMALL_ELEMENTS = 1 << 18,
    SHORT_MEAN_NS = 500000, /* most traces have no sizes */
    MANY = 16,
    OFTEN_NS = 10000000, /* rarer ones are probably one a step, with nothing to merge them with */
};

static bool may_be_small(const struct run *run, const struct work *work)
{
    return catalog_collective(run->catalog, work->collective)->elements_in <= SMALL_ELEMENTS;
}

static int64_t ran(struct ledger *ledger, const struct work *work, int64_t offered_ns G_GNUC_UNUSED)
{
    if (may_be_small(ledger->run, work))
        ledger_work(ledger, work);
    return 0;
}

/* Unlike a large one's, all of their exposed time is at stake: a host that is late after them is
 * late from launching them. */
static bool exposed(struct ledger *ledger, const struct exposure *exposure)
{
    const struct work *work = &exposure->collective;

    if (!may_be_small(ledger->run, work))
        return false;

    struct entry *entry =
        ledger_entry(ledger, work->site, work_name(ledger->run, work), NULL, work->device);
    claim_busy_time(entry, interval_length(exposure->time));
    entry->bequest.count = entry->cost.count;
    entry->bequest.total_ns = entry->cost.total_ns;
    add_saturating(&entry->bequest.at_stake_ns, exposure->delaying_ns);
    return true;
}

static bool holds(const struct entry *entry, const struct dossier *dossier)
{
    return entry->cost.count >= MANY && entry->cost.total_ns / entry->cost.count <= SHORT_MEAN_NS &&
           dossier->breakdown->total.span_ns / dossier->sum.cost.count <= OFTEN_NS;
}

static void explain(const struct dossier *dossier, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    bool is_custom = kernel_class_of_name(dossier->heaviest->name) == KERNEL_CUSTOM_COLLECTIVE;

    finding->evidence =
        g_strdup_printf("%s collectives took %s, or %s each, and for %s of that nothing computed.",
                        COUNT(cost->count), TIME(cost->total_ns),
                        TIME(cost->total_ns / cost->count), TIME(cost->at_stake_ns));
    finding->remedy = g_strdup(
        is_custom ? "Each layer waits for these, so they cannot be merged. Fuse them with the next "
                    "kernel (all-reduce with RMSNorm), write straight into their buffer to spare "
                    "any copies around them, or split the model over fewer GPUs."
                  : "Send fewer and larger ones: flatten the tensors into buckets, as "
                    "DistributedDataParallel does, or group the calls (ncclGroupStart), and let "
                    "them run beside the compute.");
}

const struct rule rule_small_collectives = {
    .name = "small-collectives",
    .title = "Many small collectives",
    .classes = CLASS_BIT(KERNEL_NCCL) | CLASS_BIT(KERNEL_CUSTOM_COLLECTIVE),
    .ran = ran,
    .exposed = exposed,
    .holds = holds,
    .heir = &rule_exposed_communication,
    .explain = explain,
};
