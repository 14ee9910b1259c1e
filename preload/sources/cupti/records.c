#include "records.h"

#include <stdlib.h>

#include "send.h"

/* CUPTI withholds a whole buffer while any kernel in it is unfinished, so they are small. */
enum {
    BUFFER_BYTES = 256 << 10
};

_Atomic uint64_t records_progress;

/* Since CUDA 12.0 these records have only grown at the end, so the newest types read them all, as
 * long as only the oldest fields are touched. */
typedef CUpti_ActivityKernel9 kernel_activity;
typedef CUpti_ActivityMemcpy5 copy_activity;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_activity;
typedef CUpti_ActivityMemset4 set_activity;
typedef CUpti_ActivityDevice4 device_activity;

#define COMMON_FIELDS(from)                                                                     \
    .start = (from)->start, .end = (from)->end, .graph_node = (from)->graphNodeId,              \
    .graph = (from)->graphId, .correlation = (from)->correlationId, .device = (from)->deviceId, \
    .context = (from)->contextId, .stream = (from)->streamId
#define COPY_FIELDS(from)                                                                  \
    .bytes = (from)->bytes, .copy_kind = (from)->copyKind, .source_kind = (from)->srcKind, \
    .target_kind = (from)->dstKind

static struct gpu_record from_kernel(const kernel_activity *kernel)
{
    return (struct gpu_record){COMMON_FIELDS(kernel), .kind = WORK_KERNEL,
                               .kernel = {.grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
                                          .block = {kernel->blockX, kernel->blockY, kernel->blockZ},
                                          .dynamic_shared = kernel->dynamicSharedMemory,
                                          .static_shared = kernel->staticSharedMemory,
                                          .local_per_thread = kernel->localMemoryPerThread,
                                          .registers = kernel->registersPerThread}};
}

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
};

static const struct text *hashed(struct delivery *delivery, const char *name)
{
    struct text *recent =
        &delivery->recent_names[hash_mix((uintptr_t)name, 0) % COUNT_OF(delivery->recent_names)];

    if (recent->bytes != name)
        *recent = text_of(name);
    return recent;
}

static void send_work(struct delivery *delivery, struct gpu_record work, const char *name)
{
    struct thread *thread = delivery->thread;
    int slot = !thread ? -1 : name ? send_text(thread, hashed(delivery, name), 0) : 0;
    struct gpu_record *record = slot < 0 ? NULL : send_reserve(thread, RECORD_GPU, sizeof *record);

    if (!record) {
        delivery->dropped++;
        return;
    }
    work.header = record->header;
    work.name = slot;
    *record = work;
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

static void deliver(struct delivery *delivery, const void *activity)
{
    switch (((const CUpti_Activity *)activity)->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        send_work(delivery, from_kernel(activity), ((const kernel_activity *)activity)->name);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        send_work(delivery, from_copy(activity), NULL);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        send_work(delivery, from_peer_copy(activity), NULL);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        send_work(delivery, from_set(activity), NULL);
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
    errno = saved_errno;
}

static void on_buffer_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t used)
{
    CUpti_Activity *activity = NULL;

    (void)context, (void)stream, (void)size;
    records_progress++;
    if (buffer == discard_buffer) {
        send_note(NULL, REPORT_LOSS, "Some GPU records were lost for lack of memory.");
        return;
    }
    if (session->channel && used) {
        struct delivery delivery = {.thread = thread_enter(NEED_NO_OPEN_CALL)};
        delivery.time = read_ticks(session->channel->ticks_are_tsc);
        while (cupti.cuptiActivityGetNextRecord(buffer, used, &activity) == CUPTI_SUCCESS)
            deliver(&delivery, activity);
        session->channel->dropped_gpu_records += delivery.dropped;
        if (delivery.thread)
            thread_leave(delivery.thread);
    }
    free(buffer);
}

static uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

CUptiResult records_register(void)
{
    /* If this fails, times come on the wall clock, which the collector recognises. */
    cupti.cuptiActivityRegisterTimestampCallback(monotonic_ns);
    return cupti.cuptiActivityRegisterCallbacks(on_buffer_request, on_buffer_complete);
}

void records_count_dropped(void)
{
    size_t dropped = 0;

    if (cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS)
        session->channel->dropped_gpu_records += dropped;
}
