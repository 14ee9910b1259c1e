/* Stands for a framework's extension: Python loads it with ctypes, and it calls the CUDA runtime.
 * Each call is a memset whose size is the tag by which a test finds it in the trace. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <unistd.h>

#include "sleeping.h"

typedef void callback(void);

/* It returns something, so that no caller's frame is lost to a tail call. */
__attribute__((noinline)) bool launch(long tag)
{
    return cudaMemsetAsync(NULL, 0, tag, NULL) == cudaSuccess;
}

int launch_many(long tag, int count)
{
    int succeeded = 0;

    while (count--)
        succeeded += launch(tag);
    return succeeded;
}

bool call_back(callback *function)
{
    function();
    return true;
}

struct job {
    long tag;
    int count;
    callback *function;
};

/* One worker, which lives on between jobs as autograd's does. */
static struct job job;
static bool has_job;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void await_job(bool wanted)
{
    pthread_mutex_lock(&lock);
    while (has_job != wanted)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

static void announce_job(bool present)
{
    pthread_mutex_lock(&lock);
    has_job = present;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void *work(void *unused)
{
    for (;;) {
        await_job(true);
        launch_many(job.tag, job.count);
        if (job.function)
            job.function();
        announce_job(false);
    }
    return unused;
}

static void start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    pthread_create(&thread, NULL, function, argument);
}

static void submit(struct job next)
{
    static bool started;

    if (!started)
        start_thread(work, NULL);
    started = true;
    job = next;
    announce_job(true);
}

/* `function` may be NULL. */
void run_on_worker(long tag, int count, callback *function)
{
    submit((struct job){tag, count, function});
    await_job(false);
}

void run_on_worker_and_poll(long tag, int count)
{
    submit((struct job){tag, count, NULL});
    for (bool busy = true; busy; pthread_mutex_unlock(&lock)) {
        usleep(1000);
        pthread_mutex_lock(&lock);
        busy = has_job;
    }
}

void *launch_for_ever(void *pause_us)
{
    for (;;) {
        launch(1);
        if (pause_us)
            usleep((uintptr_t)pause_us);
    }
}

void launch_for_ever_on_new_thread(long pause_us)
{
    start_thread(launch_for_ever, (void *)pause_us);
}

static _Atomic long blocked_thread;

void block_for_ever(void)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

    pthread_mutex_lock(&lock);
    blocked_thread = syscall(SYS_gettid);
    for (;;)
        pthread_cond_wait(&never, &lock);
}

/* Until some thread is blocked there. */
void await_blocked(void)
{
    while (!blocked_thread)
        usleep(1000);
    await_sleeping(blocked_thread);
}

static atomic_int alarms;

static void on_alarm(int number)
{
    launch(number);
    alarms++;
}

/* A period of 0 stops them. */
void launch_from_signals(int period_us)
{
    struct timeval period = {.tv_usec = period_us};

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

int signals_handled(void)
{
    return alarms;
}
