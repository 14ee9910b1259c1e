/* The simulator's own account of what ran, for tests to hold a trace against. */
#include "driver.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    MIN_PENDING = 4096,
    ALL_DEVICES = MAX_DEVICES
};

struct call_tally {
    char *_Atomic symbol;
    _Atomic uint64_t count, failed;
};

/* By [nested][runtime][callback id]. */
typedef struct call_tally call_tallies[2][2][MAX_CALLBACK_ID];

struct tally {
    uint64_t count, bytes, ns;
};

struct interval {
    uint64_t start, end;
    uint32_t device;
};

/* The union of intervals that are added in order of their starts. */
struct coverage {
    uint64_t first, last, busy;
};

struct sim_record_counts record_counts;

static char *directory;
static atomic_bool exiting;

static struct ledger {
    call_tallies calls;
    GPtrArray *functions;
    struct tally kernels, copies, memsets;
    uint64_t unfinished;
    GArray *pending; /* intervals that a later submission could still start before */
    guint pending_limit;
    struct coverage coverage[MAX_DEVICES + 1];
} * ledger;

void ledger_open(void)
{
    const char *setting = getenv("CUDA_SIM_LEDGER");
    if (!directory && setting)
        directory = g_canonicalize_filename(setting, NULL);
    /* A child leaks its parent's, which another thread may have been changing. */
    ledger = directory ? g_new0(struct ledger, 1) : NULL;
    record_counts = (struct sim_record_counts){0};
}

static const char *plain_name(const char *symbol, size_t *length)
{
    symbol += strspn(symbol, "_");
    *length = strcspn(symbol, "_");
    return symbol;
}

bool call_is_named(const char *symbol, const char *name)
{
    size_t length = 0;
    symbol = plain_name(symbol, &length);
    return strncmp(symbol, name, length) == 0 && !name[length];
}

static void cover(struct coverage *coverage, const struct interval *interval)
{
    if (!coverage->first)
        coverage->first = interval->start;
    if (interval->end > coverage->last) {
        coverage->busy += interval->end - MAX(interval->start, coverage->last);
        coverage->last = interval->end;
    }
}

