#include "reports/collectives/collectives.h"

#include <string.h>

#include "analysis/collective_kind.h"
#include "analysis/collectives/number_match.h"
#include "analysis/kernel_class.h"
#include "base/order.h"
#include "base/tally.h"

struct running_collective {
    int64_t end;
    struct tally_key key;
};

/* One GPU. Exposed time goes to the oldest collective that is running. */
struct device_collectives {
    int64_t accounted_until; /* charged, or else hidden by compute */
    GQueue running;          /* struct running_collective, by start, and ending in that order too */
};

struct collectives_pass {
    struct run *run;
    const struct steps *steps;
    struct collective_kinds *kinds;
    struct tally *groups;
    struct device_collectives *devices;
    bool *communicates; /* by process */
    const struct communicators *communicators;
    int64_t unmatched_count; /* of those in the bus sums */
};

/* How much crosses each rank's link, in units of the larger buffer: `whole` + `shares` (n - 1) / n.
 * https://github.com/NVIDIA/nccl-tests/blob/master/doc/PERFORMANCE.md */
static const struct traffic {
    const char *kind;
    int whole, shares;
    bool counts_one_share; /* NCCL's calls give the size of one rank's share of that buffer */
} traffic_by_kind[] = {
    {"AllReduce", 0, 2, false}, {"AllGather", 0, 1, true}, {"ReduceScatter", 0, 1, true},
    {"AllToAll", 0, 1, true},   {"Gather", 0, 1, true},    {"Scatter", 0, 1, true},
    {"Broadcast", 1, 0, false}, {"Reduce", 1, 0, false},   {"SendRecv", 1, 0, false},
    {"Send", 1, 0, false},      {"Recv", 1, 0, false},
};

static const struct traffic *traffic_of(const char *kind)
{
    static const struct traffic unknown;

    for (size_t i = 0; i < G_N_ELEMENTS(traffic_by_kind); i++)
        if (g_str_equal(kind, traffic_by_kind[i].kind))
            return &traffic_by_kind[i];
    return &unknown;
}

struct description {
    struct tally_key key;
    int64_t bytes, bus_bytes;
};

static struct description describe(const struct collectives_pass *pass, const struct gpu_row *work,
                                   bool is_custom)
{
    const struct collective_row *row = catalog_collective(pass->run->catalog, work->collective);
    const struct communicator *communicator = communicator_of(pass->communicators, row);
    const char *kind = collective_kind_of(pass->kinds, work)->name;
    const struct traffic *traffic = traffic_of(kind);
    int64_t ranks = communicator ? communicator->size : CLAMP(row->group_size, 0, INT32_MAX), bytes;

    if (row->bytes <= 0 ||
        __builtin_mul_overflow(row->bytes, traffic->counts_one_share ? ranks : 1, &bytes))
        bytes = collective_bytes(pass->run, work);

    double factor = traffic->whole + (ranks ? traffic->shares * (ranks - 1.0) / ranks : 0);
    return (struct description){*TALLY_KEY(kind, bytes, row->element_type, 2 * ranks + is_custom),
                                bytes, (int64_t)MIN(factor * bytes, (double)TRACE_MAX_TIME)};
}

/* The last rank to arrive spends the least time. What the others spend beyond that is waiting. */
static void discount_waits(const struct collective_part *parts, size_t count, void *data)
{
    struct collectives_pass *pass = data;
    int64_t shortest = INT64_MAX;

    for (size_t i = 0; i < count; i++)
        shortest = MIN(shortest, parts[i].duration);
    for (size_t i = 0; i < count; i++) {
        struct description part =
            describe(pass, &(struct gpu_row){.collective = parts[i].collective}, false);
        if (!part.bus_bytes)
            continue;

        struct collective_sums *sums = tally_at(pass->groups, 0, &part.key);
        add_saturating(&sums->bus_ns, shortest - parts[i].duration);
        pass->unmatched_count--;
    }
}

/* No work that is still to come starts before `time`. */
static void charge_exposure(struct collectives_pass *pass, struct device_collectives *device,
                            int64_t time)
{
    for (struct running_collective *oldest; (oldest = g_queue_peek_head(&device->running));) {
        struct collective_sums *sums = tally_at(pass->groups, 0, &oldest->key);
        int64_t until = MIN(oldest->end, time);

        add_saturating(&sums->exposed_ns, MAX(until - device->accounted_until, 0));
        device->accounted_until = MAX(device->accounted_until, until);
        if (oldest->end > time)
            break;
        g_free(g_queue_pop_head(&device->running));
    }
    device->accounted_until = MAX(device->accounted_until, time);
}

static void add_collective(struct collectives_pass *pass, const struct item *item, bool is_custom)
{
    const struct gpu_row *work = item->gpu;
    const struct step *step = steps_holding(pass->steps, item->process, TABLE_GPU, work);
    struct description described = describe(pass, work, is_custom);
    struct running_collective running = {work->start + work->duration, described.key};
    struct collective_sums *sums = tally_at(pass->groups, 0, &running.key);

    pass->communicates[item->process->index] = true;
    sums->count++;
    sums->count_in_steps += step && step->kind != STEP_PARTIAL;
    add_saturating(&sums->total_ns, work->duration);
    if (!gpu_is_timed(work))
        return;
    add_saturating(&sums->bytes, described.bytes);
    add_saturating(&sums->sized_ns, described.bytes ? work->duration : 0);
    add_saturating(&sums->bus_bytes, described.bus_bytes);
    add_saturating(&sums->bus_ns, described.bus_bytes ? work->duration : 0);
    pass->unmatched_count += described.bus_bytes != 0;

    GQueue *queue = &pass->devices[work->device].running;
    const struct running_collective *latest = g_queue_peek_tail(queue);
    if (!latest || latest->end < running.end)
        g_queue_push_tail(queue, g_memdup2(&running, sizeof running));
}

