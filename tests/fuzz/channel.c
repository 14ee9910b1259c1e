/* The collector, on a channel in ordinary memory that a broken program writes. Whatever it is sent,
 * the trace that it leaves must be sound.
 *
 * An input is a series of steps, each a byte: `enum step` in its low bits and a lane above them.
 * The collector starts at the first step that is not a scribble. The clock moves only when told to.
 */
#include <string.h>
#include <sys/mman.h>

#include "collector.h"
#include "fuzz.h"

enum step {
    SEND,             /* a kind, a slot, a time from now, and the rest of the record as a field */
    SEND_RAW,         /* a field, committed as it is */
    OPEN_CALL,        /* a field: the call in progress, after its header */
    SCRIBBLE_CHANNEL, /* an offset and a field */
    SCRIBBLE_LANE,
    PASS, /* how many microseconds go by first */
    EXIT,
    REPEAT, /* sends the lane's last record again, a number of times */
    STEPS
};

enum {
    LANES = 4,
    MAX_REPEATS = 1 << 14
};

#define BOOT_TO_START (1000 * SECONDS)
#define EPOCH_TO_BOOT (1700000000 * SECONDS)

struct program {
    struct channel *channel;
    struct collector *collector;
    struct ring_writer writers[LANES];
    struct record *last[LANES];
    const char *directory;
};

static int64_t now;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    int64_t ns = now + (clock == CLOCK_REALTIME ? EPOCH_TO_BOOT : 0);

    *time = (struct timespec){ns / SECONDS, ns % SECONDS};
    return 0;
}

/* An input must not choose files of this machine to open. */
int __wrap_binary_open_file(const char *path);
int __wrap_binary_open_file(const char *path)
{
    (void)path;
    return -1;
}

static void copy_field(void *area, size_t size, size_t offset, struct tape field)
{
    memcpy((char *)area + offset, field.at, MIN((size_t)(field.end - field.at), size - offset));
}

static void scribble(void *area, size_t size, struct tape *tape)
{
    size_t offset = tape_varint(tape) % size;
    copy_field(area, size, offset, tape_field(tape));
}

/* `header` is NULL if the field has one of its own. */
static struct record *send(struct ring_writer *writer, struct record *header, struct tape field)
{
    size_t offset = header ? sizeof *header : 0;
    uint32_t size = ring_align(offset + (field.end - field.at));
    struct record *record = size ? ring_reserve(writer, size, 0) : NULL;

    if (!record)
        return NULL;
    if (header) {
        header->size = size;
        *record = *header;
    }
    copy_field(record, size, offset, field);
    ring_commit(writer, size);
    return header ? record : NULL;
}

static struct record *send_described(struct ring_writer *writer, struct tape *tape)
{
    struct record header = {.kind = tape_byte(tape) % RECORD_KINDS};

    header.slot = tape_varint(tape);
    header.time = (uint64_t)now + tape_svarint(tape);
    return send(writer, &header, tape_field(tape));
}

static void repeat(struct ring_writer *writer, const struct record *last, uint64_t times)
{
    g_autofree struct record *copy = last ? g_memdup2(last, last->size) : NULL;

    for (; copy && times; times--)
        send(writer, copy,
             (struct tape){(const uint8_t *)(copy + 1), (const uint8_t *)copy + copy->size});
}

static void start_collector(struct program *program)
{
    struct options *options = &program->channel->process.options;

    g_strlcpy(options->output, program->directory, sizeof options->output);
    g_strlcpy(options->run_id, "fuzz", sizeof options->run_id);
    *options->debug_dirs = '\0';
    program->channel->ticks_are_raw = false;
    program->collector = collector_new(program->channel, channel_size(LANES), NULL);
    g_assert_nonnull(program->collector);
}

static void drain(struct program *program, int64_t elapsed)
{
    now += elapsed;
    while (collector_pass(program->collector) == PASS_BEHIND)
        ;
}

static void take_step(struct program *program, enum step step, unsigned index, struct tape *tape)
{
    struct lane *lane = channel_lane(program->channel, index);
    struct ring_writer *writer = &program->writers[index];
    struct record *last = g_steal_pointer(&program->last[index]);

    if (!program->collector && step != SCRIBBLE_CHANNEL)
        start_collector(program);
    writer->ring = &lane->ring;
    switch (step) {
    case SEND:
        program->last[index] = send_described(writer, tape);
        return;
    case SEND_RAW:
        send(writer, NULL, tape_field(tape));
        return;
    case OPEN_CALL:
        lane->call_version++;
        return copy_field(&lane->call, sizeof lane->call, sizeof(struct record), tape_field(tape));
    case SCRIBBLE_CHANNEL:
        return scribble(program->channel, sizeof *program->channel, tape);
    case SCRIBBLE_LANE:
        return scribble(lane, offsetof(struct lane, ring.bytes), tape);
    case PASS:
        return drain(program, (int64_t)(tape_varint(tape) & UINT32_MAX) * 1000);
    case EXIT:
        program->channel->exiting = true;
        return g_free(collector_finish(program->collector, ENDING_EXIT));
    default:
        return repeat(writer, last, tape_varint(tape) % MAX_REPEATS);
    }
}

static void finish(struct program *program)
{
    drain(program, MILLISECONDS);
    drain(program, MILLISECONDS);
    g_free(collector_finish(program->collector, ENDING_ABRUPT));
    g_assert_null(collector_failure(program->collector));
    collector_free(program->collector);

    g_autoptr(GDir) listing = g_dir_open(program->directory, 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(program->directory, name, NULL);
        require_sound_trace(path);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tape tape = {data, data + size};
    struct program program = {.directory = scratch_begin()};

    now = BOOT_TO_START;
    program.channel =
        mmap(NULL, channel_size(LANES), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    g_assert_true(program.channel != MAP_FAILED);
    program.channel->lanes_used = LANES;
    program.channel->process = (struct process_info){
        .lane_capacity = LANES,
        .start = now,
        .run_wall_start = now + EPOCH_TO_BOOT,
        .options.trace = TRACE_CALLS | TRACE_GPU | TRACE_NVTX,
    };
    while (tape_has_more(&tape)) {
        uint8_t byte = tape_byte(&tape);
        take_step(&program, byte % STEPS, byte / STEPS % LANES, &tape);
    }
    if (program.collector)
        finish(&program);
    munmap(program.channel, channel_size(LANES));
    return 0;
}
