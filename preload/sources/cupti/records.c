#include "records.h"

#include <stdlib.h>

#include "send.h"

/* CUPTI withholds a whole buffer while any kernel in it is unfinished, so they are small. */
enum {
    BUFFER_BYTES = 256 << 10
};

_Atomic uint64_t records_buffers_lent, records_buffers_returned;

/* Since CUDA 12.0 these records have only grown at the end, so the newest types read them all, as
 * long as only the oldest fields are touched. */
typedef CUpti_ActivityKernel9 kernel_activity;
typedef CUpti_ActivityMemcpy5 copy_activity;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_activity;
typedef CUpti_ActivityMemset4 set_activity;
typedef CUpti_ActivityUnifiedMemoryCounter2 migration_activity;
typedef CUpti_ActivityDevice4 device_activity;

#define COMMON_FIELDS(from)                                                                     \
    .start = (from)->start, .end = (from)->end, .graph_node = (from)->graphNodeId,              \
    .graph = (from)->graphId, .correlation = (from)->correlationId, .device = (from)->deviceId, \
    .context = (from)->contextId, .stream = (from)->streamId
#define COPY_FIELDS(from)                                                                  \
    .bytes = (from)->bytes, .copy_kind = (from)->copyKind, .source_kind = (from)->srcKind, \
    .target_kind = (from)->dstKind

static struct gpu_record from_copy(const copy_activity *copy)
{
    return (struct gpu_record){COMMON_FIELDS(copy), .kind = WORK_COPY,
                               .memory = {COPY_FIELDS(copy)}};
}

static struct gpu_record from_peer_copy(const peer_copy_activity *copy)
{
    return (struct gpu_record){COMMON_FIELDS(copy), .kind = WORK_COPY,
                               .memory = {COPY_FIELDS(copy), .source_device = copy->srcDeviceId,
                                          .target_device = copy->dstDeviceId}};
}

static struct gpu_record from_set(const set_activity *set)
{
    return (struct gpu_record){
        COMMON_FIELDS(set), .kind = WORK_SET,
        .memory = {.bytes = set->bytes, .fill_value = set->value, .target_kind = set->memoryKind}};
}

/* One buffer's way to the collector. */
struct delivery {
    struct thread *thread; /* NULL if there is none to be had */
    uint64_t time;
    uint64_t dropped;
    /* A kernel's records share one name, which can be thousands of bytes long. */
    struct text recent_names[64];
    struct gpu_record held_copy; /* if it has a kind: the next record may be its second half */
};

static const struct text *hashed(struct delivery *delivery, const char *name)
{
    struct text *recent =
        &delivery->recent_names[hash_mix((uintptr_t)name, 0) % COUNT_OF(delivery->recent_names)];

    if (recent->bytes != name)
        *recent = text_of(name);
    return recent;
}

static void send_work(struct delivery *delivery, struct gpu_record work)
{
    struct thread *thread = delivery->thread;
    struct gpu_record *record = thread ? send_reserve(thread, RECORD_GPU, sizeof *record) : NULL;

    if (!record) {
        delivery->dropped++;
        return;
    }
    send_fill(&record->header, &work, sizeof work);
    send_commit(thread, &record->header, delivery->time);
}

/* Kernels are most of the records, so theirs are built in the ring. */
static void send_kernel(struct delivery *delivery, const kernel_activity *kernel)
{
    struct thread *thread = delivery->thread;
    int name = thread ? send_text(thread, hashed(delivery, kernel->name), 0) : -1;
    struct gpu_record *record = name < 0 ? NULL : send_reserve(thread, RECORD_GPU, sizeof *record);

    if (!record) {
        delivery->dropped++;
        return;
    }
    *record =
        (struct gpu_record){{RECORD_GPU, .size = ring_align(sizeof *record)},
                            COMMON_FIELDS(kernel),
                            .kind = WORK_KERNEL,
                            .name = name,
                            .kernel = {.grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
                                       .block = {kernel->blockX, kernel->blockY, kernel->blockZ},
                                       .dynamic_shared = kernel->dynamicSharedMemory,
                                       .static_shared = kernel->staticSharedMemory,
                                       .local_per_thread = kernel->localMemoryPerThread,
                                       .registers = kernel->registersPerThread}};
    send_commit(thread, &record->header, delivery->time);
}

static void send_device(struct thread *thread, const device_activity *device)
{
    const char *name = device->name ? device->name : "";
    size_t length = strnlen(name, 256);
    struct device_record *record =
        thread && device->isCudaVisible
            ? send_reserve(thread, RECORD_DEVICE, sizeof *record + length + 1)
            : NULL;

    if (!record)
        return;
    record->memory_bytes = device->globalMemorySize;
    record->device = device->id;
    record->multiprocessors = device->numMultiprocessors;
    record->compute_major = device->computeCapabilityMajor;
    record->compute_minor = device->computeCapabilityMinor;
    memcpy(record->uuid, device->isMigEnabled ? &device->migUuid : &device->uuid,
           sizeof record->uuid);
    memcpy(record->name, name, length);
    record->name[length] = '\0';
    send_commit(thread, &record->header, 0);
}

static inline void send_held_copy(struct delivery *delivery)
{
    if (delivery->held_copy.kind)
        send_work(delivery, delivery->held_copy);
    delivery->held_copy.kind = 0;
}

