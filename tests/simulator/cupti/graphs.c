/* The ways in which CUPTI has been seen to misreport the nodes of a graph. */
#include "tool.h"

enum {
    CUPTI_13_1_UPDATE_1 = 130101
};

static GMutex lock;
static GHashTable *periods; /* by graph: the one in which it was instantiated */

void graphs_note_instantiation(uint32_t graph)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    if (!periods)
        periods = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(periods, GUINT_TO_POINTER(graph), GUINT_TO_POINTER(activity_period()));
}

static uint32_t period_of(uint32_t graph)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    return periods ? GPOINTER_TO_UINT(g_hash_table_lookup(periods, GUINT_TO_POINTER(graph))) : 0;
}

static void make_kernel(struct sim_operation *operation, const char *name)
{
    operation->kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    operation->kernel = (struct sim_kernel){.name = name, .grid = {1, 1, 1}, .block = {32, 1, 1}};
}

static bool is_copy_within_device(const struct sim_operation *operation)
{
    return operation->kind == CUPTI_ACTIVITY_KIND_MEMCPY &&
           operation->transfer.from.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE &&
           operation->transfer.to.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

size_t graphs_as_reported(const struct sim_operation *operation, struct sim_operation reported[2])
{
    uint32_t period = period_of(operation->graph);

    reported[0] = *operation;
    /* Fixed in 13.1 Update 1: https://docs.nvidia.com/cupti/release-notes/release-notes.html */
    if (activity_period() > MAX(period, 1) && tool_version() < CUPTI_13_1_UPDATE_1)
        reported[0].correlation = 0;
    /* https://forums.developer.nvidia.com/t/380013 */
    if (operation->kind == CUPTI_ACTIVITY_KIND_MEMSET && sim_setting("CUDA_SIM_MEMSET_KERNELS", 0))
        make_kernel(&reported[0], "memset32");
    if (!is_copy_within_device(operation))
        return 1;

    /* One or two kernels do the copy: https://github.com/pytorch/pytorch/issues/191284 */
    if (!period || sim_setting("CUDA_SIM_COPY_KERNELS", 0)) {
        make_kernel(&reported[0], "memcpy32");
    } else if (sim_setting("CUDA_SIM_SPLIT_COPIES", 0) && operation->end != NEVER) {
        reported[1] = reported[0];
        reported[0].end = reported[1].start = (operation->start + operation->end) / 2;
        return 2;
    }
    return 1;
}
