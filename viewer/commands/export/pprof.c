/* The Profile message of pprof's profile.proto. A sample is a flame graph's stack. */
#include <inttypes.h>

#include "base/order.h"
#include "base/stats.h"
#include "base/tally.h"
#include "commands/export/export.h"
#include "commands/export/protobuf.h"
#include "commands/export/stacks.h"
#include "run/events.h"

/* Field numbers, each named for its message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    ANY_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

enum value {
    GPU_TIME,
    GPU_COUNT,
    CALL_TIME,
    CALL_COUNT,
    VALUES
};

static const char *const value_types[VALUES][2] = {
    [GPU_TIME] = {"gpu_time", "nanoseconds"},
    [GPU_COUNT] = {"gpu_operations", "count"},
    [CALL_TIME] = {"call_time", "nanoseconds"},
    [CALL_COUNT] = {"calls", "count"},
};

/* The parts of a sample's key. Ids take 32 bits, so two share a part. */
enum {
    KEY_SITES, /* the capture site, then the site */
    KEY_CALL,  /* the kernel, then the call */
    KEY_WORK,  /* the name of GPU work, or NULL for the call itself */
    KEY_PROCESS,
    MAX_SAMPLES = 500000,
    THE_MAPPING = 1,
};

struct pprof_profile {
    struct run *run;
    struct tally *samples;
    struct stacks *stacks; /* its strings and frames are the profile's */
    GString *out;
    FILE *stream;
};

static int64_t *values_of(struct pprof_profile *profile, const struct batch *batch, int64_t sites,
                          int64_t call, const char *work)
{
    return tally_at(profile->samples, batch->worker,
                    TALLY_KEY(sites, call, work, batch->process->index));
}

static void count_row(struct pprof_profile *profile, const struct batch *batch, size_t i)
{
    if (batch->table == TABLE_CALL) {
        const struct call_row *call = &batch->call[i];
        int64_t *values =
            values_of(profile, batch, call->site, call->kernel << 32 | call->name, NULL);

        add_saturating(&values[CALL_TIME], call->duration);
        values[CALL_COUNT]++;
    } else if (batch->table == TABLE_POLL) {
        values_of(profile, batch, 0, batch->poll[i].name, NULL)[CALL_COUNT] +=
            poll_call_count(&batch->poll[i]);
    } else {
        const struct gpu_row *work = &batch->gpu[i];
        int64_t *values = values_of(profile, batch, work->capture_site << 32 | work->site,
                                    work->name << 32 | work->launch_call,
                                    names_gpu_work(profile->run->names, work));

        add_saturating(&values[GPU_TIME], work->duration);
        values[GPU_COUNT]++;
    }
}

static void count_batch(const struct batch *batch, void *profile)
{
    for (size_t i = 0; i < batch->count; i++)
        count_row(profile, batch, i);
}

static void put_string(struct pprof_profile *profile, unsigned field, const char *text)
{
    proto_int(profile->out, field, catalog_string(profile->stacks->catalog, text, -1));
}

/* Fields may come in any order, so each can leave as soon as it is whole. */
static void flush(struct pprof_profile *profile)
{
    fwrite(profile->out->str, 1, profile->out->len, profile->stream);
    g_string_truncate(profile->out, 0);
}

static stack_id stack_of(struct pprof_profile *profile, const struct tally_key *key)
{
    if (!key)
        return stacks_push(profile->stacks, 0, CATALOG_OTHER);

    int64_t sites = key->part[KEY_SITES].number;
    string_id call = (uint32_t)key->part[KEY_CALL].number;
    string_id kernel = key->part[KEY_CALL].number >> 32;
    struct launch_place place = {(uint32_t)sites, sites >> 32,
                                 kernel ? names_demangled(profile->run->names, kernel) : NULL};
    stack_id stack = stacks_push(profile->stacks, stacks_whole(profile->stacks, &place),
                                 call ? run_text(profile->run, call) : "[unknown launch]");
    const char *work = key->part[KEY_WORK].text;

    return work ? stacks_push(profile->stacks, stack, work) : stack;
}

static void put_label(struct pprof_profile *profile, const char *name, int64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    size_t label = proto_begin(profile->out, SAMPLE_LABEL);

    put_string(profile, LABEL_KEY, name);
    put_string(profile, LABEL_TEXT, text);
    proto_end(profile->out, label);
}

static void put_sample(struct pprof_profile *profile, const struct tally_key *key,
                       const int64_t *values)
{
    const struct catalog *catalog = profile->stacks->catalog;
    GString *out = profile->out;
    size_t sample = proto_begin(out, PROFILE_SAMPLE), list = proto_begin(out, SAMPLE_LOCATIONS);

    for (stack_id stack = stack_of(profile, key); stack;
         stack = catalog_stack(catalog, stack)->caller)
        if (catalog_stack(catalog, stack)->frame)
            proto_varint(out, catalog_stack(catalog, stack)->frame);
    proto_end(out, list);
    list = proto_begin(out, SAMPLE_VALUES);
    for (enum value value = 0; value < VALUES; value++)
        proto_varint(out, values[value]);
    proto_end(out, list);
    if (key) {
        const struct process *process = run_process(profile->run, key->part[KEY_PROCESS].number);

        put_label(profile, "pid", process->row.pid);
        if (process->row.rank >= 0)
            put_label(profile, "rank", process->row.rank);
    }
    proto_end(out, sample);
    flush(profile);
}

