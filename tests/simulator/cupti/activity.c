/* The activity API: what is recorded, on which clock, and the faults that befall records. */
#include "tool.h"

#include <unistd.h>

enum {
    CUPTI_13_0_GA = 130000,
    RECORDS_PER_DEVICE_BUFFER = 100000
};

static atomic_bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static atomic_bool any_kind_was_enabled, clock_was_registered;
static _Atomic size_t unreported_drops, pool_limit = 250;
static _Atomic uint32_t periods, flushes_running;
static struct buffer_options options = {.per_thread = SIM_CUDA_MAJOR >= 13};

/* Added to CLOCK_MONOTONIC, modulo 2^64. Being constant, it keeps every duration exact. */
static uint64_t clock_offset;
static bool on_client_clock;

/* Under CUDA_SIM_LENIENT the client's clock may run at any rate: torch.profiler's counts cycles. */
static struct {
    CUpti_TimestampCallbackFunc _Atomic read;
    uint64_t first_time, first_reading;
} scaled_clock;

static struct {
    uint64_t steal_after, fail_after, early_ns;
    int64_t drift_ppm;
    uint64_t drift_origin;
    bool pool_leaks;
    uint64_t drop_every, zero_every, reverse_every, unnamed_every;
} faults;

static void read_faults(void)
{
    faults.steal_after = sim_setting("CUDA_SIM_STEAL_AFTER", NEVER);
    faults.fail_after = sim_setting("CUDA_SIM_FATAL_AFTER", NEVER);
    faults.early_ns = sim_setting("CUDA_SIM_EARLY_NS", 0);
    faults.drift_ppm = (int64_t)sim_setting("CUDA_SIM_DRIFT_PPM", 0);
    faults.drift_origin = sim_now();
    faults.pool_leaks = sim_setting("CUDA_SIM_POOL_LEAKS", 0);
    faults.drop_every = sim_setting("CUDA_SIM_DROP_EVERY", 0);
    faults.zero_every = sim_setting("CUDA_SIM_ZERO_TIME_EVERY", 0);
    faults.reverse_every = sim_setting("CUDA_SIM_REVERSE_TIME_EVERY", 0);
    faults.unnamed_every = sim_setting("CUDA_SIM_UNNAMED_EVERY", 0);
    options.transient_names = sim_setting("CUDA_SIM_TRANSIENT_NAMES", 0);
}

/* Retries a reading that was interrupted, which would shift the record that it dates. */
static uint64_t read_clock(CUpti_TimestampCallbackFunc clock, uint64_t *time)
{
    const uint64_t longest_ns = 2000;
    uint64_t reading = 0;
    for (int tries = 0; tries < 10; tries++) {
        *time = sim_now();
        reading = clock();
        if (sim_now() - *time < longest_ns)
            break;
    }
    return reading;
}

uint64_t activity_timestamp(uint64_t time)
{
    if (!scaled_clock.read)
        return time + clock_offset;
    uint64_t now = 0, reading = read_clock(scaled_clock.read, &now);
    double rate =
        (double)(reading - scaled_clock.first_reading) / (double)(now - scaled_clock.first_time);
    return reading + (int64_t)((double)(int64_t)(time - now) * rate);
}

static uint64_t on_gpu_clock(uint64_t time)
{
    int64_t drift = (int64_t)(time - faults.drift_origin) * faults.drift_ppm / 1000000;
    return activity_timestamp(time) - faults.early_ns + drift;
}

/* Graphs have used up the pool of device buffers with only kernels enabled, as reported in
 * https://github.com/parca-dev/parcagpu/issues/23. That the other kinds prevent it is a guess. */
static bool pool_is_exhausted(const struct sim_operation *operation, uint64_t number)
{
    return operation->graph && (faults.pool_leaks || !enabled[CUPTI_ACTIVITY_KIND_MEMCPY]) &&
           number > pool_limit * RECORDS_PER_DEVICE_BUFFER;
}

/* The operation as the `number`th record tells it. */
static struct sim_operation as_reported(struct sim_operation operation, uint64_t number)
{
    bool untimed = operation.end == NEVER || sim_strikes(number, faults.zero_every) ||
                   pool_is_exhausted(&operation, number);
    bool reversed = sim_strikes(number, faults.reverse_every);
    uint64_t start = untimed ? 0 : on_gpu_clock(operation.start);
    uint64_t end = untimed ? 0 : on_gpu_clock(operation.end);

    operation.start = reversed ? end : start;
    operation.end = reversed ? start : end;
    if (operation.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
        sim_strikes(number, faults.unnamed_every))
        operation.kernel.name = NULL;
    return operation;
}

static void emit(const struct sim_operation *operation)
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
    if (operation->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
        enabled[CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER])
        migrations_record(&reported, operation->end);
}

