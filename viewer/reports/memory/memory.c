#include "reports/memory/memory.h"

#include <stdlib.h>

#include "base/order.h"
#include "base/stats.h"
#include "run/events.h"
#include "tracefile/wide_hash.h"

enum {
    MAX_LIVE = 1 << 20 /* allocations followed at once, in the whole run */
};

struct holder {
    struct memory_holder public; /* its `at_end` is what is live now */
    int64_t peak_number;         /* of the peak that `at_peak` describes */
};

struct allocation {
    int64_t key; /* its address, or without one its size */
    int64_t bytes;
    struct holder *holder;
    struct allocation *older; /* of the same size, where there are no addresses */
};

/* The points of the slice of time that is being filled. */
struct slice {
    bool is_open;
    struct memory_point lowest, highest, last;
};

struct ledger {
    struct memory_account account;
    GHashTable *live, *holders;
    struct memory_point now;
    bool has_totals, has_begun, is_selected;
    int64_t unseen_bytes; /* released, but never seen allocated */
    int64_t peak_number;
    struct slice slice;
};

struct books {
    GPtrArray *ledgers;
    const struct process_steps *steps;
    size_t next_step;
};

struct audit {
    struct run *run;
    int64_t slice_ns;
    size_t live_count;
    struct books *by_process;
};

static void close_slice(struct ledger *ledger)
{
    const struct slice *slice = &ledger->slice;
    bool rose = slice->lowest.time <= slice->highest.time;
    struct memory_point points[] = {rose ? slice->lowest : slice->highest,
                                    rose ? slice->highest : slice->lowest, slice->last};

    for (size_t i = 0; slice->is_open && i < G_N_ELEMENTS(points); i++)
        if (i == 0 || points[i].time != points[i - 1].time ||
            points[i].allocated != points[i - 1].allocated)
            g_array_append_val(ledger->account.series, points[i]);
    ledger->slice.is_open = false;
}

static void plot(const struct audit *audit, struct ledger *ledger)
{
    struct slice *slice = &ledger->slice;
    struct memory_point now = ledger->now;
    int64_t start = audit->run->start;

    if ((now.time - start) / audit->slice_ns != (slice->last.time - start) / audit->slice_ns)
        close_slice(ledger);
    if (!slice->is_open || now.allocated < slice->lowest.allocated)
        slice->lowest = now;
    if (!slice->is_open || now.allocated > slice->highest.allocated)
        slice->highest = now;
    slice->last = now;
    slice->is_open = true;
}

/* Lets the present level count. */
static void observe(const struct audit *audit, struct ledger *ledger)
{
    struct memory_account *account = &ledger->account;

    if (!ledger->is_selected)
        account->start = ledger->now;
    if (!ledger->is_selected || ledger->now.allocated > account->peak.allocated) {
        account->peak = ledger->now;
        ledger->peak_number++;
    }
    ledger->is_selected = true;
    account->peak_reserved = MAX(account->peak_reserved, ledger->now.reserved);
    plot(audit, ledger);
}

/* Whether the filters would pass an event of this ledger that belongs to no thread. */
static bool selects_moment(const struct audit *audit, const struct ledger *ledger, int64_t time)
{
    struct memory_row probe = {.start = time, .device = ledger->account.device};

    return run_selects(audit->run, ledger->account.process, TABLE_MEMORY, &probe);
}

static void begin_period(const struct audit *audit, struct ledger *ledger)
{
    if (ledger->has_begun)
        return;
    ledger->has_begun = true;
    ledger->now.time = MAX(ledger->now.time, audit->run->start);
    if (selects_moment(audit, ledger, audit->run->start))
        observe(audit, ledger);
}

/* A holder notes its share of a peak only when it next changes, so a new peak costs nothing. */
static void settle(const struct ledger *ledger, struct holder *holder)
{
    if (holder->peak_number != ledger->peak_number)
        holder->public.at_peak = holder->public.at_end;
    holder->peak_number = ledger->peak_number;
}

static void hold(struct audit *audit, struct ledger *ledger, const struct allocation *allocation,
                 int64_t sign)
{
    struct memory_holder *holder = &allocation->holder->public;

    settle(ledger, allocation->holder);
    holder->at_end.count += sign;
    holder->release_count += sign < 0;
    add_saturating(&holder->at_end.bytes, sign * allocation->bytes);
    audit->live_count += sign;
}

static struct holder *holder_at(struct ledger *ledger, site_id site)
{
    struct holder *holder = g_hash_table_lookup(ledger->holders, &site);

    if (!holder) {
        holder = g_new0(struct holder, 1);
        holder->public.site = site;
        g_hash_table_add(ledger->holders, holder);
    }
    return holder;
}

