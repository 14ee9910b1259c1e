#include "flush.h"

#include <pthread.h>

#include "activity.h"
#include "deadline.h"
#include "other_clients.h"
#include "own_thread.h"
#include "records.h"
#include "send.h"

#define FLUSH_PERIOD (250 * MILLISECONDS)
#define FLUSH_TIMEOUT (2 * SECONDS) /* without a buffer coming back */
#define FLUSH_LIMIT (10 * SECONDS)  /* since other threads' buffers may come back for ever */
#define DELIVERY_TIMEOUT (1 * SECONDS)

static _Atomic uint32_t flushes_requested, flushes_done;
static _Atomic uint32_t flush_given_up; /* nobody waits again until this one is done */
static _Atomic bool stopping;

/* The header says that a flush returns once it has delivered, but PyTorch's own client does not
 * rely on that. Buffers that are lent from now on are no part of the flush. */
static void await_buffers(uint64_t lent)
{
    struct deadline deadline = deadline_in(DELIVERY_TIMEOUT);

    while (records_buffers_returned < lent && sleep_briefly(deadline))
        continue;
}

/* A forced flush loses the times of unfinished kernels for good, so it is kept for the last. */
static void flush(bool last)
{
    static bool has_failed;
    uint64_t lent = records_buffers_lent;
    CUptiResult result = cupti.cuptiActivityFlushAll(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);

    if (!session->has_cupti)
        return;
    if (result == CUPTI_ERROR_INVALID_OPERATION || result == CUPTI_ERROR_NOT_INITIALIZED) {
        other_clients_note_shutdown(result); /* it has forgotten our buffers */
        return;
    }
    if (!has_failed)
        has_failed = !cupti_check(result, "cuptiActivityFlushAll", REPORT_LOSS,
                                  "GPU records may be missing");
    if (last && result == CUPTI_SUCCESS)
        await_buffers(lent);
    records_count_dropped();
}

static void *run_flusher(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "cutrace-flush");
    for (bool last = false; !last;) {
        futex_wait(&flushes_requested, flushes_done, FLUSH_PERIOD);

        uint32_t request = flushes_requested;
        last = stopping || !session->has_cupti;
        bool may_race = !last && other_clients_may_finalize();
        if (session->has_cupti && (!may_race || request != flushes_done))
            flush(last);
        if (!last && !may_race)
            activity_follow_windows();
        futex_post(&flushes_done, last ? UINT32_MAX : request);
    }
    return NULL;
}

/* False if the flush is not done. A slow one, as behind a lock of the driver's, may yet be. */
static bool flush_and_wait(void)
{
    struct deadline no_progress = deadline_in(FLUSH_TIMEOUT), limit = deadline_in(FLUSH_LIMIT);
    uint64_t progress = records_buffers_returned;
    uint32_t request = ++flushes_requested, done;

    futex_wake(&flushes_requested);
    while (session->has_cupti && (done = flushes_done) < request) {
        if (done < flush_given_up)
            return false;
        futex_wait(&flushes_done, done, 50 * MILLISECONDS);
        if (progress != records_buffers_returned)
            no_progress = deadline_in(FLUSH_TIMEOUT);
        progress = records_buffers_returned;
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

bool cupti_flush_and_stop(void)
{
    return atomic_exchange(&stopping, true) || !has_flusher() || flush_and_wait();
}

void cupti_flush_at_exit(void)
{
    int saved_errno = errno;

    if (!cupti_flush_and_stop())
        send_note(NULL, REPORT_LOSS,
                  "A flush of CUPTI did not return in time, so the GPU records that it held are "
                  "missing.");
    errno = saved_errno;
}

bool flush_start_thread(void)
{
    return own_thread_start(run_flusher);
}
