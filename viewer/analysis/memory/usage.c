#include "analysis/memory/usage.h"

#include <stdlib.h>

#include "base/order.h"
#include "base/stats.h"
#include "base/tally.h"
#include "run/events.h"
#include "tracefile/live_allocations.h"

enum {
    MAX_LIVE = 1 << 20 /* allocations followed at once, by all threads together */
};

struct holder {
    struct memory_holder public; /* its amount AT_END is what is live now */
    int64_t turns[AT_END];       /* of the moments that its other amounts describe */
    struct growth growth;
    struct holder *next_changed; /* in this step */
    bool has_changed;
};

struct held_allocation {
    int64_t bytes;
    struct holder *holder;
};

/* The points of the slice of time that is being filled. */
struct series_slice {
    bool is_open;
    int64_t end;
    struct memory_point lowest, highest, last;
};

struct allocator {
    struct memory_usage usage;
    struct live_allocations *live; /* struct held_allocation */
    struct tally *holders;         /* struct holder *, by site */
    struct memory_point now;
    bool has_totals, has_begun, is_selected;
    int64_t unseen_bytes;  /* released, but never seen allocated */
    int64_t unseen_count;  /* such releases since the first step ended */
    int64_t turns[AT_END]; /* how many peaks and refusals there have been */
    struct holder *changed;
    struct series_slice slice;
};

struct process_memory {
    GPtrArray *allocators;
    const struct process_steps *steps;
    size_t next_step;
    int64_t whole_steps_ended, last_judged_step;
};

/* Each process is followed with a copy of its own. */
struct memory_pass {
    struct run *run;
    const struct steps *steps;
    bool is_generation;
    int64_t slice_ns;
    size_t live_count, live_limit;
    GPtrArray **usages; /* by process */
};

static void close_slice(struct allocator *allocator)
{
    const struct series_slice *slice = &allocator->slice;
    bool rose = slice->lowest.time <= slice->highest.time;
    struct memory_point points[] = {rose ? slice->lowest : slice->highest,
                                    rose ? slice->highest : slice->lowest, slice->last};

    for (size_t i = 0; slice->is_open && i < G_N_ELEMENTS(points); i++)
        if (i == 0 || points[i].time != points[i - 1].time ||
            points[i].allocated != points[i - 1].allocated)
            g_array_append_val(allocator->usage.series, points[i]);
    allocator->slice.is_open = false;
}

static void plot(const struct memory_pass *pass, struct allocator *allocator)
{
    struct series_slice *slice = &allocator->slice;
    struct memory_point now = allocator->now;

    if (now.time >= slice->end) {
        close_slice(allocator);
        slice->end =
            now.time + pass->slice_ns - MAX(now.time - pass->run->start, 0) % pass->slice_ns;
    }
    if (!slice->is_open || now.allocated < slice->lowest.allocated)
        slice->lowest = now;
    if (!slice->is_open || now.allocated > slice->highest.allocated)
        slice->highest = now;
    slice->last = now;
    slice->is_open = true;
}

/* Lets the present level count. */
static void observe(const struct memory_pass *pass, struct allocator *allocator)
{
    struct memory_usage *usage = &allocator->usage;

    if (!allocator->is_selected)
        usage->start = allocator->now;
    /* Tensors that are restated together all give the same level. */
    if (!allocator->is_selected || allocator->now.allocated > usage->peak.allocated ||
        (allocator->now.allocated == usage->peak.allocated &&
         allocator->now.time == usage->peak.time)) {
        usage->peak = allocator->now;
        allocator->turns[AT_PEAK]++;
    }
    allocator->is_selected = true;
    usage->peak_reserved = MAX(usage->peak_reserved, allocator->now.reserved);
    plot(pass, allocator);
}

/* Whether the filters would pass an event of this allocator that belongs to no thread. */
static bool selects_moment(const struct memory_pass *pass, const struct allocator *allocator,
                           int64_t time)
{
    struct memory_row probe = {.start = time, .device = allocator->usage.device};

    return run_selects(pass->run, allocator->usage.process, TABLE_MEMORY, &probe);
}

static void begin_period(const struct memory_pass *pass, struct allocator *allocator)
{
    if (allocator->has_begun)
        return;
    allocator->has_begun = true;
    allocator->now.time = MAX(allocator->now.time, pass->run->start);
    if (selects_moment(pass, allocator, pass->run->start))
        observe(pass, allocator);
}

/* A holder notes its share of a peak only when it next changes, so a new peak costs nothing. */
static void settle(const struct allocator *allocator, struct holder *holder)
{
    for (enum memory_moment moment = 0; moment < AT_END; moment++) {
        if (holder->turns[moment] != allocator->turns[moment])
            holder->public.at[moment] = holder->public.at[AT_END];
        holder->turns[moment] = allocator->turns[moment];
    }
}

