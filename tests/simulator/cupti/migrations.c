/* Unified memory's counters. No page is followed: each kernel just faults some in, and evicts some.
 */
#include "tool.h"

#define TRANSFER(direction) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_##direction

enum {
    HOST_ID = 0x7fff /* made up: the header does not say what the CPU's is */
};

static atomic_bool counted[CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_COUNT], is_configured;

EXPORT CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(
    CUpti_ActivityUnifiedMemoryCounterConfig *counters, uint32_t count)
{
    CUptiResult result = counters ? tool_enter() : CUPTI_ERROR_INVALID_PARAMETER;
    if (result)
        return result;
    if (sim_setting("CUDA_SIM_NO_MIGRATION_COUNTERS", 0))
        return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
    for (uint32_t i = 0; i < count; i++) {
        if (counters[i].kind >= CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_COUNT)
            return CUPTI_ERROR_INVALID_PARAMETER;
        counted[counters[i].kind] = counters[i].enable;
    }
    is_configured = true;
    return CUPTI_SUCCESS;
}

bool migrations_are_configured(void)
{
    return is_configured;
}

static void append(CUpti_ActivityUnifiedMemoryCounter3 migration, uint64_t ready_at)
{
    migration.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
    migration.value = sim_setting("CUDA_SIM_MIGRATION_BYTES", 0);
    if (migration.value && counted[migration.counterKind])
        buffers_append(&(union record){.migration = migration}, ready_at);
}

void migrations_record(const struct sim_operation *reported, uint64_t ready_at)
{
    uint64_t start = reported->start, quarter = (reported->end - start) / 4;

    append(
        (CUpti_ActivityUnifiedMemoryCounter3){
            .counterKind = TRANSFER(HTOD),
            .start = start + quarter,
            .end = start + 2 * quarter,
            .srcId = HOST_ID,
            .dstId = reported->device,
            .flags = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE},
        ready_at);
    append(
        (CUpti_ActivityUnifiedMemoryCounter3){
            .counterKind = TRANSFER(DTOH),
            .start = start + 2 * quarter,
            .end = start + 3 * quarter,
            .srcId = reported->device,
            .dstId = HOST_ID,
            .flags = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION},
        ready_at);
}
