#include "analysis/collective_kind.h"
#include "base/stats.h"
#include "commands/advise/rules/rule.h"

enum {
    SMALL_ELEMENTS = 1 << 18,
    SMALL_BYTES = 1 << 20,
    SHORT_MEAN_NS = 500000, /* most traces have no sizes */
    MANY = 16,
    OFTEN_NS = 10000000, /* rarer ones are probably one a step, with nothing to merge them with */
};

static bool may_be_small(const struct run *run, const struct work *work)
{
    const struct collective_row *row = catalog_collective(run->catalog, work->collective);

    return row->elements_in <= SMALL_ELEMENTS && row->bytes <= SMALL_BYTES;
}

static bool is_device_copy(const struct run *run, const struct work *work)
{
    return work->kind == GPU_MEMCPY &&
           catalog_shape(run->catalog, work->shape)->copy_kind == COPY_DTOD;
}

/* A custom collective works on a buffer of its own, which is often filled just before it and
 * emptied just after. */
static void note_staging(struct rule_costs *costs, const struct work *collective,
                         const struct work *copy)
{
    if (collective->class != KERNEL_CUSTOM_COLLECTIVE || !is_device_copy(costs->run, copy))
        return;

    struct entry *entry = costs_entry_of(costs, collective);
    entry->aside.count++;
    add_saturating(&entry->aside.total_ns, work_duration(copy));
}

static int64_t ran(struct rule_costs *costs, const struct work *work,
                   int64_t offered_ns G_GNUC_UNUSED)
{
    const struct work *previous = &costs->devices[work->device].previous;

    if (work->class == KERNEL_COPY) {
        note_staging(costs, previous, work);
    } else if (may_be_small(costs->run, work)) {
        costs_work(costs, work);
        note_staging(costs, work, previous);
    }
    return 0;
}

/* Unlike a large one's, all of their exposed time is at stake: a host that is late after them is
 * late from launching them. */
static bool exposed(struct rule_costs *costs, const struct exposure *exposure)
{
    const struct work *work = &exposure->collective;

    if (!may_be_small(costs->run, work))
        return false;

    struct entry *entry = costs_entry_of(costs, work);
    claim_busy_time(entry, interval_length(exposure->time));
    add_saturating(&entry->fallback_ns, exposure->awaited_ns);
    return true;
}

static bool holds(const struct entry *entry, const struct rule_totals *totals)
{
    return totals->sum.cost.count >= MANY && entry->cost.count &&
           entry->cost.total_ns / entry->cost.count <= SHORT_MEAN_NS &&
           totals->breakdown->total.span_ns / totals->sum.cost.count <= OFTEN_NS;
}

static const char *remedy_for(const char *kernel)
{
    const struct collective_kind *kind = collective_kind_of_name(kernel);

    if (kernel_class_of_name(kernel) == KERNEL_NCCL)
        return "Send fewer and larger ones: flatten the tensors into buckets, as "
               "DistributedDataParallel does, or group the calls (ncclGroupStart), and let them "
               "run "
               "beside the compute.";
    if (kind && g_str_equal(kind->name, "AllReduce"))
        return "Each layer waits for these, so they cannot be merged. Fuse them with the next "
               "kernel "
               "(all-reduce with RMSNorm), write straight into their buffer to spare any copies "
               "around them, or split the model over fewer GPUs.";
    return "Split the batch in two, so that one half computes while the other communicates, or "
           "spread the model over fewer GPUs.";
}

static void explain(const struct rule_totals *totals, struct finding *finding)
{
    const struct cost *cost = &finding->cost;
    const struct cost *staging = &totals->sum.aside;
    g_autofree char *copies = g_strdup_printf(" The %s copies around them took another %s.",
                                              COUNT(staging->count), TIME(staging->total_ns));

    finding->evidence = g_strdup_printf(
        "%s collectives took %s, or %s each, and for %s of that nothing computed.%s",
        COUNT(cost->count), TIME(cost->total_ns), TIME((double)cost->total_ns / cost->count),
        TIME(cost->at_stake_ns), staging->count ? copies : "");
    finding->remedy = g_strdup(remedy_for(totals->heaviest->name));
}

const struct rule rule_small_collectives = {
    .name = "small-collectives",
    .title = "Many small collectives",
    .classes =
        CLASS_BIT(KERNEL_NCCL) | CLASS_BIT(KERNEL_CUSTOM_COLLECTIVE) | CLASS_BIT(KERNEL_COPY),
    .ran = ran,
    .exposed = exposed,
    .holds = holds,
    .fallback = &rule_exposed_communication,
    .explain = explain,
};