static void hold(struct memory_pass *pass, struct allocator *allocator,
                 const struct held_allocation *allocation, int64_t sign)
{
    struct holder *holder = allocation->holder;

    settle(allocator, holder);
    holder->public.at[AT_END].count += sign;
    holder->public.release_count += sign < 0;
    add_saturating(&holder->public.at[AT_END].bytes, sign * allocation->bytes);
    pass->live_count += sign;
    if (!holder->has_changed) {
        holder->has_changed = true;
        holder->next_changed = allocator->changed;
        allocator->changed = holder;
    }
}

static void free_holder(void *pointer)
{
    g_free(*(struct holder **)pointer);
}

static const struct tally_type tally_of_holders = {sizeof(struct holder *), .clear = free_holder};

static struct holder *holder_at(struct allocator *allocator, site_id site)
{
    struct holder **holder = tally_at(allocator->holders, 0, TALLY_KEY(site));

    if (!*holder) {
        *holder = g_new0(struct holder, 1);
        (*holder)->public.site = site;
    }
    return *holder;
}

static struct holder *nth_holder(const struct allocator *allocator, size_t row)
{
    return *(struct holder **)tally_value(allocator->holders, row);
}

/* Returns how many bytes it held, or 0 if the allocation that the row names is not known. */
static int64_t forget(struct memory_pass *pass, struct allocator *allocator,
                      const struct memory_row *row)
{
    const struct held_allocation *allocation = live_allocations_find(allocator->live, row);

    if (!allocation)
        return 0;

    int64_t bytes = allocation->bytes;
    hold(pass, allocator, allocation, -1);
    live_allocations_remove(allocator->live, row);
    return bytes;
}

static void allocate(struct memory_pass *pass, struct allocator *allocator,
                     const struct memory_row *row)
{
    /* An address that is handed out again was released, whether or not the trace says so. */
    if (row->address)
        add_saturating(&allocator->now.allocated, -forget(pass, allocator, row));
    add_saturating(&allocator->now.allocated, row->bytes);
    if (pass->live_count >= pass->live_limit) {
        run_warn(pass->run,
                 "over %zu allocations were live at once; the rest count as allocated unseen",
                 pass->live_limit);
        return;
    }

    struct held_allocation *allocation = live_allocations_add(allocator->live, row);
    *allocation = (struct held_allocation){row->bytes, holder_at(allocator, row->site)};
    hold(pass, allocator, allocation, 1);
}

static void release(struct memory_pass *pass, struct allocator *allocator,
                    const struct memory_row *row)
{
    int64_t known = forget(pass, allocator, row);

    add_saturating(&allocator->now.allocated, known ? -known : row->bytes);
    allocator->unseen_count += !known;
    if (!known && !allocator->has_totals)
        add_saturating(&allocator->unseen_bytes, -row->bytes);
}

static struct allocator *allocator_for(GPtrArray *allocators, const struct item *item)
{
    const struct memory_row *row = item->memory;
    bool of_framework = row->flags & MEMORY_FRAMEWORK;
    struct allocator *allocator;

    for (guint i = 0; i < allocators->len; i++) {
        allocator = allocators->pdata[i];
        if (allocator->usage.device == row->device && allocator->usage.of_framework == of_framework)
            return allocator;
    }
    allocator = g_new(struct allocator, 1);
    *allocator = (struct allocator){
        .usage = {item->process, row->device, of_framework, .peak_reserved = -1,
                  .series = g_array_new(FALSE, FALSE, sizeof(struct memory_point)),
                  .holders = g_array_new(FALSE, FALSE, sizeof(struct memory_holder))},
        .live = live_allocations_new(sizeof(struct held_allocation)),
        .holders = tally_new(&tally_of_holders, SIZE_MAX, 1),
        .now.reserved = -1,
        .has_totals = row->flags & MEMORY_HAS_TOTALS,
    };
    if (allocator->has_totals) {
        allocator->now.allocated = MAX(row->total_allocated, 0);
        add_saturating(&allocator->now.allocated, -MIN(row->bytes, allocator->now.allocated));
    }
    g_ptr_array_add(allocators, allocator);
    return allocator;
}

static bool is_known(const struct allocator *allocator, const struct memory_row *row)
{
    const struct held_allocation *allocation = live_allocations_find(allocator->live, row);

    return row->address && allocation && allocation->bytes == row->bytes;
}

static void refuse(struct allocator *allocator, const struct memory_row *row)
{
    struct memory_refusal *refusal = &allocator->usage.refusal;

    *refusal =
        (struct memory_refusal){refusal->count + 1, row->refused_bytes, row->site, allocator->now};
    allocator->turns[AT_REFUSAL]++;
}