static gint compare_starts(gconstpointer left, gconstpointer right)
{
    const struct interval *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Adds the pending intervals that start by `time`, and returns how many they were. */
static guint cover_pending(struct coverage *coverage, uint64_t time)
{
    guint count = 0;
    if (!ledger->pending)
        return 0;
    g_array_sort(ledger->pending, compare_starts);
    for (; count < ledger->pending->len; count++) {
        const struct interval *interval = &g_array_index(ledger->pending, struct interval, count);
        if (interval->start > time)
            break;
        cover(&coverage[interval->device], interval);
        cover(&coverage[ALL_DEVICES], interval);
    }
    return count;
}

void ledger_settle(uint64_t now)
{
    if (!ledger || !ledger->pending || ledger->pending->len < ledger->pending_limit)
        return;
    g_array_remove_range(ledger->pending, 0, cover_pending(ledger->coverage, now));
    ledger->pending_limit = MAX(MIN_PENDING, 2 * ledger->pending->len);
}

void ledger_count_work(const struct work *work)
{
    const struct sim_operation *operation = &work->operation;
    if (!ledger)
        return;
    if (operation->end == NEVER) {
        ledger->unfinished++;
        return;
    }
    if (!ledger->pending) {
        ledger->pending = g_array_new(false, false, sizeof(struct interval));
        ledger->functions = g_ptr_array_new();
    }

    uint64_t ns = operation->end - operation->start;
    struct tally *tally = &ledger->kernels;
    if (work->function) {
        if (!work->function->ledger_count++)
            g_ptr_array_add(ledger->functions, work->function);
        work->function->ledger_ns += ns;
    } else {
        tally = operation->kind == CUPTI_ACTIVITY_KIND_MEMSET ? &ledger->memsets : &ledger->copies;
        tally->bytes += operation->transfer.bytes;
    }
    tally->count++;
    tally->ns += ns;
    struct interval interval = {operation->start, operation->end, operation->device};
    g_array_append_val(ledger->pending, interval);
}

static void put_number(GString *json, const char *key, uint64_t value)
{
    g_string_append_printf(json, "\"%s\": %" PRIu64 ", ", key, value);
}

static void put_name(GString *json, const char *name, gssize length)
{
    g_autofree char *text = g_utf8_make_valid(name, length);
    g_string_append(json, "\n  {\"name\": \"");
    for (const char *c = text; *c; c++) {
        if (g_ascii_iscntrl(*c) || *c == '"' || *c == '\\')
            g_string_append_printf(json, "\\u%04x", *c);
        else
            g_string_append_c(json, *c);
    }
    g_string_append(json, "\", ");
}

/* Ends an object or a list, whose last member needs no comma. */
static void put_end(GString *json, const char *bracket)
{
    if (g_str_has_suffix(json->str + json->len - 2, ", "))
        g_string_truncate(json, json->len - 2);
    g_string_append(json, bracket);
}

/* One row for each form of a call, so a name may come more than once. */
static void put_calls(GString *json, const char *key, bool nested)
{
    g_string_append_printf(json, "\n \"%s\": [", key);
    for (int i = 0; i < 2 * MAX_CALLBACK_ID; i++) {
        const struct call_tally *tally = &ledger->calls[nested][i % 2][i / 2];
        if (!tally->count)
            continue;
        size_t length = 0;
        const char *name = plain_name(tally->symbol, &length);
        put_name(json, name, (gssize)length);
        g_string_append_printf(json, "\"symbol\": \"%s\", ", tally->symbol);
        put_number(json, "count", tally->count);
        put_number(json, "failed_count", tally->failed);
        put_end(json, "}, ");
    }
    put_end(json, "], ");
}

static void put_kernels(GString *json)
{
    g_string_append(json, "\n \"kernels\": [");
    for (guint i = 0; ledger->functions && i < ledger->functions->len; i++) {
        CUfunction function = ledger->functions->pdata[i];
        put_name(json, function->name, -1);
        put_number(json, "count", function->ledger_count);
        put_number(json, "total_ns", function->ledger_ns);
        put_end(json, "}, ");
    }
    put_end(json, "], ");
}

static void put_coverage(GString *json, const struct coverage *coverage)
{
    put_number(json, "gpu_span_ns", coverage->last - coverage->first);
    put_number(json, "gpu_busy_ns", coverage->busy);
    put_end(json, "}, ");
}

static void put_totals(GString *json)
{
    struct coverage coverage[G_N_ELEMENTS(ledger->coverage)];
    memcpy(coverage, ledger->coverage, sizeof coverage);
    cover_pending(coverage, NEVER);

    g_string_append(json, "\n \"totals\": {");
    put_number(json, "kernel_count", ledger->kernels.count);
    put_number(json, "kernel_total_ns", ledger->kernels.ns);
    put_number(json, "memcpy_count", ledger->copies.count);
    put_number(json, "memcpy_bytes", ledger->copies.bytes);
    put_number(json, "memcpy_total_ns", ledger->copies.ns);
    put_number(json, "memset_count", ledger->memsets.count);
    put_number(json, "memset_bytes", ledger->memsets.bytes);
    put_number(json, "memset_total_ns", ledger->memsets.ns);
    put_number(json, "unfinished_count", ledger->unfinished);
    put_coverage(json, &coverage[ALL_DEVICES]);

    g_string_append(json, "\n \"devices\": [");
    for (int device = 0; device < MAX_DEVICES; device++) {
        if (coverage[device].busy) {
            g_string_append_printf(json, "{\"id\": %d, ", device);
            put_coverage(json, &coverage[device]);
        }
    }
    put_end(json, "], ");
}

static void put_records(GString *json)
{
    g_string_append(json, "\n \"records\": {");
    put_number(json, "emitted", record_counts.emitted);
    put_number(json, "dropped", record_counts.dropped);
    put_number(json, "stolen", record_counts.stolen);
    put_number(json, "delivered", record_counts.delivered);
    put_number(json, "untimed", record_counts.untimed);
    put_number(json, "timed_ns", record_counts.timed_ns);
    put_end(json, "}, ");
}

/* Exported for programs that will not reach their exit handlers. */
EXPORT void cuSimulatedWriteLedger(void)
{
    if (!ledger)
        return;
    LOCK_MACHINE();
    g_autoptr(GString) json = g_string_new("{");
    put_number(json, "pid", getpid());
    put_totals(json);
    put_records(json);
    put_kernels(json);
    put_calls(json, "calls", false);
    put_calls(json, "nested_calls", true);
    put_end(json, "}\n");

    g_autoptr(GError) error = NULL;
    g_autofree char *path = g_strdup_printf("%s/%d.json", directory, getpid());
    g_mkdir_with_parents(directory, 0777);
    if (!g_file_set_contents_full(path, json->str, (gssize)json->len,
                                  G_FILE_SET_CONTENTS_CONSISTENT, 0666, &error))
        fprintf(stderr, "CUDA simulator: no ledger: %s\n", error->message);
}

void ledger_count_call(const struct sim_call *call)
{
    if (!ledger)
        return;
    bool runtime = call->domain == CUPTI_CB_DOMAIN_RUNTIME_API;
    struct call_tally *tally = &ledger->calls[call->outer != NULL][runtime][call->id];
    if (!tally->symbol) {
        LOCK_MACHINE();
        if (!tally->symbol)
            tally->symbol = g_strdup(call->name); /* the runtime's module may be unloaded */
    }
    tally->count++;
    if (call->result && call->result != CUDA_ERROR_NOT_READY)
        tally->failed++;

    /* Later destructors still make calls. */
    if (exiting && !call->outer)
        cuSimulatedWriteLedger();
}

__attribute__((destructor)) static void write_at_exit(void)
{
    exiting = true;
    cuSimulatedWriteLedger();
}