/* Returns how many bytes it held, or 0 if nothing is known under `key`. */
static int64_t forget(struct audit *audit, struct ledger *ledger, int64_t key)
{
    g_autofree struct allocation *allocation = g_hash_table_lookup(ledger->live, &key);

    if (!allocation)
        return 0;
    if (allocation->older)
        g_hash_table_add(ledger->live, allocation->older);
    else
        g_hash_table_remove(ledger->live, &key);
    hold(audit, ledger, allocation, -1);
    return allocation->bytes;
}

static void allocate(struct audit *audit, struct ledger *ledger, const struct memory_row *row)
{
    int64_t key = row->address ? row->address : -row->bytes;

    /* An address that is handed out again was released, whether or not the trace says so. */
    if (row->address)
        add_saturating(&ledger->now.allocated, -forget(audit, ledger, key));
    add_saturating(&ledger->now.allocated, row->bytes);
    if (audit->live_count >= MAX_LIVE) {
        run_warn(audit->run,
                 "over %d allocations were live at once; the rest count as allocated unseen",
                 MAX_LIVE);
        return;
    }

    struct allocation *allocation = g_new(struct allocation, 1);
    *allocation = (struct allocation){key, row->bytes, holder_at(ledger, row->site),
                                      g_hash_table_lookup(ledger->live, &key)};
    g_hash_table_add(ledger->live, allocation);
    hold(audit, ledger, allocation, 1);
}

static void release(struct audit *audit, struct ledger *ledger, const struct memory_row *row)
{
    int64_t known = forget(audit, ledger, row->address ? row->address : row->bytes);

    add_saturating(&ledger->now.allocated, known ? -known : row->bytes);
    if (!known && !ledger->has_totals)
        add_saturating(&ledger->unseen_bytes, -row->bytes);
}

static struct ledger *ledger_for(struct audit *audit, const struct item *item)
{
    const struct memory_row *row = item->memory;
    GPtrArray *ledgers = audit->by_process[item->process->index].ledgers;
    bool of_framework = row->flags & MEMORY_FRAMEWORK;
    struct ledger *ledger;

    for (guint i = 0; i < ledgers->len; i++) {
        ledger = ledgers->pdata[i];
        if (ledger->account.device == row->device && ledger->account.of_framework == of_framework)
            return ledger;
    }
    ledger = g_new(struct ledger, 1);
    *ledger = (struct ledger){
        .account = {item->process, row->device, of_framework, .peak_reserved = -1,
                    .series = g_array_new(FALSE, FALSE, sizeof(struct memory_point)),
                    .holders = g_array_new(FALSE, FALSE, sizeof(struct memory_holder))},
        .live = g_hash_table_new(wide_hash_at, g_int64_equal),
        .holders = g_hash_table_new_full(wide_hash_at, g_int64_equal, g_free, NULL),
        .now.reserved = -1,
        .has_totals = row->flags & MEMORY_HAS_TOTALS,
    };
    if (ledger->has_totals) {
        ledger->now.allocated = MAX(row->total_allocated, 0);
        add_saturating(&ledger->now.allocated, -MIN(row->bytes, ledger->now.allocated));
    }
    g_ptr_array_add(ledgers, ledger);
    return ledger;
}

static bool is_known(const struct ledger *ledger, const struct memory_row *row)
{
    const struct allocation *allocation = g_hash_table_lookup(ledger->live, &row->address);

    return allocation && allocation->bytes == row->bytes;
}

static void enter(struct audit *audit, const struct item *item)
{
    const struct memory_row *row = item->memory;
    struct ledger *ledger = ledger_for(audit, item);
    bool is_restated = row->flags & MEMORY_RESTATED;

    if (is_restated && is_known(ledger, row))
        return;
    /* What is restated before anything happens is the level that the recording starts from. */
    bool is_inherited = is_restated && !ledger->has_begun;
    if (row->start >= audit->run->start && !is_inherited)
        begin_period(audit, ledger);
    if (row->bytes > 0)
        allocate(audit, ledger, row);
    else
        release(audit, ledger, row);
    ledger->account.matched_by_size |= !row->address;
    ledger->now.time = row->start;
    if (row->flags & MEMORY_HAS_TOTALS) {
        ledger->now.allocated = MAX(row->total_allocated, 0);
        /* PyTorch's host allocator caches nothing, and says that it reserves 0. */
        ledger->now.reserved = row->total_reserved > 0 ? row->total_reserved : -1;
    }
    if (is_inherited || !run_selects(audit->run, item->process, TABLE_MEMORY, row))
        return;
    ledger->account.allocation_count += row->bytes > 0 && !is_restated;
    ledger->account.release_count += row->bytes < 0;
    observe(audit, ledger);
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

static void end_steps_before(struct books *books, int64_t time)
{
    for (; books->next_step < books->steps->steps->len; books->next_step++) {
        const struct step *step = step_at(books->steps, books->next_step);

        if (time < step->start + step->host_ns)
            return;
        for (guint i = 0; step->kind != STEP_PARTIAL && i < books->ledgers->len; i++) {
            struct ledger *ledger = books->ledgers->pdata[i];
            note_step_end(&ledger->account.steps, ledger->now.allocated);
        }
    }
}

/* What was released unseen had been there from the start. */
static void lift(struct memory_account *account, int64_t bytes)
{
    int64_t *levels[] = {&account->start.allocated, &account->peak.allocated,
                         &account->end.allocated,   &account->steps.first,
                         &account->steps.last,      &account->steps.lowest,
                         &account->steps.highest};

    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++)
        add_saturating(levels[i], bytes);
    for (guint i = 0; i < account->series->len; i++)
        add_saturating(&g_array_index(account->series, struct memory_point, i).allocated, bytes);
}

