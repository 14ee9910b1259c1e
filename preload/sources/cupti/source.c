/* Starts CUPTI, or says why there are no GPU times.
 *
 * cuptiFinalize() is never called, because it races with other threads' calls:
 * https://github.com/pytorch/kineto/pull/686 */
#include "source.h"

#include <stdio.h>
#include <stdlib.h>

#include "callbacks.h"
#include "environment.h"
#include "records.h"
#include "send.h"

static _Atomic bool was_injected; /* inherited by a forked child, unlike the session */

static void explain_as(enum report_kind kind, struct thread *thread, const char *reason)
{
    if (!atomic_exchange(&session->gpu_times_explained, true))
        send_note(thread, kind, "%s", reason);
}

static void explain(struct thread *thread, const char *reason)
{
    explain_as(REPORT_NO_GPU_TIMES, thread, reason);
}

/* For a call without which there can be no GPU times. */
static bool require(CUptiResult result, const char *call)
{
    if (cupti_check(result, call, REPORT_NO_GPU_TIMES, NULL))
        return true;
    session->gpu_times_explained = true;
    return false;
}

void cupti_explain_absence(struct thread *thread, int result)
{
    char other_tool[512];

    if (!(settings.options.trace & TRACE_GPU))
        explain(thread, "--trace left them out. Add gpu to it to get them");
    else if (session->has_cupti)
        session->gpu_times_explained = true;
    else if (strcmp(settings.options.cupti, CUPTI_OFF) == 0)
        explain(thread, "CUPTI was turned off. Record without --cupti off to get them");
    else if (was_injected)
        explain(thread, "this process was forked after CUDA had started, and CUPTI does not "
                        "survive that. Start workers with spawn rather than fork");
    else if (result == cudaErrorInsufficientDriver || result == cudaErrorNoDevice ||
             result == cudaErrorStubLibrary)
        explain_as(REPORT_NO_GPU, thread,
                   "CUDA found no usable NVIDIA driver or GPU, so nothing ran. Record on a "
                   "machine where nvidia-smi works");
    else if (settings.other_cuda_tool) {
        snprintf(other_tool, sizeof other_tool,
                 CUDA_INJECTION_VARIABLE " names another tool, %.300s. Unset it",
                 settings.other_cuda_tool);
        explain(thread, other_tool);
    } else
        explain(thread, "the driver started without loading cutrace, as it does when a library "
                        "calls CUDA before main(). Start the program with `cutrace record`");
}

static void start_records(void)
{
    if (!require(records_register(), "cuptiActivityRegisterCallbacks"))
        return;
    if (!flush_start_thread()) {
        explain(NULL, "no thread could be started to collect them. Raise `ulimit -u`");
        return;
    }
    activity_begin();
    /* Registered from here, it runs before the driver's own teardown. */
    atexit(cupti_flush_at_exit);
}

static bool subscribe(void)
{
    char holder[CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN] = "", reason[256];
    CUptiResult result = callbacks_subscribe(holder, sizeof holder);

    if (result != CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return require(result, "cuptiSubscribe");
    snprintf(reason, sizeof reason,
             "another tool, such as Nsight, cuda-gdb or torch.profiler, has CUPTI, which serves "
             "one at a time%s%.63s. Run without it",
             *holder ? ": " : "", holder);
    explain(NULL, reason);
    return false;
}

static void start(struct channel *channel)
{
    char why_not[1536];
    bool loaded = cupti_load(why_not, sizeof why_not);

    channel->driver_version = cupti.driver_version;
    channel->cupti_version = (int32_t)cupti.version;
    if (!loaded) {
        explain(NULL, why_not);
        return;
    }
    session->has_cupti = subscribe();
    if (session->has_cupti && settings.options.trace & TRACE_GPU)
        start_records();
}

EXPORT int InitializeInjection(void);

int InitializeInjection(void)
{
    int saved_errno = errno;
    struct channel *channel = session_channel();

    if (channel && strcmp(settings.options.cupti, CUPTI_OFF) != 0 &&
        settings.options.trace & (TRACE_CALLS | TRACE_GPU) && !atomic_exchange(&was_injected, true))
        start(channel);
    errno = saved_errno;
    return 1;
}