static void enter(struct memory_pass *pass, struct allocator *allocator, const struct item *item)
{
    const struct memory_row *row = item->memory;
    bool is_restated = row->flags & MEMORY_RESTATED;

    if (is_restated && is_known(allocator, row))
        return;
    /* What is restated before anything happens is the level that the recording starts from. */
    bool is_inherited = is_restated && !allocator->has_begun;
    if (row->start >= pass->run->start && !is_inherited)
        begin_period(pass, allocator);
    if (row->bytes > 0)
        allocate(pass, allocator, row);
    else if (row->bytes < 0)
        release(pass, allocator, row);
    allocator->usage.matched_by_size |= row->bytes && !row->address;
    allocator->now.time = row->start;
    if (row->flags & MEMORY_HAS_TOTALS) {
        allocator->now.allocated = MAX(row->total_allocated, 0);
        /* PyTorch's host allocator caches nothing, and says that it reserves 0. */
        allocator->now.reserved = row->total_reserved > 0 ? row->total_reserved : -1;
    }
    if (is_inherited ||
        (pass->run->filtered && !run_selects(pass->run, item->process, TABLE_MEMORY, row)))
        return;
    allocator->usage.allocation_count += row->bytes > 0 && !is_restated;
    allocator->usage.release_count += row->bytes < 0;
    if (!row->bytes)
        refuse(allocator, row);
    observe(pass, allocator);
}

static void note_step_end(struct memory_steps *steps, int64_t level)
{
    if (!steps->count++)
        steps->first = steps->last = steps->lowest = steps->highest = level;
    steps->rise_count += level > steps->last;
    steps->lowest = MIN(steps->lowest, level);
    steps->highest = MAX(steps->highest, level);
    steps->last = level;
}

static void note_growth(struct allocator *allocator, int64_t step, int64_t last_step)
{
    for (struct holder *holder = allocator->changed; holder; holder = holder->next_changed) {
        struct memory_amount held = holder->public.at[AT_END];

        held.bytes = MAX(held.bytes, 0);
        growth_note(&holder->growth, step, last_step, held);
        holder->has_changed = false;
    }
    allocator->changed = NULL;
}

static void end_step(struct process_memory *process)
{
    int64_t step = process->whole_steps_ended++;

    for (guint i = 0; i < process->allocators->len; i++) {
        struct allocator *allocator = process->allocators->pdata[i];

        note_step_end(&allocator->usage.steps, allocator->now.allocated);
        if (!step)
            allocator->unseen_count = 0;
        if (step <= process->last_judged_step)
            note_growth(allocator, step, process->last_judged_step);
    }
}

static void end_steps_before(struct process_memory *process, int64_t time)
{
    for (; process->steps && process->next_step < process->steps->steps->len;
         process->next_step++) {
        const struct step *step = step_at(process->steps, process->next_step);

        if (time < step->start + step->host_ns)
            return;
        if (step->kind != STEP_PARTIAL)
            end_step(process);
    }
}

/* What was released unseen had been there from the start. */
static void lift(struct memory_usage *usage, int64_t bytes)
{
    int64_t *levels[] = {&usage->start.allocated, &usage->peak.allocated, &usage->end.allocated,
                         &usage->steps.first,     &usage->steps.last,     &usage->steps.lowest,
                         &usage->steps.highest};

    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++)
        add_saturating(levels[i], bytes);
    for (guint i = 0; i < usage->series->len; i++)
        add_saturating(&g_array_index(usage->series, struct memory_point, i).allocated, bytes);
}

static int compare_holders(const void *left, const void *right)
{
    const struct memory_holder *a = left, *b = right;

    return compare_int64(a->site, b->site);
}

/* A place whose tensors only take over from another's, as in a replay buffer, leaks nothing. */
static void find_leaks(const struct memory_pass *pass, struct allocator *allocator,
                       int64_t last_step)
{
    size_t count = tally_finish(allocator->holders);
    int64_t added = -allocator->unseen_count, leaked = 0;

    for (size_t i = 0; i < count; i++) {
        struct holder *holder = nth_holder(allocator, i);
        int64_t more = holder->growth.last.count - holder->growth.first.count;

        /* Generation's cache of keys and values gets longer with each token, by design. */
        holder->public.leaked_per_step =
            growth_per_step(&holder->growth, last_step, pass->is_generation);
        holder->public.leaked_count = holder->growth.last.count;
        added += more;
        leaked += holder->public.leaked_per_step ? more : 0;
    }
    for (size_t i = 0; i < count && leaked > 0 && 2 * added < leaked; i++)
        nth_holder(allocator, i)->public.leaked_per_step = 0;
}

