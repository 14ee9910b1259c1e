/* The activity API: what is recorded, on which clock, and the faults that befall records. */
#include "tool.h"

#include <unistd.h>

static atomic_bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static atomic_bool any_kind_was_enabled, clock_was_registered;
static _Atomic size_t unreported_drops;
static struct buffer_options options = {.per_thread = SIM_CUDA_MAJOR >= 13};

/* Added to CLOCK_MONOTONIC, modulo 2^64. Being constant, it keeps every duration exact. */
static uint64_t clock_offset;
static bool on_client_clock;

static struct {
    uint64_t steal_after, fail_after, early_ns;
    uint64_t drop_every, zero_every, reverse_every, unnamed_every;
} faults;

static void read_faults(void)
{
    faults.steal_after = sim_setting("CUDA_SIM_STEAL_AFTER", NEVER);
    faults.fail_after = sim_setting("CUDA_SIM_FATAL_AFTER", NEVER);
    faults.early_ns = sim_setting("CUDA_SIM_EARLY_NS", 0);
    faults.drop_every = sim_setting("CUDA_SIM_DROP_EVERY", 0);
    faults.zero_every = sim_setting("CUDA_SIM_ZERO_TIME_EVERY", 0);
    faults.reverse_every = sim_setting("CUDA_SIM_REVERSE_TIME_EVERY", 0);
    faults.unnamed_every = sim_setting("CUDA_SIM_UNNAMED_EVERY", 0);
    options.transient_names = sim_setting("CUDA_SIM_TRANSIENT_NAMES", 0);
}

/* The operation as the `number`th record tells it. */
static struct sim_operation as_reported(struct sim_operation operation, uint64_t number)
{
    bool untimed = operation.end == NEVER || sim_strikes(number, faults.zero_every);
    bool reversed = sim_strikes(number, faults.reverse_every);
    uint64_t start = untimed ? 0 : operation.start + clock_offset - faults.early_ns;
    uint64_t end = untimed ? 0 : operation.end + clock_offset - faults.early_ns;

    operation.start = reversed ? end : start;
    operation.end = reversed ? start : end;
    if (operation.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
        sim_strikes(number, faults.unnamed_every))
        operation.kernel.name = NULL;
    return operation;
}

void activity_record(const struct sim_operation *operation)
{
    if (!enabled[operation->kind])
        return;

    uint64_t number = ++driver->records->emitted;
    if (number > faults.fail_after) {
        if (number - 1 == faults.fail_after)
            tool_fail();
        return;
    }
    if (number > faults.steal_after) {
        driver->records->stolen++;
        return;
    }

    struct sim_operation reported = as_reported(*operation, number);
    union record record = record_of_operation(&reported);
    if (sim_strikes(number, faults.drop_every) || !buffers_append(&record, operation->end)) {
        driver->records->dropped++;
        unreported_drops++;
    }
}

static void record_devices(void)
{
    struct sim_device device;
    for (int id = 0; driver->describe_device(id, &device); id++) {
        union record record = record_of_device(id, &device);
        buffers_append(&record, 0);
    }
}

EXPORT CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                                  CUpti_BuffersCallbackCompleteFunc complete)
{
    CUptiResult result = request && complete ? tool_enter() : CUPTI_ERROR_INVALID_PARAMETER;
    if (result)
        return result;
    sim_require(tool_is_subscribed(), "subscribe before registering buffer callbacks, or the "
                                      "records of another client are taken from it");
    read_faults();
    buffers_register(request, complete, &options);
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
    CUptiResult result = clock ? tool_enter() : CUPTI_ERROR_INVALID_PARAMETER;
    if (result)
        return result;
    sim_require(!atomic_exchange(&clock_was_registered, true),
                "register a timestamp callback only once: a second corrupts kernel times");
    sim_require(!any_kind_was_enabled, "register the timestamp callback before enabling any kind");
    if (driver->has_contexts() || sim_setting("CUDA_SIM_DEFAULT_CLOCK", 0))
        return CUPTI_SUCCESS; /* too late, and nothing says so */

    uint64_t before = sim_now(), reading = clock(), after = sim_now();
    clock_offset = reading >= before && reading <= after ? 0 : reading - before;
    on_client_clock = true;
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size,
                                             void *value)
{
    CUptiResult result = size && value ? tool_enter() : CUPTI_ERROR_INVALID_PARAMETER;
    if (result)
        return result;

    switch (attribute) {
    case CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER:
        sim_require(*size == sizeof(uint8_t), "PER_THREAD_ACTIVITY_BUFFER is a uint8_t");
        sim_require(!buffers_registered(),
                    "set PER_THREAD_ACTIVITY_BUFFER before registering buffer callbacks");
        options.per_thread = *(uint8_t *)value;
        return CUPTI_SUCCESS;
    case CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER:
        sim_require(*size == sizeof(uint8_t), "ZEROED_OUT_ACTIVITY_BUFFER is a uint8_t");
        options.zeroed = *(uint8_t *)value;
        return CUPTI_SUCCESS;
    case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE:
    case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT:
    case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE:
        sim_require(*size == sizeof(size_t), "the DEVICE_BUFFER attributes are each a size_t");
        sim_require(!driver->has_contexts(), "set DEVICE_BUFFER attributes before contexts exist");
        return CUPTI_SUCCESS;
    default:
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
}

EXPORT CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    CUptiResult result = tool_enter();
    if (result)
        return result;
    sim_require(kind != CUPTI_ACTIVITY_KIND_KERNEL,
                "enable CONCURRENT_KERNEL: the kind KERNEL serialises the GPU");
    sim_require(tool_is_subscribed(), "subscribe before enabling activity");
    sim_require(buffers_registered(), "register buffer callbacks before enabling activity");
    if (!record_size(kind))
        return CUPTI_ERROR_NOT_COMPATIBLE;

    if (!atomic_exchange(&any_kind_was_enabled, true) && !on_client_clock)
        clock_offset = sim_clock(CLOCK_REALTIME) - sim_now();
    if (!atomic_exchange(&enabled[kind], true) && kind == CUPTI_ACTIVITY_KIND_DEVICE)
        record_devices();
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    CUptiResult result = record_size(kind) ? tool_enter() : CUPTI_ERROR_NOT_COMPATIBLE;
    if (!result)
        enabled[kind] = false;
    return result;
}

EXPORT CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    CUptiResult result = tool_enter();
    if (result)
        return result;
    sim_require(!buffers_completing(), "the buffer completion callback must not flush");

    static _Atomic uint64_t flushes;
    bool forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    uint64_t earlier = flushes++;
    bool hangs = earlier >= sim_setting("CUDA_SIM_FLUSH_HANGS_AFTER", NEVER) ||
                 (forced && sim_setting("CUDA_SIM_FORCED_FLUSH_HANGS", 0));
    if (hangs) {
        for (;;)
            pause();
    }
    if (!earlier)
        g_usleep(1000 * sim_setting("CUDA_SIM_FIRST_FLUSH_MS", 0));
    buffers_flush(forced);
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream,
                                                     size_t *dropped)
{
    CUptiResult result = dropped ? tool_enter() : CUPTI_ERROR_INVALID_PARAMETER;
    if (!result)
        *dropped = context || stream ? 0 : atomic_exchange(&unreported_drops, 0);
    return result;
}