static void put_frame(struct pprof_profile *profile, frame_id id)
{
    const struct frame_row *frame = catalog_frame(profile->stacks->catalog, id);
    GString *out = profile->out;
    size_t message = proto_begin(out, PROFILE_FUNCTION);

    proto_int(out, ANY_ID, id);
    proto_int(out, FUNCTION_NAME, frame->function);
    proto_int(out, FUNCTION_FILE, frame->file);
    proto_end(out, message);

    message = proto_begin(out, PROFILE_LOCATION);
    proto_int(out, ANY_ID, id);
    proto_int(out, LOCATION_MAPPING, THE_MAPPING);
    size_t line = proto_begin(out, LOCATION_LINE);
    proto_int(out, LINE_FUNCTION, id);
    proto_int(out, LINE_NUMBER, frame->line);
    proto_end(out, line);
    proto_end(out, message);
    flush(profile);
}

static void put_type(struct pprof_profile *profile, unsigned field, enum value value)
{
    size_t type = proto_begin(profile->out, field);

    put_string(profile, TYPE_NAME, value_types[value][0]);
    put_string(profile, TYPE_UNIT, value_types[value][1]);
    proto_end(profile->out, type);
}

static void put_header(struct pprof_profile *profile)
{
    struct run *run = profile->run;
    g_auto(GStrv) warnings = run_warnings(run);
    GString *out = profile->out;

    for (enum value value = 0; value < VALUES; value++)
        put_type(profile, PROFILE_SAMPLE_TYPE, value);
    put_string(profile, PROFILE_DEFAULT_TYPE,
               value_types[run->has_gpu_rows ? GPU_TIME : CALL_TIME][0]);
    put_type(profile, PROFILE_PERIOD_TYPE, GPU_TIME);
    proto_int(out, PROFILE_PERIOD, 1);
    proto_int(out, PROFILE_TIME, run->origin + run->start);
    proto_int(out, PROFILE_DURATION, MAX(run->end - run->start, 0));
    for (char **warning = warnings; *warning; warning++)
        put_string(profile, PROFILE_COMMENT, *warning);

    /* Saying that it has names keeps pprof from looking for the binary. */
    size_t mapping = proto_begin(out, PROFILE_MAPPING);
    proto_int(out, ANY_ID, THE_MAPPING);
    put_string(profile, MAPPING_FILE, run_text(run, run_process(run, 0)->row.command));
    proto_int(out, MAPPING_HAS_FUNCTIONS, true);
    proto_end(out, mapping);
}

static int compare_samples(const void *left, const void *right, void *samples)
{
    const struct tally_key *a = tally_key(samples, *(const size_t *)left);
    const struct tally_key *b = tally_key(samples, *(const size_t *)right);

    if (!a || !b)
        return !a - !b;
    return compare_int64(a->part[KEY_PROCESS].number, b->part[KEY_PROCESS].number)
           ?: compare_int64(a->part[KEY_SITES].number, b->part[KEY_SITES].number)
           ?: compare_int64(a->part[KEY_CALL].number, b->part[KEY_CALL].number)
           ?: g_strcmp0(a->part[KEY_WORK].text, b->part[KEY_WORK].text);
}

/* Sorted, or the file would depend on which worker read which block. */
static void put_samples(struct pprof_profile *profile, size_t count)
{
    g_autofree size_t *rows = g_new(size_t, count);

    for (size_t i = 0; i < count; i++)
        rows[i] = i;
    g_qsort_with_data(rows, (int)count, sizeof *rows, compare_samples, profile->samples);
    for (size_t i = 0; i < count; i++)
        put_sample(profile, tally_key(profile->samples, rows[i]),
                   tally_value(profile->samples, rows[i]));
}

bool export_pprof(const struct export_job *job, G_GNUC_UNUSED GError **error)
{
    static const struct tally_type sums = {.size = VALUES * sizeof(int64_t)};
    struct run *run = job->run;
    g_autoptr(Tally) samples = tally_new(&sums, MAX_SAMPLES, run->workers);
    g_autoptr(Stacks) stacks = stacks_new(run, job->attribution);
    g_autoptr(GString) out = g_string_new(NULL);
    struct pprof_profile profile = {run, samples, stacks, out, job->sink->stream};

    run_scan(run, &(struct query){.events = CALL_EVENTS | GPU_EVENTS | POLL_EVENTS}, count_batch,
             &profile);
    size_t count = tally_finish(samples);
    if (count && !tally_key(samples, count - 1))
        run_warn(run, "past %d distinct stacks, the rest are counted as " CATALOG_OTHER,
                 MAX_SAMPLES);

    put_header(&profile);
    put_samples(&profile, count);
    for (frame_id id = 1; id < (frame_id)catalog_size(stacks->catalog, TABLE_FRAME); id++)
        put_frame(&profile, id);
    for (string_id id = 0; id < (string_id)catalog_size(stacks->catalog, TABLE_STRING); id++) {
        proto_text(out, PROFILE_STRING, catalog_text(stacks->catalog, id));
        flush(&profile);
    }
    return true;
}
