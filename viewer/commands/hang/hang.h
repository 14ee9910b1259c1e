/* Where the processes of a stuck or dead job are, and which of them is unlike the rest. */
#pragma once

#include "analysis/activity.h"
#include "analysis/ranks_present.h"
#include "commands/hang/hang_calls.h"

/* Threads that are at the same call, with the same stack. */
struct hang_group {
    bool is_main; /* whether each is its process's telling thread; else they are other threads */
    GPtrArray *threads; /* struct thread_activity, in order of process */
    int64_t shortest_ns, longest_ns;
};

struct hang_process {
    bool is_member; /* of the job: not a launcher or data loader beside the ranks */

    /* The one that has been in a call for longest, or else made the last. NULL if none made any. */
    const struct thread_activity *thread;

    int64_t nccl_count;
    const char *last_nccl; /* "AllReduce", or NULL */

    /* Launches that have no GPU times, the oldest of them, and the last kernel launched. */
    int64_t unfinished_count;
    struct call_row unfinished;
    string_id last_kernel;
};

enum hang_finding {
    HANG_ALL_EXITED,
    HANG_STILL_ACTIVE, /* every process is alive and has just made a call */
    HANG_ODD_PLACE,    /* the first group is the odd one out */
    HANG_ODD_COUNT,    /* no place is odd, but a few made more or fewer NCCL calls */
    HANG_NO_ODD_ONE,
    HANG_MISMATCH, /* ranks made one collective with different kinds or sizes */
};

struct hang {
    enum hang_finding finding;
    GPtrArray *odd;    /* struct process; empty unless something is odd */
    GPtrArray *groups; /* struct hang_group: main ones first, and of those the smallest */
    GArray *threads;   /* struct thread_activity */
    struct ranks_present present;

    struct call_comparison *calls;
    const char *nccl_source;  /* "ranges", "launches" or "kernels"; NULL if there is no NCCL */
    int64_t usual_nccl_count; /* that of most members, or -1 */
    struct hang_process by_process[];
};

struct hang *hang_examine(struct run *run);
void hang_free(struct hang *hang);
typedef struct hang Hang;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hang, hang_free)

static inline const struct thread_activity *hang_group_thread(const struct hang_group *group,
                                                              size_t index)
{
    return g_ptr_array_index(group->threads, index);
}