void activity_record(const struct sim_operation *operation)
{
    struct sim_operation reported[2];
    size_t count = operation->graph ? graphs_as_reported(operation, reported) : 0;

    if (!count)
        emit(operation);
    for (size_t i = 0; i < count; i++)
        emit(&reported[i]);
}

uint32_t activity_period(void)
{
    return enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] ? periods : 0;
}

bool activity_is_enabled(CUpti_ActivityKind kind)
{
    return enabled[kind];
}

bool activity_is_flushing(void)
{
    return flushes_running;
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
    tool_require(tool_is_subscribed(), "subscribe before registering buffer callbacks, or the "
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
    tool_require(!atomic_exchange(&clock_was_registered, true),
                 "register a timestamp callback only once: a second corrupts kernel times");
    tool_require(!any_kind_was_enabled, "register the timestamp callback before enabling any kind");
    if (tool_is_lenient()) {
        scaled_clock.first_reading = read_clock(clock, &scaled_clock.first_time);
        scaled_clock.read = clock;
        return CUPTI_SUCCESS;
    }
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
        tool_require(*size == sizeof(uint8_t), "PER_THREAD_ACTIVITY_BUFFER is a uint8_t");
        tool_require(!buffers_registered(),
                     "set PER_THREAD_ACTIVITY_BUFFER before registering buffer callbacks");
        options.per_thread = *(uint8_t *)value;
        return CUPTI_SUCCESS;
    case CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER:
        tool_require(*size == sizeof(uint8_t), "ZEROED_OUT_ACTIVITY_BUFFER is a uint8_t");
        options.zeroed = *(uint8_t *)value;
        return CUPTI_SUCCESS;
    case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE:
    case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT:
    case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE:
        tool_require(*size == sizeof(size_t), "the DEVICE_BUFFER attributes are each a size_t");
        tool_require(!driver->has_contexts(), "set DEVICE_BUFFER attributes before contexts exist");
        if (attribute == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT)
            pool_limit = *(size_t *)value;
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
    tool_require(kind != CUPTI_ACTIVITY_KIND_KERNEL,
                 "enable CONCURRENT_KERNEL: the kind KERNEL serialises the GPU");
    tool_require(tool_is_subscribed(), "subscribe before enabling activity");
    tool_require(buffers_registered(), "register buffer callbacks before enabling activity");
    tool_require(kind != CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER || migrations_are_configured(),
                 "configure the unified memory counters before enabling them");
    if (!record_size(kind))
        return CUPTI_ERROR_NOT_COMPATIBLE;
    if (!tool_attach())
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;

    if (!atomic_exchange(&any_kind_was_enabled, true) && !on_client_clock)
        clock_offset = sim_clock(CLOCK_REALTIME) - sim_now();
    if (atomic_exchange(&enabled[kind], true))
        return CUPTI_SUCCESS;
    periods += kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (kind == CUPTI_ACTIVITY_KIND_DEVICE)
        record_devices();
    return CUPTI_SUCCESS;
}

EXPORT CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    CUptiResult result = record_size(kind) ? tool_enter() : CUPTI_ERROR_NOT_COMPATIBLE;
    tool_require(kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || tool_version() != CUPTI_13_0_GA,
                 "disabling CONCURRENT_KERNEL can deadlock CUPTI 13.0 before Update 1");
    if (!result)
        enabled[kind] = false;
    return result;
}

EXPORT CUptiResult cuptiActivityEnableDeviceGraph(uint8_t enable G_GNUC_UNUSED)
{
    CUptiResult result = tool_enter();
    tool_require(result || !driver->has_contexts(), "enable device graphs before contexts exist");
    return result;
}

static void *flush_late(void *milliseconds)
{
    g_usleep(1000 * GPOINTER_TO_SIZE(milliseconds));
    buffers_flush(true);
    return NULL;
}

EXPORT CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    CUptiResult result = tool_enter();
    if (result)
        return result;
    tool_require(!buffers_completing(), "the buffer completion callback must not flush");

    static _Atomic uint64_t flushes;
    bool forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    uint64_t earlier = flushes++;
    bool hangs = earlier >= sim_setting("CUDA_SIM_FLUSH_HANGS_AFTER", NEVER) ||
                 (forced && sim_setting("CUDA_SIM_FORCED_FLUSH_HANGS", 0));
    size_t late_ms = forced ? sim_setting("CUDA_SIM_LATE_FLUSH_MS", 0) : 0;

    flushes_running++;
    if (hangs) {
        for (;;)
            pause();
    }
    if (!earlier)
        g_usleep(1000 * sim_setting("CUDA_SIM_FIRST_FLUSH_MS", 0));
    if (late_ms)
        g_thread_unref(g_thread_new("late flush", flush_late, GSIZE_TO_POINTER(late_ms)));
    else
        buffers_flush(forced);
    flushes_running--;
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