static int compare_holders(const void *left, const void *right)
{
    const struct memory_holder *a = left, *b = right;

    return compare_int64(a->site, b->site);
}

static void free_allocations(void *key, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    for (struct allocation *allocation = key, *older; allocation; allocation = older) {
        older = allocation->older;
        g_free(allocation);
    }
}

static void close_ledger(const struct audit *audit, struct ledger *ledger)
{
    struct memory_account *account = &ledger->account;
    GHashTableIter each;
    void *holder;

    begin_period(audit, ledger);
    ledger->now.time = MAX(ledger->now.time, MIN(audit->run->end, account->process->end));
    account->end = ledger->now;
    if (selects_moment(audit, ledger, audit->run->start))
        plot(audit, ledger);
    close_slice(ledger);
    account->is_lower_bound =
        !ledger->has_totals && (ledger->unseen_bytes || account->of_framework);
    lift(account, ledger->unseen_bytes);

    g_hash_table_iter_init(&each, ledger->holders);
    while (g_hash_table_iter_next(&each, &holder, NULL)) {
        settle(ledger, holder);
        g_array_append_vals(account->holders, holder, 1);
    }
    g_array_sort(account->holders, compare_holders);
    g_hash_table_foreach(ledger->live, free_allocations, NULL);
    g_hash_table_unref(ledger->live);
    g_hash_table_unref(ledger->holders);
}

static void free_account(void *data)
{
    struct memory_account *account = data;

    g_array_unref(account->series);
    g_array_unref(account->holders);
    g_free(account);
}

/* GPUs before the host. */
static int compare_ledgers(const void *left, const void *right)
{
    const struct memory_account *a = *(void *const *)left, *b = *(void *const *)right;

    if (a->device != b->device)
        return (uint64_t)a->device < (uint64_t)b->device ? -1 : 1;
    return a->of_framework - b->of_framework;
}

static void close_books(const struct audit *audit, struct books *books, GPtrArray *accounts)
{
    end_steps_before(books, INT64_MAX);
    g_ptr_array_sort(books->ledgers, compare_ledgers);
    for (guint i = 0; i < books->ledgers->len; i++) {
        struct ledger *ledger = books->ledgers->pdata[i];

        close_ledger(audit, ledger);
        if (ledger->is_selected)
            g_ptr_array_add(accounts, &ledger->account);
        else
            free_account(&ledger->account);
    }
    g_ptr_array_unref(books->ledgers);
}

GPtrArray *memory_accounts(struct run *run, const struct steps *steps, size_t slices)
{
    guint process_count = run->processes->len;
    g_autofree struct books *by_process = g_new0(struct books, process_count);
    struct audit audit = {run, MAX(run->end - run->start, 0) / (int64_t)MAX(slices, 1) + 1,
                          .by_process = by_process};
    struct query query = {.context = MEMORY_EVENTS, .context_from_origin = true};
    GPtrArray *accounts = g_ptr_array_new_with_free_func(free_account);
    g_autoptr(Cursor) cursor = cursor_open(run, &query);

    for (guint i = 0; i < process_count; i++)
        by_process[i] = (struct books){g_ptr_array_new(), .steps = &steps->by_process[i]};
    for (const struct item *item; (item = cursor_next(cursor));) {
        end_steps_before(&by_process[item->process->index], item->time);
        if (item->memory->bytes && item->memory->bytes != INT64_MIN)
            enter(&audit, item);
    }
    for (guint i = 0; i < process_count; i++)
        close_books(&audit, &by_process[i], accounts);
    return accounts;
}
