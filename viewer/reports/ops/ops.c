#include "reports/ops/ops.h"

#include "base/flops.h"
#include "base/stats.h"
#include "run/range_replay.h"

/* Kept on each instance of a range. */
struct visit {
    struct range_instance *parent;
    bool is_selected;
    int64_t child_count, children_ns;
    int64_t calls_end; /* a driver call inside a runtime call must not count again */
    int64_t self_gpu_ns, total_gpu_ns, launch_count;

    /* PyTorch takes an only child with its parent's name, which is one overload calling another,
     * to be the same call. So such a child's sums wait here until it is known to be the only one.
     */
    struct operator_sums same_name;
    struct tally_key same_name_key;
};

struct known_flops {
    string_id name;
    double flops;
};

struct ops_pass {
    struct run *run;
    struct attribution *attribution;
    bool by_shape;
    struct tally *tally;
    struct range_replay *replay;
    struct known_flops *by_inputs;
    struct operator_totals *totals;
};

static struct visit *visit_of(struct range_instance *instance)
{
    return (void *)instance->state;
}

static void add_sums(void *into, const void *from)
{
    struct operator_sums *sums = into;
    const struct operator_sums *part = from;

    sums->count += part->count;
    add_saturating(&sums->self_cpu_ns, part->self_cpu_ns);
    add_saturating(&sums->total_cpu_ns, part->total_cpu_ns);
    add_saturating(&sums->self_gpu_ns, part->self_gpu_ns);
    add_saturating(&sums->total_gpu_ns, part->total_gpu_ns);
    sums->launch_count += part->launch_count;
    sums->flops += part->flops;
    sums->rated_flops += part->rated_flops;
    add_saturating(&sums->rated_ns, part->rated_ns);
}

static double flops_of(const struct ops_pass *pass, const struct range_row *range)
{
    struct known_flops *known = &pass->by_inputs[range->inputs];

    if (range->inputs && known->name != range->name) {
        const struct run *run = pass->run;
        const struct inputs_row *inputs = catalog_inputs(run->catalog, range->inputs);
        known->name = range->name;
        known->flops = operator_flops(run_text(run, range->name), run_text(run, inputs->dims),
                                      run_text(run, inputs->values));
    }
    return known->flops;
}

static struct tally_key key_of(const struct ops_pass *pass, const struct range_row *range)
{
    const struct run *run = pass->run;
    string_id dims = catalog_inputs(run->catalog, range->inputs)->dims;
    const char *shapes = run_text(run, dims);
    bool has_shapes = dims && !g_str_equal(shapes, "[]");

    pass->totals->has_shapes |= has_shapes;
    pass->totals->has_operators |= range_is_operator(range);
    /* An operator's counters are emit_nvtx's, and differ on every call. */
    return *TALLY_KEY(range_is_operator(range) ? run_text(run, range->name)
                                               : names_range(run->names, range),
                      has_shapes && pass->by_shape ? shapes : NULL, !range_is_operator(range));
}

static struct operator_sums sums_of(const struct ops_pass *pass, struct range_instance *instance)
{
    const struct visit *visit = visit_of(instance);
    double flops = flops_of(pass, &instance->row);

    return (struct operator_sums){
        .count = 1,
        .self_cpu_ns = MAX(instance->row.duration - visit->children_ns, 0),
        .total_cpu_ns = instance->row.duration,
        .self_gpu_ns = visit->self_gpu_ns,
        .total_gpu_ns = visit->total_gpu_ns,
        .launch_count = visit->launch_count,
        .flops = flops,
        .rated_flops = visit->total_gpu_ns ? flops : 0,
        .rated_ns = flops ? visit->total_gpu_ns : 0,
    };
}

static void leave_range(struct range_instance *instance, void *data)
{
    struct ops_pass *pass = data;
    const struct visit *visit = visit_of(instance);
    struct visit *parent = visit->parent ? visit_of(visit->parent) : NULL;
    struct operator_sums sums = sums_of(pass, instance);

    if (parent)
        add_saturating(&parent->total_gpu_ns, visit->total_gpu_ns);
    if (!visit->is_selected)
        return;
    if (visit->same_name.count && visit->child_count == 1) {
        add_saturating(&sums.self_cpu_ns, visit->same_name.self_cpu_ns);
        add_saturating(&sums.self_gpu_ns, visit->same_name.self_gpu_ns);
        sums.launch_count += visit->same_name.launch_count;
    } else if (visit->same_name.count) {
        add_sums(tally_at(pass->tally, 0, &visit->same_name_key), &visit->same_name);
    }

    struct tally_key key = key_of(pass, &instance->row);
    if (parent && parent->is_selected && parent->child_count == 1 && !parent->same_name.count &&
        range_is_operator(&instance->row) && visit->parent->row.name == instance->row.name) {
        parent->same_name = sums;
        parent->same_name_key = key;
    } else {
        add_sums(tally_at(pass->tally, 0, &key), &sums);
    }
}

/* The innermost range of a thread that holds all of an event, or NULL. */
static struct range_instance *holder_of(const struct ops_pass *pass, const struct item *item,
                                        int64_t thread, struct event event)
{
    const GPtrArray *open =
        range_replay_on_thread(pass->replay, item->process, thread, event.start);

    for (guint i = open->len; i-- > 0;) {
        struct range_instance *instance = open->pdata[i];
        if (instance->row.start + instance->row.duration >= event.start + event.duration)
            return instance;
    }
    return NULL;
}