static void close_allocator(const struct memory_pass *pass, struct allocator *allocator)
{
    struct memory_usage *usage = &allocator->usage;

    begin_period(pass, allocator);
    allocator->now.time = MAX(allocator->now.time, MIN(pass->run->end, usage->process->end));
    usage->end = allocator->now;
    if (selects_moment(pass, allocator, pass->run->start))
        plot(pass, allocator);
    close_slice(allocator);
    usage->is_lower_bound =
        !allocator->has_totals && (allocator->unseen_bytes || usage->of_framework);
    lift(usage, allocator->unseen_bytes);

    for (size_t i = 0, count = tally_finish(allocator->holders); i < count; i++) {
        settle(allocator, nth_holder(allocator, i));
        g_array_append_val(usage->holders, nth_holder(allocator, i)->public);
    }
    g_array_sort(usage->holders, compare_holders);
    live_allocations_free(allocator->live);
    tally_free(allocator->holders);
}

static void free_usage(void *data)
{
    struct memory_usage *usage = data;

    g_array_unref(usage->series);
    g_array_unref(usage->holders);
    g_free(usage);
}

/* GPUs before the host. */
static int compare_allocators(const void *left, const void *right)
{
    const struct memory_usage *a = *(void *const *)left, *b = *(void *const *)right;

    if (a->device != b->device)
        return (uint64_t)a->device < (uint64_t)b->device ? -1 : 1;
    return a->of_framework - b->of_framework;
}

/* The last step may run on into the program's clearing up, so growth is judged without it. */
static struct process_memory open_process(const struct process_steps *steps)
{
    return (struct process_memory){g_ptr_array_new(), steps,
                                   .last_judged_step = steps ? steps_whole_count(steps) - 2 : 0};
}

static void close_process(const struct memory_pass *pass, struct process_memory *process,
                          GPtrArray *usages)
{
    end_steps_before(process, INT64_MAX);
    g_ptr_array_sort(process->allocators, compare_allocators);
    for (guint i = 0; i < process->allocators->len; i++) {
        struct allocator *allocator = process->allocators->pdata[i];

        if (allocator->usage.of_framework && allocator->usage.device >= 0)
            find_leaks(pass, allocator, process->last_judged_step);
        close_allocator(pass, allocator);
        if (allocator->is_selected)
            g_ptr_array_add(usages, &allocator->usage);
        else
            free_usage(&allocator->usage);
    }
    g_ptr_array_unref(process->allocators);
}

static bool is_meaningful(const struct memory_row *row)
{
    return row->bytes ? row->bytes != INT64_MIN : row->refused_bytes > 0 && row->device >= 0;
}

static void follow_process(const struct process *process, void *data)
{
    struct memory_pass pass = *(const struct memory_pass *)data;
    struct process_memory own =
        open_process(pass.steps ? &pass.steps->by_process[process->index] : NULL);
    struct query query = {
        .context = MEMORY_EVENTS, .context_from_origin = true, .process = process};
    g_autoptr(Cursor) cursor = cursor_open(pass.run, &query);

    for (const struct item *item; (item = cursor_next(cursor));) {
        end_steps_before(&own, item->time);
        if (is_meaningful(item->memory))
            enter(&pass, allocator_for(own.allocators, item), item);
    }
    close_process(&pass, &own, pass.usages[process->index] = g_ptr_array_new());
}

GPtrArray *memory_usage_by_allocator(struct run *run, const struct steps *steps, size_t slices)
{
    g_autofree GPtrArray **by_process = g_new(GPtrArray *, run->processes->len);
    struct memory_pass pass = {
        run,
        steps,
        .is_generation = steps && steps->loop && steps->loop->kind == LOOP_GENERATION,
        .slice_ns = MAX(run->end - run->start, 0) / (int64_t)MAX(slices, 1) + 1,
        .live_limit = MAX_LIVE / CLAMP(run_main_process_count(run), 1, MAX_WORKERS),
        .usages = by_process,
    };
    GPtrArray *usages = g_ptr_array_new_with_free_func(free_usage);

    run_each_process(run, follow_process, &pass);
    for (guint i = 0; i < run->processes->len; i++)
        g_ptr_array_extend_and_steal(usages, by_process[i]);
    return usages;
}

bool memory_usage_backs_tensors(const GPtrArray *usages, const struct memory_usage *usage)
{
    for (guint i = 0; !usage->of_framework && usage->device >= 0 && i < usages->len; i++) {
        const struct memory_usage *other = usages->pdata[i];
        if (other->of_framework && other->process == usage->process &&
            other->device == usage->device)
            return true;
    }
    return false;
}
