#include "activity.h"

#include "deadline.h"
#include "environment.h"
#include "library.h"
#include "send.h"

#define SWITCH_TIMEOUT (2 * SECONDS)
/* For work that was launched in a window that has closed. */
#define KEEP_ON_AT_LEAST (250 * MILLISECONDS)
#define KEEP_ON_LIMIT (10 * SECONDS)

/* clang-format off */
#define WORK_KIND(name) {CUPTI_ACTIVITY_KIND_##name, "cuptiActivityEnable(" #name ")"}
/* clang-format on */

static const struct {
    CUpti_ActivityKind kind;
    const char *call;
} work_kinds[] = {WORK_KIND(CONCURRENT_KERNEL), WORK_KIND(MEMCPY), WORK_KIND(MEMCPY2),
                  WORK_KIND(MEMSET)};

_Atomic enum activity_state cupti_activity = ACTIVITY_UNAVAILABLE;

static _Atomic int64_t last_wanted;
static _Atomic bool has_graphs, has_managed_memory, counts_migrations;
static CUptiResult device_graphs_result;

static bool may_record_again(void)
{
    const struct options *options = &settings.options;
    int64_t elapsed = clock_ns(CLOCK_REALTIME) - settings.run_wall_start;

    return !(session->channel->holds & HOLD_FAILED) &&
           !(options->duration_ns && elapsed - options->delay_ns > options->duration_ns) &&
           !(options->schedule.active &&
             schedule_is_over(&options->schedule, session->steps_begun));
}

/* CUPTI misreports a graph that was instantiated while kernels were not traced, and before 13.1
 * Update 1 it gives graphs wrong correlation ids once tracing has been off:
 * https://forums.developer.nvidia.com/t/385813
 * https://github.com/pytorch/pytorch/issues/191284
 * https://docs.nvidia.com/cupti/release-notes/release-notes.html */
static bool is_kept_for_graphs(void)
{
    return has_graphs && !settings.options.pause_cupti && may_record_again();
}

static bool is_wanted(void)
{
    return session->channel->holds == 0 || session->warming_up || is_kept_for_graphs();
}

static bool change_state(enum activity_state from, enum activity_state to)
{
    return atomic_compare_exchange_strong(&cupti_activity, &from, to);
}

/* Another client may have taken the records meanwhile, and then they stay unavailable. */
static void finish_switching(enum activity_state to)
{
    if (!change_state(ACTIVITY_SWITCHING, to))
        change_state(ACTIVITY_OVERDUE, to);
}

void cupti_keep_activity_on(void)
{
    last_wanted = clock_ns(CLOCK_MONOTONIC);
}

#define NO_MIGRATIONS "Migrations of unified memory are not recorded, and count as kernel time"

static void enable_migrations(void)
{
    if (counts_migrations && cupti_activity_is_on())
        cupti_check(cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER),
                    "cuptiActivityEnable(UNIFIED_MEMORY_COUNTER)", REPORT_WARNING, NO_MIGRATIONS);
}

static void enable_work_kinds(void)
{
    CUptiResult result = cupti.cuptiActivityEnable(work_kinds[0].kind);
    CUptiResult others[COUNT_OF(work_kinds)] = {0};

    for (size_t i = 1; result == CUPTI_SUCCESS && i < COUNT_OF(work_kinds); i++)
        others[i] = cupti.cuptiActivityEnable(work_kinds[i].kind);
    cupti_keep_activity_on();
    finish_switching(result == CUPTI_SUCCESS ? ACTIVITY_ON : ACTIVITY_UNAVAILABLE);

    if (!cupti_check(result, work_kinds[0].call, REPORT_NO_GPU_TIMES, NULL))
        session->gpu_times_explained = true;
    for (size_t i = 1; i < COUNT_OF(work_kinds); i++)
        if (!cupti_check(others[i], work_kinds[i].call, REPORT_LOSS,
                         "Copies or memsets are missing"))
            break;
    enable_migrations();
    if (has_graphs && settings.options.pause_cupti)
        send_note(NULL, REPORT_WARNING,
                  "The program made a graph before this window, and --pause-cupti kept CUPTI from "
                  "following it. Its loops, copies and launches may be misreported.");
}