static void sweep(struct collectives_pass *pass)
{
    g_autoptr(KernelClasses) classes = kernel_classes_new(pass->run);
    struct query query = {GPU_EVENTS, .gpu_columns = COLUMN_BIT(gpu, name) | COLUMN_BIT(gpu, site) |
                                                     COLUMN_BIT(gpu, capture_site) |
                                                     COLUMN_BIT(gpu, graph) |
                                                     COLUMN_BIT(gpu, collective) |
                                                     COLUMN_BIT(gpu, collective_number)};
    g_autoptr(Cursor) cursor = cursor_open(pass->run, &query);
    g_autoptr(NumberMatcher) matcher =
        number_matcher_new(pass->run, pass->communicators, discount_waits, pass);

    for (const struct item *item; (item = cursor_next(cursor));) {
        const struct gpu_row *work = item->gpu;
        struct device_collectives *device = &pass->devices[work->device];
        enum kernel_class class = kernel_class_of(classes, work);

        charge_exposure(pass, device, work->start);
        if (kernel_communicates(class))
            add_collective(pass, item, class == KERNEL_CUSTOM_COLLECTIVE);
        else if (kernel_computes(class))
            device->accounted_until = MAX(device->accounted_until, work->start + work->duration);
        if (class == KERNEL_NCCL)
            number_matcher_add(matcher, item);
    }
    for (guint i = 0; i < pass->run->devices->len; i++)
        charge_exposure(pass, &pass->devices[i], INT64_MAX);
}

static struct collective_group group_of(const struct run *run, const struct tally_key *key)
{
    if (!key)
        return (struct collective_group){.kind = CATALOG_OTHER};
    return (struct collective_group){
        .kind = key->part[0].text,
        .library = key->part[3].number % 2 ? "custom" : "NCCL",
        .bytes = key->part[1].number,
        .element_type = key->part[2].number ? run_text(run, key->part[2].number) : NULL,
        .group_size = key->part[3].number / 2,
    };
}

static void add_sums(struct collective_sums *into, const struct collective_sums *from)
{
    add_fields_saturating(into, from, sizeof *into);
}

static struct collective_sums *sums_of_kind(GArray *kinds, const struct collective_group *group)
{
    struct collective_group fresh = {.kind = group->kind, .library = group->library};

    for (guint i = 0; i < kinds->len; i++) {
        struct collective_group *known = &g_array_index(kinds, struct collective_group, i);
        if (known->kind == group->kind && !g_strcmp0(known->library, group->library))
            return &known->sums;
    }
    g_array_append_val(kinds, fresh);
    return &g_array_index(kinds, struct collective_group, kinds->len - 1).sums;
}

static int longest_first(const void *left, const void *right)
{
    const struct collective_group *a = left, *b = right;

    return compare_int64(b->sums.total_ns, a->sums.total_ns);
}

struct collectives *collectives_sum(struct run *run, const struct steps *steps,
                                    const struct breakdown *breakdown)
{
    static const struct tally_type of_sums = {.size = sizeof(struct collective_sums)};
    g_autoptr(Tally) groups = tally_new(&of_sums, TALLY_CAP, 1);
    g_autoptr(CollectiveKinds) kinds = collective_kinds_new(run);
    g_autofree struct device_collectives *devices =
        g_new0(struct device_collectives, run->devices->len);
    g_autofree bool *communicates = g_new0(bool, run->processes->len);
    struct collectives *all = g_new0(struct collectives, 1);
    g_autoptr(Communicators) communicators = communicators_find(run);
    struct collectives_pass pass = {run,     steps,        kinds,         groups,
                                    devices, communicates, communicators, 0};

    if (!breakdown || breakdown->total.collective_count || breakdown->total.untimed_count)
        sweep(&pass);
    all->bus_includes_waits = pass.unmatched_count;
    for (guint i = 0; i < run->processes->len; i++)
        all->whole_steps += communicates[i] ? steps_whole_count(&steps->by_process[i]) : 0;

    all->by_kind = g_array_new(FALSE, FALSE, sizeof(struct collective_group));
    all->by_size = g_array_new(FALSE, FALSE, sizeof(struct collective_group));
    for (size_t row = 0, count = tally_finish(groups); row < count; row++) {
        struct collective_group group = group_of(run, tally_key(groups, row));

        group.sums = *(struct collective_sums *)tally_value(groups, row);
        g_array_append_val(all->by_size, group);
        add_sums(sums_of_kind(all->by_kind, &group), &group.sums);
        add_sums(&all->total, &group.sums);
    }
    g_array_sort(all->by_kind, longest_first);
    g_array_sort(all->by_size, longest_first);
    return all;
}

void collectives_free(struct collectives *collectives)
{
    g_array_unref(collectives->by_kind);
    g_array_unref(collectives->by_size);
    g_free(collectives);
}