/* A graph's copy within a device can come as two records, each with the full size:
 * https://github.com/pytorch/pytorch/issues/191284 */
static void deliver_copy(struct delivery *delivery, struct gpu_record copy)
{
    struct gpu_record *held = &delivery->held_copy;
    bool is_second_half = held->kind && held->graph_node == copy.graph_node &&
                          held->correlation == copy.correlation &&
                          held->memory.bytes == copy.memory.bytes;

    if (is_second_half && copy.end > held->end)
        held->end = copy.end;
    send_held_copy(delivery);
    if (is_second_half)
        return;
    if (copy.graph_node && copy.memory.copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD)
        *held = copy;
    else
        send_work(delivery, copy);
}

/* A graph's memset can come as the driver's kernel, which does not tell its size:
 * https://forums.developer.nvidia.com/t/380013 */
static void deliver_kernel(struct delivery *delivery, const kernel_activity *kernel)
{
    if (kernel->graphNodeId && kernel->name && strcmp(kernel->name, "memset32") == 0)
        send_work(delivery, (struct gpu_record){COMMON_FIELDS(kernel), .kind = WORK_SET});
    else
        send_kernel(delivery, kernel);
}

/* No call or stream is behind one. Other counters come only if another client asked for them. */
static void deliver_migration(struct delivery *delivery, const migration_activity *migration)
{
    struct gpu_record work = {.kind = WORK_COPY,
                              .start = migration->start,
                              .end = migration->end,
                              .device = migration->dstId,
                              .memory = {.bytes = migration->value,
                                         .migration_cause = migration->flags,
                                         .source_kind = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED,
                                         .target_kind = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED}};

    switch (migration->counterKind) {
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
        work.memory.copy_kind = WORK_MIGRATION_HTOD;
        break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
        work.memory.copy_kind = WORK_MIGRATION_DTOH;
        work.device = migration->srcId;
        break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
        work.memory.copy_kind = WORK_MIGRATION_DTOD;
        work.memory.source_device = migration->srcId;
        work.memory.target_device = migration->dstId;
        break;
    default:
        return;
    }
    send_work(delivery, work);
}

static void deliver(struct delivery *delivery, const void *activity)
{
    CUpti_ActivityKind kind = ((const CUpti_Activity *)activity)->kind;

    if (kind != CUPTI_ACTIVITY_KIND_MEMCPY)
        send_held_copy(delivery);
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        deliver_kernel(delivery, activity);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        deliver_copy(delivery, from_copy(activity));
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        send_work(delivery, from_peer_copy(activity));
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        send_work(delivery, from_set(activity));
        break;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        deliver_migration(delivery, activity);
        break;
    case CUPTI_ACTIVITY_KIND_DEVICE:
        send_device(delivery->thread, activity);
        break;
    default:
        break;
    }
}

/* Declining a request can crash CUPTI before 12.9, so without memory it gets this to scribble on.
 */
static _Alignas(8) uint8_t discard_buffer[16 << 10];

static void on_buffer_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;
    uint8_t *fresh = malloc(BUFFER_BYTES);

    *buffer = fresh ? fresh : discard_buffer;
    *size = fresh ? BUFFER_BYTES : sizeof discard_buffer;
    *max_records = 0;
    records_buffers_lent++;
    errno = saved_errno;
}

static void deliver_buffer(uint8_t *buffer, size_t used)
{
    struct delivery delivery = {.thread = thread_enter(NEED_NO_OPEN_CALL)};
    CUpti_Activity *activity = NULL;
    CUptiResult result;

    delivery.time = read_ticks(session->channel->ticks_are_raw);
    while ((result = cupti.cuptiActivityGetNextRecord(buffer, used, &activity)) == CUPTI_SUCCESS)
        deliver(&delivery, activity);
    send_held_copy(&delivery);
    session->channel->dropped_gpu_records += delivery.dropped;
    if (delivery.thread)
        thread_leave(delivery.thread);
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
        cupti_check(result, "cuptiActivityGetNextRecord", REPORT_LOSS,
                    "The GPU records after an unfinished or invalid one are missing");
}

static void on_buffer_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t used)
{
    (void)context, (void)stream, (void)size;
    if (buffer == discard_buffer) {
        send_note(NULL, REPORT_LOSS, "Some GPU records were lost for lack of memory.");
    } else {
        if (session->channel && used)
            deliver_buffer(buffer, used);
        free(buffer);
    }
    records_buffers_returned++;
}

static uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* ZEROED_OUT_ACTIVITY_BUFFER and PER_THREAD_ACTIVITY_BUFFER are left alone: they would bind any
 * client that takes the records over, and it would not know. */
CUptiResult records_register(void)
{
    cupti_check(cupti.cuptiActivityRegisterTimestampCallback(monotonic_ns),
                "cuptiActivityRegisterTimestampCallback", REPORT_WARNING,
                "GPU times are not on the program's clock");
    return cupti.cuptiActivityRegisterCallbacks(on_buffer_request, on_buffer_complete);
}

void records_count_dropped(void)
{
    static bool has_failed;
    size_t dropped = 0;
    CUptiResult result = cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);

    if (result == CUPTI_SUCCESS)
        session->channel->dropped_gpu_records += dropped;
    else if (session->has_cupti && !has_failed)
        has_failed = !cupti_check(result, "cuptiActivityGetNumDroppedRecords", REPORT_WARNING,
                                  "Records that CUPTI dropped may be uncounted");
}
