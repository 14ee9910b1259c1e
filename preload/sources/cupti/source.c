/* Starts CUPTI, switches its activity with the windows, and flushes it.
 *
 * All flushing is done by one thread of ours, so that a flush that never returns holds up only that
 * thread. cuptiFinalize() is never called: it has crashed too many programs. */
#include "source.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "callbacks.h"
#include "deadline.h"
#include "environment.h"
#include "records.h"
#include "send.h"

#define FLUSH_PERIOD (250 * MILLISECONDS)
#define FLUSH_TIMEOUT (2 * SECONDS)  /* without a buffer coming back */
#define FLUSH_LIMIT (10 * SECONDS)   /* since other threads' buffers may come back for ever */
#define KEEP_ON_LIMIT (10 * SECONDS) /* for work that was launched in a window that has closed */

static const CUpti_ActivityKind work_kinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET};

_Atomic enum activity_state cupti_activity = ACTIVITY_UNAVAILABLE;

static _Atomic bool was_injected; /* inherited by a forked child, unlike the session */
static _Atomic uint32_t flushes_requested, flushes_done;
static _Atomic uint32_t flush_given_up; /* nobody waits again until this one is done */
static _Atomic bool exiting;
static _Atomic int64_t last_wanted; /* the activity, that is */

static void explain(struct thread *thread, const char *reason)
{
    if (!atomic_exchange(&session->gpu_times_explained, true))
        send_note(thread, REPORT_NO_GPU_TIMES, "%s", reason);
}

static void explain_failure(const char *step, CUptiResult result)
{
    char reason[512];

    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        snprintf(reason, sizeof reason,
                 "another tool, such as Nsight or cuda-gdb, has CUPTI, which serves one at a time. "
                 "Run without it");
    else
        snprintf(reason, sizeof reason,
                 "CUPTI could not %s (%s). Check that it matches the driver with `cutrace doctor`",
                 step, cupti_error_name(result));
    explain(NULL, reason);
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
        explain(thread, "CUDA found no usable NVIDIA driver or GPU, so nothing ran. Record on a "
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

static bool activity_is_wanted(void)
{
    return session->channel->holds == 0 || session->warming_up;
}

static bool change_state(enum activity_state from, enum activity_state to)
{
    return atomic_compare_exchange_strong(&cupti_activity, &from, to);
}

void cupti_keep_activity_on(void)
{
    last_wanted = clock_ns(CLOCK_MONOTONIC);
}

static void enable_work_kinds(void)
{
    CUptiResult result = cupti.cuptiActivityEnable(work_kinds[0]);

    for (size_t i = 1; result == CUPTI_SUCCESS && i < COUNT_OF(work_kinds); i++)
        cupti.cuptiActivityEnable(work_kinds[i]);
    cupti_keep_activity_on();
    cupti_activity = result == CUPTI_SUCCESS ? ACTIVITY_ON : ACTIVITY_UNAVAILABLE;
    if (result != CUPTI_SUCCESS) {
        session->gpu_times_explained = false;
        explain_failure("trace kernels", result);
    }
}

void cupti_start_activity(void)
{
    struct deadline deadline = deadline_in(FLUSH_TIMEOUT);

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
    if (!change_state(ACTIVITY_ON, ACTIVITY_SWITCHING))
        return;
    /* A window may have opened, and a launch seen ACTIVITY_ON, just before the switch began. */
    if (activity_is_wanted()) {
        cupti_activity = ACTIVITY_ON;
        return;
    }
    for (size_t i = 0; i < COUNT_OF(work_kinds); i++)
        cupti.cuptiActivityDisable(work_kinds[i]);
    cupti_activity = ACTIVITY_OFF;
}

static void follow_windows(void)
{
    int64_t closed_for = clock_ns(CLOCK_MONOTONIC) - last_wanted;

    if (activity_is_wanted()) {
        cupti_keep_activity_on();
        cupti_ensure_activity();
    } else if (closed_for > KEEP_ON_LIMIT ||
               (closed_for > FLUSH_PERIOD && session->channel->awaited_launches == 0)) {
        stop_activity();
    }
}

/* A forced flush loses the times of unfinished kernels for good, so it is kept for the exit. */
static void *run_flusher(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "cutrace-flush");
    for (bool last = false; !last;) {
        futex_wait(&flushes_requested, flushes_done, FLUSH_PERIOD);

        uint32_t request = flushes_requested;
        last = exiting || !session->has_cupti;
        if (session->has_cupti) {
            cupti.cuptiActivityFlushAll(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
            records_count_dropped();
        }
        if (!last)
            follow_windows();
        futex_post(&flushes_done, last ? UINT32_MAX : request);
    }
    return NULL;
}

/* False if the flush is not done. A slow one, as behind a lock of the driver's, may yet be. */
static bool flush_and_wait(void)
{
    struct deadline no_progress = deadline_in(FLUSH_TIMEOUT), limit = deadline_in(FLUSH_LIMIT);
    uint64_t progress = records_progress;
    uint32_t request = ++flushes_requested, done;

    futex_wake(&flushes_requested);
    while (session->has_cupti && (done = flushes_done) < request) {
        if (done < flush_given_up)
            return false;
        futex_wait(&flushes_done, done, 50 * MILLISECONDS);
        if (progress != records_progress)
            no_progress = deadline_in(FLUSH_TIMEOUT);
        progress = records_progress;
        if (deadline_passed(no_progress) || deadline_passed(limit))
            flush_given_up = request;
    }
    return true;
}

static bool has_flusher(void)
{
    return session->has_cupti && cupti_activity != ACTIVITY_UNAVAILABLE;
}

void cupti_flush_before_teardown(void)
{
    if (has_flusher())
        flush_and_wait();
}

void cupti_flush_at_exit(void)
{
    int saved_errno = errno;

    if (!atomic_exchange(&exiting, true) && has_flusher() && !flush_and_wait())
        send_note(NULL, REPORT_LOSS,
                  "A flush of CUPTI did not return in time, so the GPU records that it held are "
                  "missing.");
    errno = saved_errno;
}

static int start_flusher(void)
{
    pthread_attr_t attributes;
    pthread_t flusher;
    sigset_t all, mask;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int error = pthread_create(&flusher, &attributes, run_flusher, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

static void start_records(void)
{
    CUptiResult result = records_register();

    if (result != CUPTI_SUCCESS) {
        explain_failure("hand over its records", result);
    } else if (start_flusher() != 0) {
        explain(NULL, "no thread could be started to collect them. Raise `ulimit -u`");
    } else {
        cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE);
        cupti_activity = ACTIVITY_OFF;
        if (activity_is_wanted())
            cupti_start_activity();
        /* Registered from here, it runs before the driver's own teardown. */
        atexit(cupti_flush_at_exit);
    }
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

    CUptiResult result = callbacks_subscribe();
    if (result != CUPTI_SUCCESS) {
        explain_failure("start", result);
        return;
    }
    session->has_cupti = true;
    if (settings.options.trace & TRACE_GPU)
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
