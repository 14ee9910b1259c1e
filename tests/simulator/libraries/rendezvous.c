#include "rendezvous.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No rank can be two meetings ahead of another, so two messages are enough. */
struct mailbox {
    _Atomic uint32_t meetings; /* how many its rank has come to */
    struct message messages[2];
};

struct rendezvous {
    struct mailbox *mailboxes;
    int size, rank;
    uint32_t meetings;
    bool broken;
};

/* Ranks may start minutes apart on a loaded machine. */
static const uint64_t opening_timeout_ms = 600000;

static bool wait_for_rank(struct mailbox *mailbox, uint32_t meetings, uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    for (uint32_t seen = mailbox->meetings; seen < meetings; seen = mailbox->meetings) {
        if (sim_now() >= deadline)
            return false;
        syscall(SYS_futex, &mailbox->meetings, FUTEX_WAIT_BITSET, seen, &until, NULL,
                FUTEX_BITSET_MATCH_ANY);
    }
    return true;
}

static bool meet_within(struct rendezvous *rendezvous, uint64_t timeout_ms)
{
    if (rendezvous->broken)
        return false;
    struct mailbox *own = &rendezvous->mailboxes[rendezvous->rank];
    own->meetings = ++rendezvous->meetings;
    syscall(SYS_futex, &own->meetings, FUTEX_WAKE, MAX_RANKS, NULL, NULL, 0);

    uint64_t deadline = sim_now() + timeout_ms * 1000000;
    for (int i = 0; i < rendezvous->size && !rendezvous->broken; i++)
        rendezvous->broken =
            !wait_for_rank(&rendezvous->mailboxes[i], rendezvous->meetings, deadline);
    return !rendezvous->broken;
}

bool rendezvous_meet(struct rendezvous *rendezvous)
{
    return meet_within(rendezvous, sim_setting("CUDA_SIM_PEER_TIMEOUT_MS", 120000));
}

static struct mailbox *map_mailboxes(const char *name, int count)
{
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    if (file < 0)
        return NULL;
    size_t bytes = count * sizeof(struct mailbox);
    void *memory = ftruncate(file, (off_t)bytes)
                       ? MAP_FAILED
                       : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

struct rendezvous *rendezvous_open(uint64_t id, int size, int rank)
{
    g_autofree char *name = g_strdup_printf("/simulated-nccl-%016" PRIx64, id);
    struct rendezvous opened = {map_mailboxes(name, size), size, rank, 0, false};
    if (!opened.mailboxes)
        return NULL;

    struct rendezvous *rendezvous = g_memdup2(&opened, sizeof opened);
    if (!meet_within(rendezvous, opening_timeout_ms))
        g_clear_pointer(&rendezvous, rendezvous_close);
    shm_unlink(name);
    return rendezvous;
}

void rendezvous_close(struct rendezvous *rendezvous)
{
    munmap(rendezvous->mailboxes, rendezvous->size * sizeof *rendezvous->mailboxes);
    g_free(rendezvous);
}

struct message *rendezvous_outgoing(struct rendezvous *rendezvous)
{
    return &rendezvous->mailboxes[rendezvous->rank].messages[(rendezvous->meetings + 1) % 2];
}

const struct message *rendezvous_incoming(const struct rendezvous *rendezvous, int rank)
{
    return &rendezvous->mailboxes[rank].messages[rendezvous->meetings % 2];
}
