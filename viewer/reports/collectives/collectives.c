#include "reports/collectives/collectives.h"

#include <string.h>

#include "analysis/collective_kind.h"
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
};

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
    const struct collective_row *row = catalog_collective(pass->run->catalog, work->collective);
    const struct step *step = steps_holding(pass->steps, item->process, TABLE_GPU, work);
    int64_t bytes = collective_bytes(pass->run, work);
    struct running_collective running = {
        work->start + work->duration,
        *TALLY_KEY(collective_kind_of(pass->kinds, work)->name, bytes, row->element_type,
                   2 * CLAMP(row->group_size, 0, INT32_MAX) + is_custom),
    };
    struct collective_sums *sums = tally_at(pass->groups, 0, &running.key);

    pass->communicates[item->process->index] = true;
    sums->count++;
    sums->count_in_steps += step && step->kind != STEP_PARTIAL;
    add_saturating(&sums->total_ns, work->duration);
    if (!gpu_is_timed(work))
        return;
    add_saturating(&sums->bytes, bytes);
    add_saturating(&sums->sized_ns, bytes ? work->duration : 0);

    GQueue *queue = &pass->devices[work->device].running;
    const struct running_collective *latest = g_queue_peek_tail(queue);
    if (!latest || latest->end < running.end)
        g_queue_push_tail(queue, g_memdup2(&running, sizeof running));
}

static void sweep(struct collectives_pass *pass)
{
    g_autoptr(KernelClasses) classes = kernel_classes_new(pass->run);
    g_autoptr(Cursor) cursor = cursor_open(pass->run, &(struct query){.events = GPU_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        const struct gpu_row *work = item->gpu;
        struct device_collectives *device = &pass->devices[work->device];
        enum kernel_class class = kernel_class_of(classes, work);

        charge_exposure(pass, device, work->start);
        if (kernel_communicates(class))
            add_collective(pass, item, class == KERNEL_CUSTOM_COLLECTIVE);
        else if (kernel_computes(class))
            device->accounted_until = MAX(device->accounted_until, work->start + work->duration);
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

struct collectives *collectives_sum(struct run *run, const struct steps *steps)
{
    static const struct tally_type of_sums = {.size = sizeof(struct collective_sums)};
    g_autoptr(Tally) groups = tally_new(&of_sums, TALLY_CAP, 1);
    g_autoptr(CollectiveKinds) kinds = collective_kinds_new(run);
    g_autofree struct device_collectives *devices =
        g_new0(struct device_collectives, run->devices->len);
    g_autofree bool *communicates = g_new0(bool, run->processes->len);
    struct collectives *all = g_new0(struct collectives, 1);

    sweep(&(struct collectives_pass){run, steps, kinds, groups, devices, communicates});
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
