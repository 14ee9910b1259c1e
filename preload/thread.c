#include "thread.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "send.h"

enum {
    MAX_NESTING = 4
};

__thread struct thread *current_thread __attribute__((tls_model("initial-exec")));

static pthread_key_t exit_key;

static void release_lane(struct thread *thread)
{
    struct thread *nested = thread->nested;

    if (nested)
        release_lane(nested);
    thread->busy = true;
    call_abandon(thread);
    if (thread->announced) {
        struct record *end = send_reserve_closing(thread, RECORD_THREAD_END, sizeof *end);
        if (end)
            send_commit(thread, end, thread_ticks(thread));
    }
    thread->owned = false;
}

static void at_thread_exit(void *state)
{
    struct thread *thread = state;
    int saved_errno = errno;

    if (thread != current_thread || thread->epoch != session->epoch)
        return;
    /* Other destructors may still make calls, so go after them. One round is kept in hand. */
    if (++thread->exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
        pthread_setspecific(exit_key, thread);
        return;
    }
    current_thread = NULL;
    release_lane(thread);
    errno = saved_errno;
}

static void create_exit_key(void)
{
    if (pthread_key_create(&exit_key, at_thread_exit) != 0)
        exit_key = PTHREAD_KEYS_MAX; /* which pthread_setspecific() refuses */
}

static struct thread *reuse_lane(struct channel *channel)
{
    for (uint32_t index = 0, used = channel->lanes_used; index < used; index++) {
        struct thread *thread = session->threads[index];
        if (thread && !thread->owned && !atomic_exchange(&thread->owned, true))
            return thread;
    }
    return NULL;
}

static struct thread *open_lane(struct channel *channel)
{
    uint32_t index = channel->lanes_used;

    do {
        if (index >= session->lane_capacity)
            return NULL;
    } while (!atomic_compare_exchange_weak(&channel->lanes_used, &index, index + 1));

    struct lane *lane = channel_lane(channel, index);
    if (mprotect(lane, sizeof *lane, PROT_READ | PROT_WRITE) != 0)
        return NULL;
    struct thread *thread =
        mmap(NULL, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread == MAP_FAILED)
        return NULL;
    madvise(thread, sizeof *thread, MADV_NOHUGEPAGE); /* most of it is never touched */

    thread->epoch = session->epoch;
    thread->channel = channel;
    thread->lane = lane;
    thread->writer.ring = &lane->ring;
    thread->ticks_are_raw = channel->ticks_are_raw;
    thread->owned = true;
    session->threads[index] = thread;
    return thread;
}

static void find_stack(struct thread *thread)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;

    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    thread->stack_limit = (uintptr_t)low;
    thread->stack_high = (uintptr_t)low + size;
    /* For the first thread that is only room to grow in, which the heap may take instead. */
    thread->stack_low = thread->id == getpid() ? thread->stack_high : thread->stack_limit;
}

/* The kernel keeps a gap below a stack, and msync() fails across a gap. */
bool thread_stack_has_grown_to(struct thread *thread, uintptr_t address)
{
    if (address < thread->stack_limit)
        return false;

    int saved_errno = errno;
    uintptr_t page = address & -(uintptr_t)getpagesize();
    bool has_grown = syscall(SYS_msync, page, thread->stack_low - page, MS_ASYNC) == 0;
    if (has_grown)
        thread->stack_low = page;
    else
        thread->stack_limit = page + getpagesize();
    errno = saved_errno;
    return has_grown;
}

/* `outer` is the state that this one will be nested in, if any. */
static struct thread *claim_lane(struct channel *channel, const struct thread *outer)
{
    struct thread *thread = reuse_lane(channel);

    if (!thread && !(thread = open_lane(channel)))
        return NULL;
    thread->id = (int32_t)syscall(SYS_gettid);
    thread->errno_address = &errno;
    thread->busy = thread->announced = thread->is_sampled = false;
    thread->nested = NULL;
    thread->exit_rounds = 0;
    thread->ranges.count = thread->ranges.excess = 0;
    thread->product_frame = NULL;
    thread->nccl = (struct nccl_state){0};
    if (outer) {
        thread->stack_limit = outer->stack_limit;
        thread->stack_low = outer->stack_low;
        thread->stack_high = outer->stack_high;
    } else {
        find_stack(thread);
    }
    return thread;
}

/* Fills `*link`, unless a signal handler got there first. */
static void attach(struct channel *channel, struct thread **link, const struct thread *outer)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    sigset_t all, mask;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    if (!*link || (*link)->epoch != session->epoch) {
        *link = claim_lane(channel, outer);
        pthread_once(&once, create_exit_key);
        pthread_setspecific(exit_key, current_thread);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = saved_errno;
}

struct thread *thread_enter_slowly(enum thread_need need)
{
    struct channel *channel = session_channel();
    struct thread **link = &current_thread, *outer = NULL;

    for (int level = 0; channel && level < MAX_NESTING; level++) {
        if (!*link || (*link)->epoch != session->epoch)
            attach(channel, link, outer);
        if (!*link)
            break;
        if (!(*link)->busy && !(need == NEED_NO_OPEN_CALL && (*link)->call.open))
            return thread_resume(*link);
        outer = *link;
        link = &outer->nested;
    }
    return NULL;
}