void cupti_start_activity(void)
{
    struct deadline deadline = deadline_in(SWITCH_TIMEOUT);

    while (session->has_cupti && cupti_activity < ACTIVITY_ON) {
        if (change_state(ACTIVITY_OFF, ACTIVITY_SWITCHING))
            enable_work_kinds();
        else if (!sleep_briefly(deadline) && change_state(ACTIVITY_SWITCHING, ACTIVITY_OVERDUE))
            send_note(NULL, REPORT_LOSS,
                      "CUPTI took over 2 s to switch on, so the GPU work that was launched "
                      "meanwhile is missing. A warm-up step in --schedule gives it time.");
    }
}

static void stop_activity(void)
{
    CUptiResult result = CUPTI_SUCCESS;

    if (cupti.version == CUPTI_13_0_GA || !change_state(ACTIVITY_ON, ACTIVITY_SWITCHING))
        return;
    /* A window may have opened, and a launch seen ACTIVITY_ON, just before the switch began. */
    if (is_wanted()) {
        finish_switching(ACTIVITY_ON);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(work_kinds); i++)
        result = cupti.cuptiActivityDisable(work_kinds[i].kind) ?: result;
    if (counts_migrations)
        result = cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) ?: result;
    finish_switching(ACTIVITY_OFF);
    cupti_check(result, "cuptiActivityDisable", REPORT_WARNING,
                "CUPTI slowed the program outside the windows too");
}

void activity_follow_windows(void)
{
    int64_t closed_for = clock_ns(CLOCK_MONOTONIC) - last_wanted;

    if (is_wanted()) {
        cupti_keep_activity_on();
        cupti_ensure_activity();
    } else if (closed_for > KEEP_ON_LIMIT ||
               (closed_for > KEEP_ON_AT_LEAST && session->channel->awaited_launches == 0)) {
        stop_activity();
    }
}

void activity_expect_graph(void)
{
    if (!session->has_cupti || cupti_activity == ACTIVITY_UNAVAILABLE)
        return;
    if (!atomic_exchange(&has_graphs, true))
        cupti_check(device_graphs_result, "cuptiActivityEnableDeviceGraph", REPORT_WARNING,
                    "Any graph that a kernel launches is missing");
    if (is_wanted())
        cupti_ensure_activity();
}

/* clang-format off */
#define TRANSFER_COUNTER(direction)                                                    \
    {.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,         \
     .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_##direction,    \
     .enable = true}
/* clang-format on */

void activity_expect_migrations(void)
{
    CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
        TRANSFER_COUNTER(HTOD), TRANSFER_COUNTER(DTOH), TRANSFER_COUNTER(DTOD)};

    if (!session->has_cupti || cupti_activity == ACTIVITY_UNAVAILABLE ||
        !cupti.cuptiActivityConfigureUnifiedMemoryCounter ||
        atomic_exchange(&has_managed_memory, true))
        return;
    counts_migrations =
        cupti_check(cupti.cuptiActivityConfigureUnifiedMemoryCounter(counters, COUNT_OF(counters)),
                    "cuptiActivityConfigureUnifiedMemoryCounter", REPORT_WARNING, NO_MIGRATIONS);
    enable_migrations();
}

void activity_begin(void)
{
    if (cupti.cuptiActivityEnableDeviceGraph)
        device_graphs_result = cupti.cuptiActivityEnableDeviceGraph(true);

    CUptiResult result = cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE);
    cupti_activity = ACTIVITY_OFF;
    if (is_wanted())
        cupti_start_activity();
    if (cupti_activity != ACTIVITY_UNAVAILABLE)
        cupti_check(result, "cuptiActivityEnable(DEVICE)", REPORT_WARNING,
                    "The GPUs have no names or UUIDs");
}