static void enter_range(struct ops_pass *pass, const struct item *item)
{
    const struct range_row *range = item->range;

    if (range->style != RANGE_OPERATOR && range->style != RANGE_ANNOTATION &&
        range->style != RANGE_PUSH_POP)
        return;

    struct range_instance *parent = holder_of(pass, item, range->thread, *item->event);
    struct visit *visit = visit_of(range_replay_add(pass->replay, item));
    visit->parent = parent;
    visit->is_selected = run_selects(pass->run, item->process, TABLE_RANGE, range);
    if (parent) {
        visit_of(parent)->child_count++;
        add_saturating(&visit_of(parent)->children_ns, range->duration);
    }
}

static void add_call(const struct ops_pass *pass, const struct item *item)
{
    const struct call_row *call = item->call;
    struct range_instance *holder = holder_of(pass, item, call->thread, *item->event);

    if (!holder)
        return;

    struct visit *visit = visit_of(holder);
    int64_t end = MAX(call->start + call->duration, visit->calls_end);
    visit->child_count++;
    add_saturating(&visit->children_ns, end - MAX(call->start, visit->calls_end));
    visit->calls_end = end;
}

/* As in PyTorch, a range inside an operator does not take the operator's GPU work from it. */
static struct range_instance *launcher_in(struct range_instance *innermost)
{
    for (struct range_instance *outer = innermost; outer; outer = visit_of(outer)->parent)
        if (range_is_operator(&outer->row))
            return outer;
    return innermost;
}

static bool is_among(const char *const *names, const char *const *end, const char *name)
{
    while (names < end && *names != name)
        names++;
    return names < end;
}

static struct operator_sums *sums_named(const struct ops_pass *pass, const char *name)
{
    return tally_at(pass->tally, 0, TALLY_KEY(name, NULL, false));
}

/* To PyTorch's profiler, each kernel that torch.compile wrote is an operator of the same name. */
static const char *compiled_operator(const struct ops_pass *pass, const struct item *item)
{
    const char *kernel = names_gpu_work(pass->run->names, item->gpu);

    return item->process->row.source == SOURCE_RECORDED && g_str_has_prefix(kernel, "triton_")
               ? kernel
               : NULL;
}

/* False if the work's stack names no operator. */
static bool add_work_by_stack(const struct ops_pass *pass, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    const char *const *names = attribution_operators(
        pass->attribution, &(struct launch_place){work->site, .capture_site = work->capture_site});
    const char *compiled = compiled_operator(pass, item), *innermost = NULL;

    for (const char *const *name = names; *name; innermost = *name++)
        if (!is_among(names, name, *name))
            add_saturating(&sums_named(pass, *name)->total_gpu_ns, work->duration);
    if (compiled)
        add_saturating(&sums_named(pass, innermost = compiled)->total_gpu_ns, work->duration);
    if (!innermost)
        return false;

    struct operator_sums *sums = sums_named(pass, innermost);
    add_saturating(&sums->self_gpu_ns, work->duration);
    sums->launch_count++;
    add_saturating(&pass->totals->by_stack_gpu_ns, work->duration);
    return true;
}

static void add_work(const struct ops_pass *pass, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    struct range_instance *holder =
        work->launch_call
            ? holder_of(pass, item, work->launch_thread, (struct event){work->launch_start, 0})
            : NULL;

    struct range_instance *launcher = holder ? launcher_in(holder) : NULL;

    add_saturating(&pass->totals->gpu_ns, work->duration);
    if (holder)
        add_saturating(&visit_of(holder)->total_gpu_ns, work->duration);
    if (!(launcher && range_is_operator(&launcher->row)) && add_work_by_stack(pass, item))
        return;
    if (launcher) {
        add_saturating(&visit_of(launcher)->self_gpu_ns, work->duration);
        visit_of(launcher)->launch_count++;
    } else {
        add_saturating(&pass->totals->outside_gpu_ns, work->duration);
    }
}

struct tally *sum_operators(struct run *run, struct attribution *attribution, bool by_shape,
                            struct operator_totals *totals)
{
    static const struct tally_type type = {.size = sizeof(struct operator_sums), .merge = add_sums};
    struct query query = {
        .events = GPU_EVENTS, .context = RANGE_EVENTS | CALL_EVENTS, .gpu_by_launch = true};
    g_autofree struct known_flops *by_inputs =
        g_new0(struct known_flops, catalog_size(run->catalog, TABLE_INPUTS));
    struct ops_pass pass = {run,
                            attribution,
                            by_shape,
                            tally_new(&type, TALLY_CAP, 1),
                            .by_inputs = by_inputs,
                            .totals = totals};
    g_autoptr(Cursor) cursor = cursor_open(run, &query);

    *totals = (struct operator_totals){0};
    pass.replay = range_replay_new(run, sizeof(struct visit), leave_range, &pass);
    for (const struct item *item; (item = cursor_next(cursor));) {
        if (item->table == TABLE_RANGE)
            enter_range(&pass, item);
        else if (item->table == TABLE_CALL)
            add_call(&pass, item);
        else
            add_work(&pass, item);
    }
    range_replay_free(pass.replay);
    return pass.tally;
}
