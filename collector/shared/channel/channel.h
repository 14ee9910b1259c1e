/* The memory that a traced process shares with its collector: a header, then a lane per thread.
 *
 * Every field has one writer, named beside it. The collector trusts nothing that the program wrote,
 * and the program never waits on the collector without a deadline. */
#pragma once

#include <time.h>

#include "options/job.h"
#include "options/options.h"
#include "ring.h"

#define CHANNEL_MAGIC UINT64_C(0x6c656e6e61686301)

/* The descriptor on which the collector is given the memory. */
#define CHANNEL_FD 3

enum {
    CHANNEL_MAX_LANES = 4096,
    CHANNEL_ALIGNMENT = 1 << 16 /* the largest page size */
};

/* Reasons not to record. A window is open while there is none. */
enum hold {
    HOLD_PAUSED = 1 << 0, /* these three are the collector's to change */
    HOLD_TIME = 1 << 1,
    HOLD_FAILED = 1 << 2,
    HOLD_SCHEDULE = 1 << 3, /* these two are the program's, and come with a hold record */
    HOLD_CAPTURE = 1 << 4,
};

#define POLLED_CALLS(X) X(cudaEventQuery) X(cudaStreamQuery) X(cuEventQuery) X(cuStreamQuery)

#define AS_POLL(name) POLL_##name,
enum poll {
    POLLED_CALLS(AS_POLL) POLLS
};

/* All written by the thread that owns the lane, but for the ring's tail. */
struct lane {
    /* Odd while `call` is in progress. Read it before and after copying `call`. */
    _Atomic uint32_t call_version;
    _Alignas(16) struct call_record call;
    _Atomic uint64_t polls[POLLS];
    struct ring ring;
};

enum collector_state {
    COLLECTOR_STARTING,
    COLLECTOR_READY,
    COLLECTOR_FAILED
};

/* Set by the program before the collector starts. */
struct process_info {
    uint64_t magic;
    uint32_t lane_capacity;
    int32_t pid;
    struct rank rank;
    int64_t start;          /* of the process, on the monotonic clock */
    int64_t run_wall_start; /* of the run, since 1970 */
    char command[OPTION_TEXT_SIZE];
    struct options options;
};

struct channel {
    struct process_info process;

    /* Read on every call, so kept apart from what changes often. */
    _Alignas(CACHE_LINE) _Atomic uint32_t holds; /* both; see enum hold */
    bool ticks_are_raw;                          /* collector, before it is ready */

    /* The program's. */
    _Alignas(CACHE_LINE) _Atomic uint32_t lanes_used;
    _Atomic uint32_t doorbell; /* a futex that the collector sleeps on */
    _Atomic uint32_t exiting;  /* asks for a last checkpoint */
    _Atomic uint64_t dropped_events;
    _Atomic uint64_t dropped_gpu_records;
    _Atomic int32_t driver_version, cupti_version;
    _Atomic uint32_t sampling_rounds, torn_samples;

    /* The collector's. */
    _Alignas(CACHE_LINE) _Atomic uint32_t state; /* a futex; enum collector_state */
    _Atomic uint32_t exit_saved;                 /* a futex; answers `exiting` */
    _Atomic uint32_t heartbeat;
    _Atomic uint64_t awaited_launches;
    char path[PATH_MAX];    /* of the trace, once ready */
    char failure[PATH_MAX]; /* why it failed, and what to do */
    char missing[1024];     /* what the trace lacks, if anything, once `exit_saved` */
};

static inline size_t channel_align(size_t size)
{
    return (size + CHANNEL_ALIGNMENT - 1) & -(size_t)CHANNEL_ALIGNMENT;
}

/* The size of a channel with this many lanes, and so also where that lane begins. */
static inline size_t channel_size(size_t lanes)
{
    return channel_align(sizeof(struct channel)) + lanes * channel_align(sizeof(struct lane));
}

static inline struct lane *channel_lane(struct channel *channel, size_t index)
{
    return (struct lane *)((char *)channel + channel_size(index));
}

#define MILLISECONDS INT64_C(1000000)
#define SECONDS INT64_C(1000000000)

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECONDS + now.tv_nsec;
}

static inline uint64_t read_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;

    /* Without the barrier, the core may read it any time before the instructions that precede. */
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return clock_ns(CLOCK_MONOTONIC);
#endif
}

/* The processor's counter where the collector found it trustworthy, as it costs half as much to
 * read; otherwise nanoseconds of the monotonic clock. */
static inline uint64_t read_ticks(bool ticks_are_raw)
{
    return ticks_are_raw ? read_counter() : (uint64_t)clock_ns(CLOCK_MONOTONIC);
}

/* Sleeps while `*word` is `value`, for at most `ns`. None is a cancellation point. */
void futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t ns);
void futex_wake(_Atomic uint32_t *word);
void futex_post(_Atomic uint32_t *word, uint32_t value); /* stores, then wakes */
